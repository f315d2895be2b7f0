package steward

import (
	"cmp"
	"context"
	"time"

	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue/ledger"
)

// The walk's pace. A lap is one pass over the whole disk.
const (
	// The walk takes 1/workShare of the leader's time, unless jobs wait for room that
	// only the walk can find.
	workShare = 10

	// After a lap the walk rests for restFactor times as long as it has worked,
	// within these bounds, and for at most a tenth of migrate_after.
	restFactor = 100
	minRest    = 5 * time.Second
	maxRest    = time.Hour
)

// A lap is the part of one pass over the disk that this leader makes.
type lap struct {
	*disk.Walker
	whole  bool // it began at the start, not where another leader stopped
	worked time.Duration

	failures     int // how many names were skipped because of an error
	firstFailure error
}

func (l *lap) passOver(err error) {
	l.failures++
	l.firstFailure = cmp.Or(l.firstFailure, err)
}

// walk runs the chores that must see every file. It scans the disk, since there is no database of files.
type walk struct {
	*Steward
	room *tape.Room

	scrubLap scrubLap

	lap         *lap      // nil between two laps
	resumed     bool      // the ledger has been asked where the last leader stopped
	notBefore   time.Time // when it may go on without exceeding its share of the time
	nextLap     time.Time
	lastWarning string // the first failure of the last lap, which is logged once
}

func (s *Steward) newWalk() *walk {
	return &walk{Steward: s, room: s.cfg.Tape.NewRoom()}
}

// advance makes room if jobs need it, and walks for this poll's share of the time.
func (w *walk) advance(ctx context.Context) {
	w.room.CheckMigrating(ctx)
	w.room.Make(ctx)
	defer w.room.Explain()
	if !w.room.Starved() && time.Now().Before(w.notBefore) || w.lap == nil && !w.beginLap() {
		return
	}
	began, current := time.Now(), w.lap
	for w.step(ctx) && !current.Done() {
		share := w.poll / workShare
		w.room.Make(ctx)
		if w.room.Starved() {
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
		w.room.Make(ctx)
	}
	w.save(ctx, current)
}

// beginLap reports whether a lap is due, and begins it.
func (w *walk) beginLap() bool {
	if time.Now().Before(w.nextLap) && !w.room.WantsLap() {
		return false
	}
	var after string
	if !w.resumed && w.cfg.Queue.Read(func(v *ledger.View) { after = v.Site().Walk.After }) != nil {
		return false
	}
	w.resumed, w.lap = true, &lap{Walker: w.cfg.Disk.Walk(after), whole: after == ""}
	w.room.BeginLap()
	return true
}

func (w *walk) endLap() {
	l := w.lap
	rest := min(max(restFactor*l.worked, minRest), maxRest, w.cfg.Tape.Limits().MigrateAfter.D()/10)
	w.lap, w.nextLap = nil, time.Now().Add(rest)
	if l.whole {
		w.room.EndWholeLap(l.failures)
	}

	if l.firstFailure == nil {
		w.lastWarning = ""
	} else if first := l.firstFailure.Error(); first != w.lastWarning {
		w.lastWarning = first
		w.cfg.Log.Warn("the walk of the disk has passed over some names", "count", l.failures, "first", first)
	}
}

// step processes the next batch of files, and reports whether the walk can go on. Work that fails is
// retried in the next lap. It logs nothing about a disk or an HSM that is down: status shows that.
func (w *walk) step(ctx context.Context) bool {
	if w.cfg.Tape.Down() != nil {
		return false
	}
	b, down := w.lap.Next(ctx, w.cfg.Tape.Limits().Batch)
	for _, err := range b.Unreadable {
		w.lap.passOver(err)
	}
	w.sweep(ctx, b.Temps)
	w.listDamaged(ctx, b)
	w.scrub(ctx, b)
	w.room.Visit(ctx, b)
	return down == nil && ctx.Err() == nil
}

// save records the lap's position in the ledger, for the next leader. A lap that begins and
// ends between two saves is recorded at most once per maxRest. While any DM is too old to know
// ledger.Walked, the position is kept in memory only.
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
		w.propose(ctx, c)
	}
}
