package dmsim

import (
	"cmp"
	"slices"
	"time"
)

// robot is the model of the tapes and drives.
type robot struct {
	Version int
	BFID    uint64 // the last one given out
	Tape    int    // the tape being filled
	Filled  int64
	Drives  []drive
}

type drive struct {
	Tape int   // what it holds once its bookings are served
	Free int64 // when that is
}

// allot gives r the next place on tape.
func (l *library) allot(r *record) {
	if l.Filled > 0 && l.Filled+r.Size > l.settings.TapeSize {
		l.Tape, l.Filled = l.Tape+1, 0
	}
	l.BFID++
	l.Filled += r.Size
	r.BFID, r.Tape = l.BFID, l.Tape
}

// book reserves a drive to read or write r, no earlier than from, and sets when
// it will be done. A tape that is in a drive needs no mount.
func (l *library) book(r *record, from int64) {
	for len(l.Drives) < l.settings.Drives {
		l.Drives = append(l.Drives, drive{})
	}
	l.Drives = l.Drives[:l.settings.Drives]

	var takes time.Duration
	i := slices.IndexFunc(l.Drives, func(d drive) bool { return d.Tape == r.Tape })
	if i < 0 {
		i = slices.Index(l.Drives, slices.MinFunc(l.Drives, func(a, b drive) int { return cmp.Compare(a.Free, b.Free) }))
		takes = l.settings.Mount.D()
		l.note(Event{Kind: Mounted, Tape: r.Tape})
	}
	if l.settings.Speed > 0 {
		takes += time.Duration(float64(r.Size) / float64(l.settings.Speed) * float64(time.Second))
	}
	r.Due, r.Failure = max(from, l.Drives[i].Free)+int64(takes), ""
	l.Drives[i] = drive{Tape: r.Tape, Free: r.Due}
}
