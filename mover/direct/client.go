package direct

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// maxBannerLines is how many lines a login shell may print before the agent's greeting.
const maxBannerLines = 100

// ErrOldAgent is the error for work that the first release's agent cannot do.
var ErrOldAgent = job.Errorf(job.ErrImpossible, "the node's agent is too old for directories, modes and mtimes; upgrade gridms on the node")

// A Link connects a Client to its agent. The Client sets no deadlines. To cancel a call, make
// reads and writes fail on the Link and on the Sockets from its Dial.
type Link interface {
	io.ReadWriter // the agent's standard output and input

	// Dial connects to a port of the node, from the address of the SSH connection. Calls may be concurrent.
	Dial(port uint16) (Socket, error)

	// Syncing is called when the agent reports that the rest of the current call is an fsync.
	Syncing()
}

// A Client is the DM's side of the protocol. It is not safe for concurrent use. Its file
// operations follow the contract of fes.Conn.
type Client struct {
	// KnowsModes is false for an agent of the first release, which can neither report nor set
	// modes, set mtimes, or work on directories.
	KnowsModes bool

	// WideStreams is how many streams a very large transfer should have, up to MaxStreams. Those beyond
	// Options.Streams are opened when the first such transfer begins, and it goes on without any that fail.
	WideStreams int

	link    Link
	wire    wire
	options Options
	streams bundle
	widened bool // widen has run since the streams were opened
	err     error
}

// Start waits for a new agent's greeting, checks its protocol version, and sends it options.
func Start(link Link, options Options) (*Client, error) {
	c := &Client{link: link, wire: newWire(link, link), options: options}
	for range maxBannerLines {
		line, err := c.wire.line()
		if err != nil {
			return nil, err
		}
		if _, spoken, ok := bytes.Cut(line, []byte(greeting)); ok {
			if spoken = bytes.TrimSpace(spoken); string(spoken) != strconv.Itoa(version) {
				return nil, fmt.Errorf("it speaks version %.20q of the protocol, and this DM version %d", spoken, version)
			}
			started, err := c.call(request{Verb: verbStart, Version: version, Options: &options})
			c.KnowsModes = started.Modes
			return c, err
		}
	}
	return nil, fmt.Errorf("it printed %d lines, and none was its greeting", maxBannerLines)
}

// Err returns what ended the session. From then on every call fails with it.
func (c *Client) Err() error { return c.err }

func (c *Client) call(r request) (reply, error) {
	c.ask(r)
	return c.answer()
}

// callNew is call for a request that the first release's agent lacks.
func (c *Client) callNew(r request) (reply, error) {
	if !c.KnowsModes {
		return reply{}, ErrOldAgent
	}
	return c.call(r)
}

func (c *Client) ask(r request) {
	if c.err == nil {
		c.err = send(c.wire.out, r)
	}
}

func (c *Client) answer() (reply, error) {
	for c.err == nil {
		var r reply
		if c.err = c.wire.receive(&r); c.err != nil {
			break
		}
		if !r.Syncing {
			return r, r.err()
		}
		c.link.Syncing()
	}
	return reply{}, c.err
}

// Ping makes sure that the agent answers.
func (c *Client) Ping() error {
	_, err := c.call(request{Verb: verbPing})
	return err
}

// Connect opens the streams, under a new secret, unless they are all still alive. Read and
// Write call it.
func (c *Client) Connect() error {
	if c.streams != nil && !slices.ContainsFunc(c.streams, func(s *stream) bool { return !s.alive() }) {
		return nil
	}
	c.disconnect()
	secret := random(secretLen)
	listening, err := c.call(request{Verb: verbListen, Secret: secret})
	if err != nil {
		return err
	}
	for range c.options.Streams {
		s, err := c.openStream(listening.Port, secret)
		if err != nil {
			c.disconnect()
			// The agent is still waiting for the stream, so the session cannot go on.
			c.err = fmt.Errorf("%w; see that port %d of the node (port_range = %q) is open to this DM, with no NAT or proxy between them",
				StreamError(err), listening.Port, c.options.Ports)
			return c.err
		}
		c.streams = append(c.streams, s)
	}
	return nil
}

func (c *Client) openStream(port uint16, secret []byte) (*stream, error) {
	socket, err := c.link.Dial(port)
	if err != nil {
		return nil, err
	}
	var config *tls.Config
	if !c.options.Clear {
		config = dmTLS()
	}
	s := newStream(socket)
	if err := s.handshake(asDM, secret, config); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return s, nil
}

func (c *Client) disconnect() {
	c.streams.close()
	c.streams, c.widened = nil, false
}

