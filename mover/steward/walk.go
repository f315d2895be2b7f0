package steward

import (
	"cmp"
	"context"
	"time"

	"gridms/dmf/hsm"
	"gridms/mover/disk"
	"gridms/queue/ledger"
)

// The walk's pace. A lap is one pass over the whole disk.
const (
	// workShare says that a lap takes one part in so many of the leader's time,
	// unless jobs wait for room that only the walk can find.
	workShare = 10

	// After a lap the walk rests for restFactor times as long as it has worked,
	// within these bounds, and for at most a tenth of migrate_after.
	restFactor = 100
	minRest    = 5 * time.Second
	maxRest    = time.Hour
)

// A visitor is one purpose of the walk.
type visitor interface {
	// visit is given each batch of a lap in turn. What it fails to do, it is
	// given again in the next lap.
	visit(context.Context, *batch)
}

// A batch is a stretch of the disk, with what the HSM says of it.
type batch struct {
	disk.Batch
	lap    *lap
	began  time.Time            // before any of it was read
	states map[string]hsm.State // of the files that are not empty; some may be missing
}

// A lap is the part of one pass over the disk that this leader makes.
type lap struct {
	*disk.Walker
	whole  bool // it began at the start, not where another leader stopped
	worked time.Duration

	failures     int // how many names it has passed over
	firstFailure error
}

func (l *lap) passOver(err error) {
	l.failures++
	l.firstFailure = cmp.Or(l.firstFailure, err)
}

// walk does all that needs the whole disk. There is no database of files.
type walk struct {
	*Steward
	room     *room
	visitors []visitor

	lap       *lap      // nil between two
	resumed   bool      // the ledger has been asked where the last leader stopped
	notBefore time.Time // keeps it to its workShare
	nextLap   time.Time
	warned    string // of the last lap's first failure
}

func (s *Steward) newWalk() *walk {
	r := newRoom(s)
	return &walk{Steward: s, room: r, visitors: []visitor{sweeper{s}, damageList{s}, r}}
}

// advance makes room if jobs need it, and walks for this poll's share of the time.
func (w *walk) advance(ctx context.Context) {
	w.room.collect(ctx)
	w.room.relieve(ctx)
	defer w.room.explain()
	if !w.room.starved() && time.Now().Before(w.notBefore) || w.lap == nil && !w.beginLap() {
		return
	}
	began, current := time.Now(), w.lap
	for w.step(ctx) && !current.Done() {
		share := w.poll / workShare
		if w.room.relieve(ctx); w.room.starved() {
			share = w.poll
		}
		if time.Since(began) >= share {
			break
		}
	}
	spent := time.Since(began)
	current.worked += spent
	w.notBefore = time.Now().Add((workShare - 1) * spent)
	if current.Done() {
		w.endLap()
		w.room.relieve(ctx)
	}
	w.save(ctx, current)
}

// beginLap reports whether a lap is due, and begins it.
func (w *walk) beginLap() bool {
	if time.Now().Before(w.nextLap) && !w.room.wantsLap() {
		return false
	}
	var after string
	if !w.resumed && w.cfg.Queue.Read(func(v *ledger.View) { after = v.Site().Walk.After }) != nil {
		return false
	}
	w.resumed, w.lap = true, &lap{Walker: w.cfg.Disk.Walk(after), whole: after == ""}
	w.room.beginLap()
	return true
}

func (w *walk) endLap() {
	l := w.lap
	rest := min(max(restFactor*l.worked, minRest), maxRest, w.cfg.Tape.MigrateAfter.D()/10)
	w.lap, w.nextLap = nil, time.Now().Add(rest)
	w.room.endLap(l)

	if l.firstFailure == nil {
		w.warned = ""
	} else if first := l.firstFailure.Error(); first != w.warned {
		w.warned = first
		w.cfg.Log.Warn("the walk of the disk has passed over some names", "count", l.failures, "first", first)
	}
}

// step takes one batch to every visitor. It reports whether the walk can go on:
// it waits out a disk or an HSM that is down, which status shows already.
func (w *walk) step(ctx context.Context) bool {
	if w.cfg.DMF != nil && !w.cfg.DMF.Answers() {
		return false
	}
	b := &batch{lap: w.lap, began: time.Now()}
	var down error
	b.Batch, down = w.lap.Next(ctx, w.cfg.Tape.Batch)
	for _, err := range b.Unreadable {
		w.lap.passOver(err)
	}
	if w.cfg.DMF != nil {
		var filled []string
		for _, f := range b.Files {
			if f.Size > 0 {
				filled = append(filled, f.Path)
			}
		}
		b.states, _ = w.cfg.DMF.States(ctx, filled) // nothing is done to a file without a state
	}
	for _, v := range w.visitors {
		v.visit(ctx, b)
	}
	return down == nil && ctx.Err() == nil
}

// save tells the next leader how far a lap has come. The short laps of a small
// disk are not worth an entry in the log each. While a DM is too old to know the
// command, the place is kept in memory only.
func (w *walk) save(ctx context.Context, l *lap) {
	c := &ledger.Walked{After: l.Position()}
	if known, _ := w.cfg.Queue.AllKnow(c); !known {
		return
	}
	var last ledger.Walk
	if w.cfg.Queue.Read(func(v *ledger.View) { last = v.Site().Walk }) != nil {
		return
	}
	if c.After != last.After || l.Done() && w.cfg.Queue.Now().Sub(last.Ended).Abs() > maxRest {
		w.decide(ctx, c)
	}
}
