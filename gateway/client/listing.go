package client

import (
	"bytes"
	"io"
)

// maxHeldBack is the bytes of a listing that the client keeps back before it prints any.
const maxHeldBack = 1 << 20

// A listing writes the stdout of "locate" to w. An output would not do: it remembers every line, and a listing
// may have millions; and a file's line may differ on the next DM, so that the file would be listed twice.
// A listing therefore keeps its first maxHeldBack bytes back, and a failover drops them. Once it has printed
// anything, the command is not sent again. It prints only whole lines, since part of a path may name another file.
type listing struct {
	w       io.Writer
	held    []byte
	printed bool
}

func (l *listing) write(p []byte, _ bool) error {
	if l.held = append(l.held, p...); l.printed || len(l.held) > maxHeldBack {
		return l.release()
	}
	return nil
}

func (l *listing) rewind() { l.held = nil }

func (l *listing) repeatable() bool { return !l.printed }

func (l *listing) release() error {
	end := bytes.LastIndexByte(l.held, '\n') + 1
	if end == 0 {
		return nil
	}
	_, err := l.w.Write(l.held[:end])
	l.held, l.printed = append(l.held[:0], l.held[end:]...), true
	return err
}
