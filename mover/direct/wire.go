// Package direct implements both sides of the protocol between a DM and its agent on a FES node.
//
// Requests and replies are lines of JSON on the agent's standard input and output, protected
// by SSH. File data goes over separate TCP connections, called streams, which the DM opens to
// the agent and reuses from file to file. If a transfer fails, the failing side closes all
// streams, which tells the other side. The next transfer opens new ones.
package direct

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/etc/bytejson"
	"gridms/queue/job"
)

const (
	// The agent's first line is greeting, a space, and version.
	greeting = "gridms agent, protocol"
	version  = 1

	// maxLine fits two paths in which JSON has escaped every byte.
	maxLine = 64 << 10

	// maxPending is how many requests the DM may send before it reads their replies. The first
	// release's agent exits if there are more.
	maxPending = 64

	// MaxStreams is the most data connections to one agent.
	MaxStreams = 16
)

// ErrStream is in the chain of every error that comes from a data connection.
var ErrStream = errors.New("the data connection failed")

// StreamError marks err, unless it is nil, as coming from a data connection.
func StreamError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrStream, err)
}

// Options are what the DM tells an agent at its start.
type Options struct {
	Paths   []string      `json:"paths"`   // the directories that it may use
	Clear   bool          `json:"clear"`   // data goes without TLS
	Streams int           `json:"streams"` // how many are opened at first: 1 to MaxStreams
	Ports   etc.PortRange `json:"ports"`   // where it may listen
}

type verb string

const (
	verbStart  verb = "start"
	verbPing   verb = "ping"
	verbListen verb = "listen"
	verbStat   verb = "stat"
	verbRead   verb = "read"
	verbWrite  verb = "write"
	verbChmod  verb = "chmod"
	verbRename verb = "rename"
	verbSync   verb = "sync"
	verbRemove verb = "remove"

	// The first release's agent lacks these, and verbChmod.
	verbSetAttrs    verb = "setattrs"
	verbList        verb = "list"
	verbListMore    verb = "listmore"
	verbEndListings verb = "endlistings"
	verbMakeDir     verb = "makedir"
	verbSetDirAttrs verb = "setdirattrs"
	verbAddStreams  verb = "addstreams"
	verbKeepStreams verb = "keepstreams"
)

type request struct {
	Verb    verb        `json:"verb"`
	Version int         `json:"version,omitempty"`
	Options *Options    `json:"options,omitempty"`
	Secret  []byte      `json:"secret,omitempty"`
	Keep    []int       `json:"keep,omitempty"` // the numbers of new streams, in the order of their use
	Path    string      `json:"path,omitempty"`
	To      string      `json:"to,omitempty"`
	Replace bool        `json:"replace,omitempty"`
	From    int64       `json:"from,omitempty"`
	Size    int64       `json:"size,omitempty"`
	Mode    fs.FileMode `json:"mode,omitempty"`
	ModTime int64       `json:"mtime,omitempty"` // Unix time, in seconds
	Nanos   int         `json:"ns,omitempty"`    // nanoseconds after ModTime
}

type reply struct {
	Syncing bool       `json:"syncing,omitempty"` // an fsync is slow; the real reply follows
	Error   *job.Error `json:"error,omitempty"`
	Stream  bool       `json:"stream,omitempty"` // Error comes from a data connection
	Modes   bool       `json:"modes,omitempty"`  // in the reply to start: the agent knows modes, mtimes and directories
	Port    uint16     `json:"port,omitempty"`
	Stamp   string     `json:"stamp,omitempty"` // in the reply to stat: see Info.Stamp
	attrs
	Entries []entry `json:"entries,omitempty"` // one page of a directory
	More    bool    `json:"more,omitempty"`    // another page follows
}

// attrs describe a file or directory.
type attrs struct {
	Kind    uint32      `json:"kind,omitempty"` // the type bits of st_mode
	Size    int64       `json:"size,omitempty"`
	ModTime int64       `json:"mtime,omitempty"` // Unix time, in seconds
	Nanos   int         `json:"ns,omitempty"`    // nanoseconds after ModTime
	Mode    fs.FileMode `json:"mode,omitempty"`
}

func attrsOf(info unix.Stat_t) attrs {
	seconds, nanos := info.Mtim.Unix()
	return attrs{info.Mode & unix.S_IFMT, info.Size, seconds, int(nanos), etc.Permissions(info.Mode)}
}

func (a attrs) info() Info {
	return NewInfo(a.Kind, a.Size, time.Unix(a.ModTime, int64(a.Nanos)), a.Mode)
}

// An entry is one name in a directory.
type entry struct {
	Name []byte `json:"name"`
	attrs
}

func (r reply) err() error {
	switch {
	case r.Error == nil:
		return nil
	case r.Stream:
		return fmt.Errorf("%w, says the agent", ErrStream)
	}
	return &job.Error{Code: r.Error.Code, Message: etc.Printable(r.Error.Message)}
}

// A wire is one end of the channel for requests and replies.
type wire struct {
	in  *bufio.Reader
	out io.Writer
}

func newWire(in io.Reader, out io.Writer) wire {
	return wire{bufio.NewReaderSize(in, maxLine), out}
}

func send(out io.Writer, message any) error {
	line, err := bytejson.Marshal(message)
	if err == nil {
		_, err = out.Write(append(line, '\n'))
	}
	return err
}

func (w wire) line() ([]byte, error) {
	line, err := w.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		err = fmt.Errorf("a line of the agent protocol is longer than %d bytes", maxLine)
	}
	return line, err
}

func (w wire) receive(message any) error {
	line, err := w.line()
	if err == nil && (line[0] != '{' || bytejson.Unmarshal(line, message) != nil) {
		err = fmt.Errorf("%.80q is no part of the agent protocol", line)
	}
	return err
}
