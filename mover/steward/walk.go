package steward

import (
	"context"
	"time"

	"gridms/mover/tape"
	"gridms/queue/ledger"
)

// The walk's pace. A lap is one pass over the whole disk.
const (
	// The walk takes 1/workShare of the leader's time. While jobs wait for it, it takes half.
	workShare = 30

	// After a lap the walk rests for restFactor times as long as it has worked,
	// within these bounds, and for at most a tenth of migrate_after.
	restFactor = 100
	minRest    = 5 * time.Second
	maxRest    = time.Hour

	// While stores wait for a group's first count, the walk works and pauses for at most this long in turn.
	countingPause = time.Second
)

// walk runs the chores that must see every file. It scans the disk, since there is no database of files.
type walk struct {
	*Steward
	room *tape.Room

	scrubLap scrubLap

	lap         *lap      // nil between two laps
	awaited     bool      // a group with a quota waits for its first count
	notBefore   time.Time // when it may go on without exceeding its share of the time
	nextLap     time.Time
	lastWarning string // the first failure of the last lap, which is logged once
}

func (s *Steward) newWalk() *walk {
	return &walk{Steward: s, room: s.cfg.Tape.NewRoom()}
}

// run walks until term ends.
func (w *walk) run(term context.Context) {
	for term.Err() == nil {
		w.guard(term, w.advance)
		select {
		case <-time.After(w.pause()):
		case <-w.regrouped:
		case <-term.Done():
		}
	}
}

// pause returns the time between two calls of advance.
func (w *walk) pause() time.Duration {
	if w.awaited {
		return min(w.poll, countingPause)
	}
	return w.poll
}

// hurried reports whether jobs wait for the walk: for a group's count, or for room that only the walk can find.
func (w *walk) hurried() bool { return w.awaited || w.room.Starved() && w.cfg.Tape.Down() == nil }

// share returns how long one call of advance may walk.
func (w *walk) share() time.Duration {
	if w.hurried() {
		return w.pause()
	}
	return w.poll / workShare
}

// advance makes room if jobs need it, and walks for its share of the time.
func (w *walk) advance(ctx context.Context) {
	w.room.CheckMigrating(ctx)
	w.room.Make(ctx)
	defer w.room.Explain()
	var (
		recorded  ledger.Walk
		uncounted bool
	)
	if w.cfg.Queue.Read(func(v *ledger.View) {
		recorded, uncounted, w.awaited = v.Site().Walk, !v.AllCounted(), len(v.UncountedQuotas()) > 0
	}) != nil {
		return
	}
	if !w.hurried() && time.Now().Before(w.notBefore) || !w.openLap(ctx, recorded, uncounted) {
		return
	}

	began, current := time.Now(), w.lap
	for w.step(ctx) && !current.Done() {
		w.room.Make(ctx)
		if time.Since(began) >= w.share() || len(current.seen) >= maxUnsaved && !w.save(ctx) {
			break
		}
	}
	saved := w.save(ctx)
	spent := time.Since(began)
	current.worked += spent
	w.notBefore = time.Now().Add((workShare - 1) * spent)
	if saved && current.Done() {
		w.endLap()
		w.room.Make(ctx)
	}
}

func (w *walk) endLap() {
	l := w.lap
	rest := min(max(restFactor*l.worked, minRest), maxRest, w.cfg.Tape.Limits().MigrateAfter.D()/10)
	w.lap, w.nextLap = nil, time.Now().Add(rest)
	if l.coversDisk && !l.hsmWasDown {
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
	b, down := w.lap.Next(ctx, w.cfg.Tape.Limits().Batch)
	var onTape map[string]bool
	if !w.lap.countsOnly {
		w.sweep(ctx, b.Temps)
		w.listDamaged(ctx, b)
		w.scrub(ctx, b)
		if w.cfg.Tape.Down() == nil {
			onTape = w.room.Visit(ctx, b)
		} else {
			w.lap.hsmWasDown = true
		}
	}
	w.lap.note(b, onTape)
	return down == nil && ctx.Err() == nil
}
