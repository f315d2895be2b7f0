package archive

import (
	"bytes"
	"io"
	"sync/atomic"

	"gridms/etc"
	"gridms/queue/job"
)

const (
	// maxHeld is the memory for the lists of all commands on one DM. The largest
	// --batch list fits by itself.
	maxHeld = 2 << 30

	// freeRoom is not counted, so that large lists never shut out a small command.
	freeRoom = 64 << 10

	// jobRoom is what a line of a list costs beyond its text, until its job has ended.
	jobRoom = 32
)

// A Room is the memory that one command holds for lists of jobs, names or words.
// Each has a limit of its own; Rooms bound their sum. None is waited for, since
// commands that each had a part would wait for each other. A Room is not safe
// for concurrent use.
type Room struct {
	all  *atomic.Int64
	used int64
}

// Room returns an empty Room, which the caller must Free.
func (c *Caller) Room() *Room { return &Room{all: &c.archive.held} }

// Take counts n more bytes, or refuses them.
func (r *Room) Take(n int) error {
	used := r.used + int64(n)
	if used > maxHeld {
		return job.Errorf(job.ErrUsage, "it needs more than the %s of memory that a DM has for lists; split it", etc.FormatBytes(maxHeld))
	}
	if more := counted(used) - counted(r.used); more > 0 && r.all.Add(more) > maxHeld {
		r.all.Add(-more)
		return job.Errorf(job.ErrUnavailable, "other commands hold the %s of memory that this DM has for lists; repeat the command later, or on another DM", etc.FormatBytes(maxHeld))
	}
	r.used = used
	return nil
}

// Free gives back all that was taken.
func (r *Room) Free() {
	r.all.Add(-counted(r.used))
	r.used = 0
}

func counted(used int64) int64 { return max(used-freeRoom, 0) }

// Reader takes room for the list of jobs that is read from list.
func (r *Room) Reader(list io.Reader) io.Reader { return roomReader{r, list} }

type roomReader struct {
	room *Room
	list io.Reader
}

func (r roomReader) Read(p []byte) (int, error) {
	n, err := r.list.Read(p)
	lines := max(bytes.Count(p[:n], []byte("\n")), bytes.Count(p[:n], []byte("\r")))
	if err := r.room.Take(n + jobRoom*lines); err != nil {
		return 0, err
	}
	return n, err
}
