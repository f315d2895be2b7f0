package steward

import (
	"cmp"
	"context"
	"time"

	"gridms/mover/disk"
	"gridms/queue/ledger"
)

const (
	// maxUnsaved is how many files the walk keeps in memory before it saves their sums in the ledger.
	maxUnsaved = 20_000

	// The ledger has a row for each path that a job has changed ahead of the walk. After maxChanged
	// changes the walk begins a new epoch, which lets the ledger drop those rows.
	maxChanged = 20_000
)

// A lap is the part of one pass over the disk that this leader makes.
type lap struct {
	*disk.Walker
	countsOnly bool // it is a short lap, which only counts the files of some groups
	coversDisk bool // it is not short, and this leader began it, so its Walker visits every file
	hsmWasDown bool // the tape states of some of its files were not read
	worked     time.Duration

	// recorded is the ledger's Walk as of this Walker's start, with the position last saved. It is zero
	// while any DM is too old to record the walk.
	recorded ledger.Walk
	stale    bool // a save has failed, so the Walker must start again from the ledger's position

	// What the Walker has found since the last save.
	seen       []ledger.Seen
	unreadable []string

	failures     int // how many names were skipped because of an error
	firstFailure error
}

func (l *lap) passOver(err error) {
	l.failures++
	l.firstFailure = cmp.Or(l.firstFailure, err)
}

// note keeps the files of b for the next save. onTape has the paths that are known to be on tape.
func (l *lap) note(b disk.Batch, onTape map[string]bool) {
	for _, f := range b.Files {
		l.seen = append(l.seen, ledger.Seen{Path: f.Path, Size: f.Size, OnTape: onTape[f.Path]})
	}
	for _, u := range b.Unreadable {
		l.unreadable = append(l.unreadable, u.Path)
		l.passOver(u.Err)
	}
}

// openLap gives w.lap a Walker that agrees with the ledger, whose Walk is recorded. It returns false
// if no lap is due, or the walk must wait. uncounted says that some group has yet to be counted.
func (w *walk) openLap(ctx context.Context, recorded ledger.Walk, uncounted bool) bool {
	canRecord, _ := w.cfg.Queue.AllKnow(&ledger.OpenWalk{})
	due := !time.Now().Before(w.nextLap) || w.room.WantsLap() || canRecord && (uncounted || recorded.InLap())
	l := w.lap
	switch {
	case l == nil && !due:
		return false
	case !canRecord:
		if l == nil {
			w.beginLap(ledger.Walk{})
		}
		return true
	case l != nil && !l.stale && l.recorded.InLap() && l.recorded.Epoch == recorded.Epoch && recorded.LastSerial-l.recorded.LastSerial < maxChanged:
		return true
	}

	var opened ledger.Walk
	if w.cfg.Queue.ProposeAsLeader(ctx, &ledger.OpenWalk{}, &opened) != nil || !opened.InLap() {
		return false
	}
	if l != nil && l.recorded.Began.Equal(opened.Began) {
		l.Walker, l.recorded, l.stale = w.walkerFor(opened), opened, false
	} else {
		w.beginLap(opened)
	}
	return true
}

func (w *walk) beginLap(opened ledger.Walk) {
	short := len(opened.Only) > 0
	w.lap = &lap{Walker: w.walkerFor(opened), recorded: opened, countsOnly: short, coversDisk: opened.After == "" && !short}
	if !short {
		w.room.BeginLap()
	}
}

func (w *walk) walkerFor(opened ledger.Walk) *disk.Walker {
	walker := w.cfg.Disk.Walk(opened.After)
	if len(opened.Only) > 0 {
		var dirs []string
		for _, g := range opened.Only {
			dirs = append(dirs, g.Paths...)
		}
		walker.Restrict(dirs)
	}
	return walker
}

// save records the lap's position and sums in the ledger, and reports whether the lap may go on.
func (w *walk) save(ctx context.Context) bool {
	l := w.lap
	seen, unreadable := l.seen, l.unreadable
	l.seen, l.unreadable = nil, nil
	if !l.recorded.InLap() {
		return true
	}
	if l.stale || !l.Done() && l.Position() == l.recorded.After {
		return !l.stale
	}
	// A job changes a file only after its Publish is committed. So after a Sync, the replica knows
	// every path that may have changed while the Walker read it.
	var (
		c       *ledger.Walked
		applied bool
	)
	l.stale = w.cfg.Queue.Sync(ctx) != nil ||
		w.cfg.Queue.Read(func(v *ledger.View) { c = v.Walked(l.recorded.Epoch, l.recorded.After, l.Position(), seen, unreadable) }) != nil ||
		w.cfg.Queue.ProposeAsLeader(ctx, c, &applied) != nil || !applied
	l.recorded.After = l.Position()
	return !l.stale
}