// transfer sends r, and runs move without waiting for the reply, so that a transfer takes one round trip.
func (c *Client) transfer(r request, move func() error) error {
	if err := CheckRange(r.From, r.Size); err != nil {
		return err
	}
	if r.From < r.Size {
		if err := c.Connect(); err != nil {
			return err
		}
	}
	if r.Size-r.From >= widenFrom {
		if err := c.widen(); err != nil {
			return err
		}
	}
	c.ask(r)
	if c.err != nil {
		return c.err
	}
	ours := move()
	_, theirs := c.answer()
	if ours != nil || theirs != nil {
		c.disconnect()
	}
	// The side that failed first closed the streams, so the other sees only ErrStream. Prefer the cause.
	if errors.Is(ours, ErrStream) && !errors.Is(theirs, ErrStream) {
		return cmp.Or(theirs, ours)
	}
	return cmp.Or(ours, theirs)
}

// Read gives bytes [from, size) of a file to drain, in order.
func (c *Client) Read(path string, from, size int64, drain func([]byte) error) error {
	return c.transfer(request{Verb: verbRead, Path: path, From: from, Size: size}, func() error {
		return c.streams.receive(from, size, func(b *block) error { return drain(b.data()) })
	})
}

// Write takes bytes [from, size) of a file from fill, in order, and fsyncs the file.
func (c *Client) Write(path string, from, size int64, mode fs.FileMode, fill func([]byte) error) error {
	return c.transfer(request{Verb: verbWrite, Path: path, From: from, Size: size, Mode: mode}, func() error {
		return c.streams.send(from, size, func(b *block) error { return fill(b.data()) })
	})
}

// Info describes a regular file or a directory.
type Info struct {
	Size int64
	Mode fs.FileMode // its permissions; 0 if the node does not report them

	// ModeUnknown tells a mode that the node does not report from the mode 0.
	ModeUnknown bool

	// ModTime has whole seconds, so that it is the same over every transport. It tells whether a file has
	// changed. ExactModTime is as fine as the transport reports it, and is the time to give to a copy.
	ModTime, ExactModTime time.Time

	// Stamp changes whenever the file is replaced or written, even if its mtime is set back: it is made of
	// the inode and the ctime. Only an agent's Stat gives it.
	Stamp string
}

// NewInfo returns the Info of a file whose type in st_mode is kind. Of the special bits in mode,
// it keeps only a directory's sticky bit.
func NewInfo(kind uint32, size int64, mtime time.Time, mode fs.FileMode) Info {
	info := Info{Size: size, Mode: mode.Perm(), ModTime: time.Unix(mtime.Unix(), 0), ExactModTime: mtime}
	if kind == unix.S_IFDIR {
		info.Size, info.Mode = 0, info.Mode|mode&fs.ModeSticky
	}
	return info
}

// Stat describes a file.
func (c *Client) Stat(path string) (Info, error) {
	r, err := c.call(request{Verb: verbStat, Path: path})
	info := r.info()
	info.ModeUnknown, info.Stamp = !c.KnowsModes, r.Stamp
	return info, err
}

// StatBatch is Stat for many paths in few round trips. It leaves out paths for which Stat would fail.
func (c *Client) StatBatch(paths []string) (map[string]Info, error) {
	found := map[string]Info{}
	for some := range slices.Chunk(paths, maxPending) {
		var requests bytes.Buffer
		for _, path := range some {
			_ = send(&requests, request{Verb: verbStat, Path: path}) // cannot fail
		}
		if c.err == nil {
			_, c.err = requests.WriteTo(c.link)
		}
		for _, path := range some {
			if r, err := c.answer(); err == nil {
				found[path] = r.info()
			}
		}
	}
	return found, c.err
}

// Chmod sets a file's permissions.
func (c *Client) Chmod(path string, mode fs.FileMode) error {
	_, err := c.callNew(request{Verb: verbChmod, Path: path, Mode: mode})
	return err
}

// SetAttrs sets a file's permissions and mtime, and fsyncs the file.
func (c *Client) SetAttrs(path string, mode fs.FileMode, mtime time.Time) error {
	_, err := c.callNew(request{Verb: verbSetAttrs, Path: path, Mode: mode, ModTime: mtime.Unix(), Nanos: mtime.Nanosecond()})
	return err
}

// Rename moves a file, and fsyncs the directories above its new name.
func (c *Client) Rename(from, to string, replace bool) error {
	_, err := c.call(request{Verb: verbRename, Path: from, To: to, Replace: replace})
	return err
}

// Sync fsyncs a file and the directories above it.
func (c *Client) Sync(path string) error {
	_, err := c.call(request{Verb: verbSync, Path: path})
	return err
}

// Remove deletes a file, if it is there.
func (c *Client) Remove(path string) error {
	_, err := c.call(request{Verb: verbRemove, Path: path})
	return err
}
