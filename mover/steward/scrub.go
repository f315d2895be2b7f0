package steward

import (
	"context"
	"errors"
	"slices"

	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// The scrub takes its files from the walk. The ledger holds the last path that the scrub's pass has
// reached. Each lap of the walk queues the files after that path, until the scrub has as many jobs as it
// may. So a pass takes one lap or many, and gives each file one job, whatever becomes of that job.

// A scrubLap is what the scrub knows of one lap of the walk.
type scrubLap struct {
	lap   *lap
	files int64

	// queueing says that the lap still queues files for the pass. It turns false at the first file that
	// cannot be queued now. The pass then stays before that file, and the next lap goes on from there.
	queueing bool

	// unreadable has the names that the lap could not read, and that the pass has yet to move past.
	unreadable []string
}

// scrub queues the files of one batch that the scrub's pass has yet to reach.
func (w *walk) scrub(ctx context.Context, b disk.Batch) {
	settings, s := w.cfg.Queue.Settings().Scrub, &w.scrubLap
	if !w.lap.coversDisk {
		return // the lap may have begun beyond files that the pass has yet to reach
	}
	if s.lap != w.lap {
		*s = scrubLap{lap: w.lap, queueing: settings.On() && w.beginScrub(ctx, settings)}
	}
	s.files += int64(len(b.Files))
	s.queueing = s.queueing && settings.On() && w.queueScrub(ctx, settings, b)

	if !settings.On() || !w.lap.Done() {
		return
	}
	if pass, ok := w.scrubPass(); ok && !pass.Began.IsZero() && (s.queueing || pass.Files != s.files) {
		w.propose(ctx, &ledger.ScrubWalked{Files: s.files, ReachedEnd: s.queueing, Unreadable: len(s.unreadable)})
	}
}

// movePast drops the unreadable names that a pass at the file position has left behind, and returns their number.
func (s *scrubLap) movePast(position string) int {
	before := len(s.unreadable)
	s.unreadable = slices.DeleteFunc(s.unreadable, func(name string) bool {
		return position == name || ledger.WalkedAfter(position, name) && !job.Within(position, name)
	})
	return before - len(s.unreadable)
}

func (s *Steward) scrubPass() (pass ledger.Scrub, ok bool) {
	err := s.cfg.Queue.Read(func(v *ledger.View) { pass = v.Site().Scrub })
	return pass, err == nil
}

// beginScrub begins a pass if one is due. It reports whether a pass has files left to queue.
func (w *walk) beginScrub(ctx context.Context, settings queue.ScrubSettings) bool {
	pass, ok := w.scrubPass()
	if !ok || pass.UnderWay() {
		return ok && !pass.ReachedEnd
	}
	// Abs, because a time far in the future came from a wrong clock and must not put the scrub off.
	if w.cfg.Queue.Now().Sub(pass.Began).Abs() < settings.Every {
		return false
	}
	begin := &ledger.BeginScrub{Previous: pass.Began}
	known, _ := w.cfg.Queue.AllKnow(begin)
	return known && w.propose(ctx, begin)
}

// queueScrub queues or skips the files of b that the pass has yet to reach. It reports whether it has dealt with them all.
func (w *walk) queueScrub(ctx context.Context, settings queue.ScrubSettings, b disk.Batch) bool {
	s := &w.scrubLap
	for _, u := range b.Unreadable {
		s.unreadable = append(s.unreadable, u.Path)
	}
	for files := b.Files; ; {
		pass, ok := w.scrubPass()
		if !ok {
			return false
		}
		s.movePast(pass.After) // an earlier lap has read or counted these names
		next := slices.IndexFunc(files, func(f disk.WalkedFile) bool { return ledger.WalkedAfter(f.Path, pass.After) })
		if next < 0 {
			return true
		}
		room := min(settings.MaxQueued-int(pass.Queued), queue.Chunk, len(files)-next)
		if room <= 0 || w.cfg.Tape.Down() != nil {
			return false
		}
		part := files[next : next+room]
		c := &ledger.AdvanceScrub{From: pass.After, To: part[room-1].Path, Class: settings.Class, FromTape: settings.Tape}
		if c.Paths, ok = w.worthScrubbing(ctx, part, settings.Tape); !ok {
			return false
		}
		c.Skipped, c.Unreadable = len(part)-len(c.Paths), s.movePast(c.To)
		var advanced bool
		if w.cfg.Queue.ProposeAsLeader(ctx, c, &advanced) != nil || !advanced {
			return false
		}
		files = files[next+room:]
	}
}

// worthScrubbing returns the paths of the files that the scrub checks. It leaves out files that are known
// to be damaged, offline files unless withTape is set, and files without a record. Another program may
// still be writing such a file, and a verify would record its checksums.
func (w *walk) worthScrubbing(ctx context.Context, files []disk.WalkedFile, withTape bool) (paths []string, ok bool) {
	err := w.cfg.Queue.Read(func(v *ledger.View) {
		for _, f := range files {
			if f.Record != nil && !f.Damaged() && !v.IsDamaged(f.Path) {
				paths = append(paths, f.Path)
			}
		}
	})
	if err != nil || withTape {
		return paths, err == nil
	}
	var online []string
	for i, err := range w.cfg.Tape.CheckOnline(ctx, paths...) {
		if !errors.Is(err, tape.ErrOffline) { // after any other error, the job's probe asks again
			online = append(online, paths[i])
		}
	}
	return online, true
}

// cancelScrub cancels the scrub's jobs once the config no longer has a scrub. Their files count as missed.
func (s *Steward) cancelScrub(ctx context.Context) {
	if pass, _ := s.scrubPass(); pass.Queued == 0 || s.cfg.Queue.Settings().Scrub.On() {
		return
	}
	var ids []job.ID
	for j, err := range s.cfg.Queue.ReadsInLanes(func(l queue.Tally) bool { return l.User == job.ScrubUser && !l.State.Finished() }) {
		if err == nil && j.Scrub && !j.Committed {
			ids = append(ids, j.ID)
		}
	}
	for part := range slices.Chunk(ids, queue.Chunk) {
		s.propose(ctx, &ledger.Act{Action: job.Cancel, By: job.ScrubUser, IDs: part})
	}
}
