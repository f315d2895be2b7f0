package sftp3

import (
	"cmp"
	"slices"
	"time"

	"gridms/mover/sftpwire"
)

const (
	// uploadBatch is how many bytes of an upload are gathered into one write to the stream.
	uploadBatch = 128 << 10

	// If a batch is sent within quickBatch, the network counts as fast, and Upload uses larger blocks.
	quickBatch = 50 * time.Millisecond
)

// Upload writes the bytes [from, size) of the file, taking them from fill in order. It
// returns how many bytes the server accepted. After an error the file may have holes. No write
// is still pending when Upload returns, except in a session that has ended.
//
// The last byte always goes through f. So a file that has joined, and was shorter than size,
// has that size afterwards only if it is the same file as f.
func (f File) Upload(from, size int64, fill func([]byte) error, join Joiner) (written int64, err error) {
	buf := buffers.Get().(*[Window]byte)
	defer buffers.Put(buf)
	stripes := []*upload{newUpload(f)}
	for offset, n := from, 0; offset < size && err == nil; n++ {
		for _, other := range join() {
			stripes = append(stripes, newUpload(other))
		}
		u, end := stripes[n%len(stripes)], size
		if u.File != f {
			end--
		}
		offset = u.sendBatch(buf[:], offset, end, fill)
		err = u.failure()
	}
	for _, u := range stripes {
		u.await(0)
		written, err = written+u.written, cmp.Or(err, u.failure())
	}
	return written, err
}

// An upload is one session's part of an Upload.
type upload struct {
	File
	pending []piece
	written int64
	err     error // the first from fill, or the first refusal

	// Large blocks cost a fifth less CPU, but a slow network gets small ones. Behind a proxy, the
	// reply to a block may be the only progress that the stall timeout sees.
	fast bool
}

// A piece is a part of an upload that the server has yet to answer.
type piece struct {
	id   uint32
	size int
}

func newUpload(f File) *upload { return &upload{File: f, pending: make([]piece, 0, maxPending)} }

func (u *upload) failure() error { return cmp.Or(u.err, u.Client.err) }

// sendBatch gathers the first bytes of [offset, end) in buf, sends them, and returns where they end.
func (u *upload) sendBatch(buf []byte, offset, end int64, fill func([]byte) error) int64 {
	c := u.Client
	batch, blockLen := buf[:0], c.writeBlock
	if !u.fast {
		blockLen = min(blockLen, safeBlock)
	}
	for offset < end && u.err == nil && len(batch) < uploadBatch && len(u.pending) < maxPending {
		// The data is read straight into its place behind the header.
		data := buf[len(batch)+rangeLen(u.Handle):][:min(int64(blockLen), end-offset)]
		if u.err = fill(data); u.err == nil {
			p := piece{c.newID(), len(data)}
			batch = appendRange(batch, sftpwire.TypeWrite, p.id, u.Handle, offset, p.size)
			batch = batch[:len(batch)+p.size]
			u.pending = append(u.pending, p)
			offset += int64(p.size)
		}
	}
	start := time.Now()
	c.write(batch)
	u.await(maxPending * 3 / 4)
	u.fast = u.written > Window && time.Since(start) < quickBatch
	return offset
}

// await reads replies until at most keep pieces are pending, or the session ends.
func (u *upload) await(keep int) {
	for c := u.Client; len(u.pending) > keep && c.err == nil; {
		kind, id, length := c.next()
		i := slices.IndexFunc(u.pending, func(p piece) bool { return p.id == id })
		if i < 0 {
			c.violation("it answered request %d, which is not open", id)
			return
		}
		refusal := c.reply(Request{kind: sftpwire.TypeWrite}, kind, length).Err
		if refusal == nil {
			u.written += int64(u.pending[i].size)
		}
		u.err = cmp.Or(u.err, refusal)
		u.pending = slices.Delete(u.pending, i, i+1)
	}
}
