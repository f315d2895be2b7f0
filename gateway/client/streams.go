package client

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"

	"gridms/etc"
	"gridms/queue/job"
)

const (
	pieceSize = 256 << 10
	maxInput  = 1 << 30
)

// An input reads stdin in pieces and keeps them, so that they can be sent again after a failover.
type input struct {
	source io.Reader
	keys   bool // stdin is a raw terminal: send what has been typed, without waiting for a full piece
	pieces []*piece
}

// A piece is a chunk of stdin. Its other fields may be read only after ready is closed.
type piece struct {
	ready chan struct{}
	data  []byte
	last  bool
	err   error
}

// piece returns piece n, and starts reading it if it is new. All earlier pieces must be ready.
func (in *input) piece(n int) *piece {
	if n < len(in.pieces) {
		return in.pieces[n]
	}
	p := &piece{ready: make(chan struct{})}
	in.pieces = append(in.pieces, p)
	// Read in a goroutine: a read cannot be interrupted, and the pings to the DM must go on meanwhile.
	go func() {
		defer close(p.ready)
		if in.keys {
			buffer := make([]byte, 4096)
			n, err := in.source.Read(buffer)
			p.data, p.last = bytes.Clone(buffer[:n]), err != nil
			return
		}
		if in.source != nil {
			p.data, p.err = io.ReadAll(io.LimitReader(in.source, pieceSize))
		}
		p.last = len(p.data) < pieceSize
		if p.err != nil {
			p.err = fmt.Errorf("reading the input: %w", p.err)
		} else if n*pieceSize+len(p.data) > maxInput {
			p.err = job.Errorf(job.ErrUsage, "the input is longer than %s; split the list", etc.FormatBytes(maxInput))
		}
	}()
	return p
}

// An output writes a command's stdout or stderr to w, dropping lines that were printed before a failover.
type output struct {
	w       io.Writer
	partial []byte
	refusal []byte                // a JSON "unavailable" error, held back because another DM may succeed
	counts  map[lineKey]lineCount // nil if repeated lines are not to be dropped
}

type (
	lineKey   [16]byte
	lineCount struct{ printed, seen int32 } // times printed in all; times sent by the current DM
)

func newOutput(w io.Writer, dropRepeats bool) *output {
	if w == nil {
		return &output{w: io.Discard}
	}
	o := &output{w: w}
	if dropRepeats {
		o.counts = map[lineKey]lineCount{}
	}
	return o
}

// rewind prepares for the next DM, which will send the command's output again from the start.
func (o *output) rewind() {
	o.partial, o.refusal = nil, nil
	for key, n := range o.counts {
		o.counts[key] = lineCount{printed: n.printed}
	}
}

func (o *output) write(p []byte, last bool) error {
	if o.counts != nil {
		p = o.newLines(append(o.partial, p...), last)
	}
	if len(p) == 0 {
		return nil
	}
	_, err := o.w.Write(p)
	return err
}

// release prints the last DM's refusal, if one was kept back.
func (o *output) release() (err error) {
	if o.refusal != nil {
		_, err = o.w.Write(o.refusal)
	}
	return err
}

func (*output) repeatable() bool { return true }

// newLines returns the lines of p that have not been printed yet. It keeps an unfinished line in o.partial.
func (o *output) newLines(p []byte, last bool) (out []byte) {
	o.partial = nil
	for line := range bytes.Lines(p) {
		switch {
		case bytes.HasPrefix(line, []byte(`{"error":{"code":"unavailable"`)) && line[len(line)-1] == '\n':
			o.refusal = line
		case line[len(line)-1] == '\n':
			if o.isNew(line) {
				out = append(out, line...)
			}
		case last || len(line) > MaxLine || bytes.ContainsAny(line, "\r\x1b"): // show a progress bar at once
			out = append(out, line...)
		default:
			o.partial = line
		}
	}
	return out
}

// jobLine matches the id at the start of a job's JSON line. isNew compares only that part, because
// the rest may have changed by the time that the next DM sends it.
var jobLine = regexp.MustCompile(`^\{"id":\d+,`)

func (o *output) isNew(line []byte) bool {
	if id := jobLine.Find(line); id != nil {
		line = id
	}
	sum := sha256.Sum256(line)
	key := lineKey(sum[:])
	n := o.counts[key]
	n.seen++
	o.counts[key] = lineCount{printed: max(n.printed, n.seen), seen: n.seen}
	return n.seen > n.printed
}
