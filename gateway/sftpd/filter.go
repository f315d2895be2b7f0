package sftpd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// writeHead covers a WRITE up to the end of the longest handle. The rest goes
// from the client straight into the library's buffer.
const writeHead = 1 + 4 + 4 + 256

// lastAnswer is how long a request may take once its client has left.
const lastAnswer = 5 * time.Second

// A filter is the library's connection. It lets a request in when the answer to
// the one before has begun to go out, so requests take effect in the order sent,
// as with OpenSSH, and the disk sees a file from start to end. The client still
// has many in flight: they wait in the SSH channel.
type filter struct {
	*server
	client io.ReadWriter

	// turn is held from a request to its answer, and with it the server's state.
	turn   chan struct{}
	answer []byte // if set, replaces the library's

	buffer []byte
	head   []byte // what the library has yet to read of the request,
	tail   int    // and how much more of it is still with the client

	writing sync.Mutex
	unsent  int  // bytes to come of the library's answer
	replace bool // they are dropped
	closed  bool
}

func newFilter(s *server, client io.ReadWriter) *filter {
	return &filter{server: s, client: client, turn: make(chan struct{}, 1)}
}

// Read gives the library its requests.
func (f *filter) Read(p []byte) (n int, err error) {
	if len(f.head) == 0 && f.tail == 0 {
		err = f.admit()
	}
	switch {
	case err != nil:
	case len(f.head) > 0:
		n = copy(p, f.head)
		f.head = f.head[n:]
	default:
		n, err = f.client.Read(p[:min(len(p), f.tail)])
		f.tail -= n
	}
	if err != nil {
		f.stop(err) // which ends an open that waits for its slot
	}
	if errors.Is(err, errLeft) {
		// The library stops at once, but a client that has only closed its output
		// is still owed the answer to its last request.
		select {
		case f.turn <- struct{}{}:
		case <-time.After(lastAnswer):
		}
	}
	return n, err
}

// admit reads the next request and waits for its turn. It is called while the
// last one still runs, and so notices a client that has left.
func (f *filter) admit() error {
	r, err := f.receive()
	if err != nil {
		return err
	}
	select {
	case f.turn <- struct{}{}:
	case <-f.ctx.Done():
	}
	if err := context.Cause(f.ctx); err != nil {
		return err
	}
	f.request = r
	if f.answer = f.ownAnswer(r); f.answer != nil {
		// The library gets a request that does nothing, to keep its answers in order.
		if _, err := io.CopyN(io.Discard, f.client, int64(f.tail)); err != nil {
			return err
		}
		f.head, f.tail = encode(fxpExtended, r.id, "nothing"), 0
	}
	return nil
}

func (f *filter) receive() (request, error) {
	f.buffer = slices.Grow(f.buffer[:0], 5)[:5]
	if _, err := io.ReadFull(f.client, f.buffer); errors.Is(err, io.EOF) {
		return request{}, errLeft
	} else if err != nil {
		return request{}, err
	}
	size := binary.BigEndian.Uint32(f.buffer)
	if size == 0 || size > maxPacket {
		return request{}, fmt.Errorf("a packet of %d bytes; the limit is %d", size, maxPacket)
	}
	head := int(size)
	if f.buffer[4] == fxpWrite {
		head = min(head, writeHead)
	}
	f.buffer = slices.Grow(f.buffer, head)[:4+head]
	if _, err := io.ReadFull(f.client, f.buffer[5:]); err != nil {
		return request{}, fmt.Errorf("the input ended within a packet: %w", err)
	}
	f.head, f.tail = f.buffer, int(size)-head
	return parseRequest(f.buffer[4:])
}

// ownAnswer returns the answer to a request that the library must not see.
func (f *filter) ownAnswer(r request) []byte {
	const failure, notSupported uint32 = 4, 8
	fits := true
	switch r.kind {
	case fxpInit:
		return encode(fxpVersion, uint32(3), extRename, "1", extStatVFS, "2", extLimits, "1")
	case fxpExtended:
		switch r.extension {
		case extRename, extStatVFS:
		case extLimits:
			return encode(fxpExtendedReply, r.id, uint64(maxPacket), uint64(maxData), uint64(maxData), uint64(maxHandles))
		default:
			return encode(fxpStatus, r.id, notSupported, fmt.Sprintf("%.64q is not supported", r.extension), "")
		}
	// The library goes by the handle and not the request: a READ of a file that is
	// open for writing would write zeros to it.
	case fxpRead:
		_, fits = f.handles[r.handle].(*download)
	case fxpWrite:
		_, fits = f.handles[r.handle].(*upload)
	case fxpReaddir:
		_, fits = f.handles[r.handle].(*listing)
	}
	if !fits {
		return encode(fxpStatus, r.id, failure, "the handle is not open for that; a file is either read or written", "")
	}
	return nil
}

// Write takes the library's answers. The first Write of each holds all but the payload.
func (f *filter) Write(p []byte) (int, error) {
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.closed {
		return 0, io.ErrClosedPipe
	}
	var own []byte
	if f.unsent == 0 {
		f.unsent = 4 + int(binary.BigEndian.Uint32(p))
		own, f.replace = f.answer, f.answer != nil
		f.track(p[4:])
		<-f.turn
	}
	f.unsent -= len(p)
	out := p
	if f.replace {
		out = own
	}
	if len(out) > 0 {
		if _, err := f.client.Write(out); err != nil {
			f.closed = true
			f.stop(err) // the library ignores it
			return 0, err
		}
	}
	return len(p), nil
}

// track learns from an answer which handles are open.
func (f *filter) track(answer []byte) {
	if answer[0] == fxpHandle {
		d := decoder{rest: answer[5:]}
		f.handles[d.string()] = f.opened
	} else if f.request.kind == fxpClose {
		delete(f.handles, f.request.handle)
	}
}

// Close waits for an answer that is going out, and lets no other follow.
func (f *filter) Close() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	f.closed = true
	return nil
}
