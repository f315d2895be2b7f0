// Package sftp3 is a small client for version 3 of SFTP, with OpenSSH's
// extensions.
//
// Unlike pkg/sftp's client, it can send any requests in one round trip, takes its block sizes from
// the server, completes short reads, and passes data in order through a fixed buffer. It starts no
// goroutine and sets no deadline. To cancel a call, make reads and writes on the stream fail.
package sftp3

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"gridms/mover/sftpwire"
)

const (
	headerLen   = 4 + 1 + 4 // length, type, request id
	maxReplyLen = 256 << 10 // bytes in any reply except file data; OpenSSH has the same limit
	safeBlock   = 32 << 10  // bytes in a read or write that every server must accept
	maxBlock    = 256 << 10

	// maxPending bounds the requests that are sent before a reply is read. The
	// stream must be able to buffer that many small replies, as SSH can.
	maxPending = 64
)

// A Client is one SFTP session, for one goroutine at a time.
type Client struct {
	stream     io.ReadWriter
	extensions map[string]bool
	readBlock  int
	writeBlock int

	released uint32 // the id of Release's request while its reply is unread, or else 0

	nextID  uint32
	out, in []byte
	header  [headerLen]byte
	err     error
}

// Start greets the server and learns its limits.
func Start(stream io.ReadWriter) (*Client, error) {
	c := &Client{stream: stream, extensions: map[string]bool{}, readBlock: safeBlock, writeBlock: safeBlock}
	c.out = sftpwire.Encode(sftpwire.TypeInit, sftpwire.Version)
	c.flush()
	kind, spoken, length := c.next()
	if kind != sftpwire.TypeVersion || spoken != sftpwire.Version {
		c.violation("its greeting begins %q", c.header[:])
	}
	for d := c.body(length); len(d.Rest) > 0; d.Bytes() {
		c.extensions[d.Text()] = true
	}
	if limits := c.Do(extended(sftpwire.ExtLimits)); limits.Err == nil {
		c.readBlock = blockSize(limits.limits.read, limits.limits.packet)
		c.writeBlock = blockSize(limits.limits.write, limits.limits.packet)
	}
	return c, c.err
}

// blockSize returns the largest block within the server's limits on data and packet bytes. 0 is no limit.
func blockSize(data, packet uint64) int {
	const overhead = 512 // more than a header with the longest handle
	size := uint64(maxBlock)
	if data > 0 {
		size = min(size, data)
	}
	if packet > overhead {
		size = min(size, packet-overhead)
	}
	return int(size)
}

// Err returns the stream error or protocol violation that ended the session, or nil. Every
// later request fails with that error. A Status error does not end the session.
func (c *Client) Err() error { return c.err }

// Offers reports whether the server has the extension that r needs, if any.
func (c *Client) Offers(r Request) bool { return r.extension == "" || c.extensions[r.extension] }

// Do makes one request.
func (c *Client) Do(r Request) Reply { return c.Batch(r)[0] }

// Batch pipelines the requests, and returns a reply for each. The server may reorder requests for different
// files. A request for an extension that the server lacks is not sent, and fails with Unsupported.
func (c *Client) Batch(requests ...Request) []Reply {
	replies := make([]Reply, len(requests))
	for i := 0; i < len(requests); i += maxPending {
		c.exchange(requests[i:min(i+maxPending, len(requests))], replies[i:])
	}
	if c.err != nil {
		for i := range replies {
			replies[i] = Reply{Err: c.err}
		}
	}
	return replies
}

func (c *Client) exchange(requests []Request, replies []Reply) {
	pending := make(map[uint32]int, len(requests))
	for i, r := range requests {
		if !c.Offers(r) {
			replies[i].Err = &Status{sftpwire.Unsupported, "no " + r.extension}
			continue
		}
		id := c.newID()
		pending[id] = i
		c.out = append(c.out, sftpwire.Encode(r.kind, id, r.fields)...)
	}
	c.flush()
	for len(pending) > 0 && c.err == nil {
		kind, id, length := c.next()
		i, ok := pending[id]
		if !ok {
			c.violation("it answered request %d, which is not open", id)
			return
		}
		delete(pending, id)
		replies[i] = c.reply(requests[i], kind, length)
	}
}

// Release closes a handle whose outcome does not matter, and does not wait for the reply.
func (c *Client) Release(h Handle) {
	r := Close(h)
	if c.released != 0 { // only one reply may be left unread
		c.Do(r)
		return
	}
	c.released = c.newID()
	c.out = append(c.out, sftpwire.Encode(r.kind, c.released, r.fields)...)
	c.flush()
}

// newID returns the id for a request. It is never 0.
func (c *Client) newID() uint32 {
	c.nextID = max(1, c.nextID+1)
	return c.nextID
}

func (c *Client) violation(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("the server broke the SFTP protocol: "+format, args...)
	}
}

func (c *Client) flush() {
	c.write(c.out)
	c.out = c.out[:0]
}

func (c *Client) write(p []byte) {
	if c.err == nil && len(p) > 0 {
		_, c.err = c.stream.Write(p)
	}
}

func (c *Client) read(p []byte) {
	if c.err == nil {
		_, c.err = io.ReadFull(c.stream, p)
	}
}

// next reads the header of a reply, and returns the length of what follows. It skips the reply to Release.
func (c *Client) next() (kind byte, id uint32, length int64) {
	c.read(c.header[:])
	kind, id, length = c.header[4], binary.BigEndian.Uint32(c.header[5:]), int64(binary.BigEndian.Uint32(c.header[:]))-5
	if c.released == 0 || id != c.released {
		return kind, id, length
	}
	c.released = 0
	c.reply(Close(""), kind, length)
	return c.next()
}

// body reads the rest of a reply that is not file data. The result is valid until the next call.
func (c *Client) body(length int64) sftpwire.Decoder {
	if length < 0 || length > maxReplyLen {
		c.violation("it sent a reply of %d bytes", length)
	}
	if c.err == nil {
		c.in = slices.Grow(c.in[:0], int(length))[:length]
		c.read(c.in)
	}
	if c.err != nil {
		return sftpwire.Decoder{}
	}
	return sftpwire.Decoder{Rest: c.in}
}
