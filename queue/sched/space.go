package sched

import (
	"math"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

// Memory carries the space reservation and the open stretches from one plan to the next. The
// zero Memory is valid: losing it only delays the reserved job and costs a few tape mounts. Its
// JSON holds the fields that Why needs, so that any DM can explain a wait.
type Memory struct {
	Job        job.ID   `json:"job"` // the job for which disk space is being reserved, or 0
	Lane       job.Lane `json:"lane"`
	Size       int64    `json:"size"`
	Backfilled int64    `json:"backfilled"` // the bytes that other jobs have taken meanwhile

	Open []Stretch `json:"-"`

	byTape bool      // tape order chose Job, which need not be the head of its lane
	mark   int64     // the room at the last plan
	hope   time.Time // when room last grew, or a store was running
}

// space is the disk's room during one plan.
type space struct {
	Memory
	room   int64
	wanted map[*lane]int64 // by lane, the size of the job that did not fit

	largestSkipped int64 // the largest store that did not fit, in the bundles that were passed over whole
}

func (s *space) want(l *lane, size int64) {
	if s.wanted == nil {
		s.wanted = map[*lane]int64{}
	}
	s.wanted[l] = size
}

// short returns the bytes of disk space that are missing: for the largest store that did not
// fit, and for as many recalls as the budget allows, since an HSM works best with many at once.
func (p *planner) short() int64 {
	var recall, recalls int64
	store := p.space.largestSkipped
	for l, size := range p.space.wanted {
		if l.Wait == job.ForRecall {
			recall, recalls = max(recall, size), recalls+l.Bytes-l.taken
		} else {
			store = max(store, size)
		}
	}
	if recall > 0 {
		b := &p.recalls
		if recalls = max(recall, min(recalls, b.most.Bytes-b.all.Bytes)); b.all.Files > 0 || recalls > recall {
			store = max(store, p.cfg.StoreReserve.Of(p.Capacity))
		}
	}
	return max(0, store+recalls-p.space.room)
}

// fills reports whether the jobs of l take room on the disk.
func fills(l job.Lane) bool {
	return l.Wait == job.ForRecall || l.Kind == job.Store && !l.Present || l.Spare
}

// footprint returns the bytes of the disk that a job of l occupies at its peak. A spare copy lies beside its file.
func footprint(l job.Lane, size int64) int64 {
	if l.Spare {
		return 2 * min(size, math.MaxInt64/2)
	}
	return size
}

// need returns the free bytes that a job needs to go ahead. A recall must also leave store_reserve free,
// unless no other file is in the recall budget. So the reserve can slow restores down, but never stop them.
func (p *planner) need(l job.Lane, size int64) int64 {
	if l.Wait == job.ForRecall && p.recalls.all.Files > 0 {
		return size + p.cfg.StoreReserve.Of(p.Capacity)
	}
	return size
}

// lacksSpace returns why the free space or another job's reservation stops w, or nil.
func (p *planner) lacksSpace(l job.Lane, w Waiting) reason {
	s := &p.space
	switch need := p.need(l, w.Size); {
	case !fills(l) || w.Size == 0:
	case w.Size > s.room:
		return because("needs %s of disk space, and %s is free", etc.FormatBytes(w.Size), etc.FormatBytes(max(0, s.room)))
	case need > s.room:
		return because("its recall would eat into the %s of disk space kept for stores (store_reserve)", etc.FormatBytes(need-w.Size))
	case p.backfills(l, w) && s.Backfilled+w.Size > p.cfg.Backfill.Of(s.Size):
		return because("disk space is being gathered for job %d, which needs %s", s.Job, etc.FormatBytes(s.Size))
	}
	return nil
}

// backfills reports whether w would take room that the reserved job needs. If the reserved job
// is a recall that only store_reserve stops, stores may go ahead.
func (p *planner) backfills(l job.Lane, w Waiting) bool {
	s := &p.space
	if l.Wait == job.ForSlot && s.Lane.Wait == job.ForRecall && s.Size <= s.room {
		return false
	}
	return s.Job != 0 && s.Job != w.ID && s.room-w.Size < p.need(s.Lane, s.Size)
}

// claimSpace takes the disk space for w and returns true, or records that w did not fit. The
// first job that does not fit gets the reservation.
func (p *planner) claimSpace(l *lane, w Waiting) bool {
	s := &p.space
	if p.lacksSpace(l.Lane, w) != nil {
		if s.Job == 0 {
			s.Memory = Memory{Job: w.ID, Lane: l.Lane, Size: w.Size, byTape: l.Wait == job.ForRecall && p.sortsByTape(w), mark: s.room, hope: p.now}
		}
		s.want(l, w.Size)
		return false
	}
	if fills(l.Lane) {
		if p.backfills(l.Lane, w) {
			s.Backfilled += w.Size
		}
		s.room -= w.Size
	}
	delete(s.wanted, l)
	if s.Job == w.ID {
		s.Job = 0
	}
	return true
}

// noneFits reports whether the disk has no space for the head of any lane of b that g admits, and if so records the
// largest. b holds transfers. It says no until a race has awarded the reservation, and for a bundle whose heads may have changed.
func (p *planner) noneFits(b *bundle, oldest Waiting, g *gate) bool {
	s := &p.space
	if s.Job == 0 || p.opened[b] || p.lacksSpace(b.shared, oldest) == nil {
		return false
	}
	g.closeAll(p.layout)
	left := b.sizesBut(g.closed)
	if p.lacksSpace(b.shared, Waiting{Size: left.smallest}) == nil {
		return false
	}
	s.largestSkipped = max(s.largestSkipped, left.largest)
	return true
}

// honourReservation lets the reserved job go ahead of all others once it fits, and drops the
// reservation if the job waits for anything other than disk space or a slot.
func (p *planner) honourReservation() {
	s := &p.space
	e := p.Backlog.lanes[s.Lane]
	if s.Job == 0 || e == nil || e.bundle == nil {
		s.Job = 0
		return
	}
	l := p.lane(e)
	w, ok := s.reservedIn(l)
	if !ok || w.ID > s.Job {
		s.Job = 0
		return
	}
	s.Job, s.Size = w.ID, w.Size // an older job that is back in the lane inherits it
	p.renewBackfill()

	if l.Wait == job.ForRecall {
		if p.recalls.exceeded(l.FES, w.Size, p.inTapeOrder(l.Lane, w)) != nil {
			s.Job = 0
		} else if p.claimSpace(l, w) {
			p.recall(l, w)
		}
		return
	}
	switch node := p.place(l.Lane, w.Size, false); {
	case node == "" || p.blocked(l.Lane, false) != nil:
		s.Job = 0
	case p.free <= 0, p.lacksSpace(l.Lane, w) == nil && p.waitForSlot(&l.Lane, w.Size):
		s.want(l, w.Size)
	case p.claimSpace(l, w):
		p.start(l, w, node)
	}
}

// reservedIn returns the job of l that has the best claim to the reservation.
func (s *space) reservedIn(l *lane) (Waiting, bool) {
	if !s.byTape {
		return l.head()
	}
	if found := l.next(l.Lane, s.Job-1, 1); len(found) > 0 {
		return found[0], true
	}
	return Waiting{}, false
}

// renewBackfill lets other jobs backfill again once backfill_renew has passed with no growth in free space
// and no store running. Otherwise a job that is smaller than the disk, but never fits its free
// space, would stop the site for ever.
func (p *planner) renewBackfill() {
	s := &p.space
	if s.room > s.mark || p.storing {
		s.hope = p.now
	}
	s.mark = s.room
	if p.now.Sub(s.hope) >= p.cfg.BackfillRenew.D() {
		s.Backfilled, s.hope = 0, p.now
	}
}
