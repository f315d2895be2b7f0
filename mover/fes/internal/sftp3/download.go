package sftp3

import (
	"encoding/binary"
	"slices"

	"gridms/mover/sftpwire"
)

// Download gives bytes [from, size) of the file to drain, in order. If the
// file ends sooner, the error matches EOF.
func (f File) Download(from, size int64, drain func([]byte) error, join Joiner) error {
	stripes := []*download{newDownload(f)}
	defer func() {
		for _, d := range stripes {
			d.finish()
		}
	}()
	for asked, drained := from, from; drained < size; {
		for _, other := range join() {
			stripes = append(stripes, newDownload(other))
		}
		for _, d := range stripes {
			asked = d.fillWindow(asked, size)
		}
		due := slices.IndexFunc(stripes, func(d *download) bool { return d.beginsAt(drained) })
		data, err := stripes[due].take()
		if err == nil {
			err = drain(data)
		}
		if err != nil {
			return err
		}
		drained += int64(len(data))
	}
	return nil
}

// A download is one session's part of a Download.
type download struct {
	File
	buf         *[Window]byte
	ring        []block
	first, next int // blocks first to next-1 are requested, but not yet taken
}

// A block is a part of a download that has been asked for.
type block struct {
	id     uint32 // of the pending request for its missing bytes
	open   bool
	offset int64
	data   []byte // len is the bytes received, cap the bytes requested
}

func newDownload(f File) *download {
	return &download{File: f, buf: buffers.Get().(*[Window]byte), ring: make([]block, min(Window/f.Client.readBlock, maxPending))}
}

func (d *download) block(n int) *block { return &d.ring[n%len(d.ring)] }

// beginsAt reports whether take would return the bytes at offset.
func (d *download) beginsAt(offset int64) bool {
	return d.first < d.next && d.block(d.first).offset == offset
}

// fillWindow asks for as much of [offset, size) as it has room for, and returns where that ends.
func (d *download) fillWindow(offset, size int64) int64 {
	c := d.Client
	for ; offset < size && d.next-d.first < len(d.ring); d.next++ {
		start, n := d.next%len(d.ring)*c.readBlock, int(min(int64(c.readBlock), size-offset))
		*d.block(d.next) = block{offset: offset, data: d.buf[start : start : start+n]}
		c.ask(d.Handle, d.block(d.next))
		offset += int64(n)
	}
	c.flush()
	return offset
}

// take waits for the oldest block. Its data is valid until the next fillWindow.
func (d *download) take() ([]byte, error) {
	oldest := d.block(d.first)
	for oldest.open {
		b, err := d.Client.receive(d.ring)
		if err != nil {
			return nil, err
		}
		if len(b.data) < cap(b.data) { // a short read is not the end of the file
			d.Client.ask(d.Handle, b)
			d.Client.flush()
		}
	}
	d.first++
	return oldest.data, nil
}

// finish reads the outstanding replies, so that the session can be used again.
func (d *download) finish() {
	for d.Client.err == nil && slices.ContainsFunc(d.ring, func(b block) bool { return b.open }) {
		_, _ = d.Client.receive(d.ring) // Download has failed already
	}
	buffers.Put(d.buf)
}

// ask queues a request for what b lacks.
func (c *Client) ask(h Handle, b *block) {
	b.id, b.open = c.newID(), true
	c.out = appendRange(c.out, sftpwire.TypeRead, b.id, h, b.offset+int64(len(b.data)), cap(b.data)-len(b.data))
}

// receive reads one reply into the block that it answers.
func (c *Client) receive(ring []block) (*block, error) {
	kind, id, length := c.next()
	i := slices.IndexFunc(ring, func(b block) bool { return b.open && b.id == id })
	if i < 0 {
		c.violation("it answered request %d, which is not open", id)
		return nil, c.err
	}
	b := &ring[i]
	b.open = false
	if kind != sftpwire.TypeData {
		return b, c.reply(Request{kind: sftpwire.TypeRead}, kind, length).Err
	}
	c.read(c.header[:4])
	n, lacking := int64(binary.BigEndian.Uint32(c.header[:])), b.data[len(b.data):cap(b.data)]
	if n == 0 || n > int64(len(lacking)) || n != length-4 {
		c.violation("it answered a read of %d bytes with %d, in a reply of %d", len(lacking), n, length)
		return nil, c.err
	}
	c.read(lacking[:n])
	b.data = b.data[:len(b.data)+int(n)]
	return b, c.err
}
