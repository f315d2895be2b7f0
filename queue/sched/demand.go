package sched

import (
	"math"
	"time"

	"gridms/queue/job"
)

// A demand sums up who wants recalls. It separates small requests, which are admitted at once,
// from long lists, which are admitted in tape order.
type demand struct {
	*planner
	lowest    float64 // the lowest rank among the jobs that wait for a recall or are being recalled
	waiting   map[asker]Recalled
	recalling map[string]bool // by user
	probes    map[string][]*probing
}

// An asker is a user's jobs of one rank.
type asker struct {
	user string
	rank float64
}

// A probing is a lane that waits ForProbe, or a lane of tree jobs that may submit more such jobs.
type probing struct {
	*Queue
	rank   float64
	oldest []Waiting // nil until it is read
}

// rankOf returns a lane's rank: the part of its priority that comes from configured priorities and boosts.
func (p *planner) rankOf(l job.Lane) float64 {
	return p.credentials(l)[0].points() + p.boost(p.Snapshot, l)[0].points()
}

func (p *planner) demand() *demand {
	if p.demanded != nil {
		return p.demanded
	}
	d := &demand{planner: p, lowest: math.MaxFloat64, waiting: map[asker]Recalled{}, recalling: map[string]bool{}, probes: map[string][]*probing{}}
	for i := range p.Queues {
		if q := &p.Queues[i]; q.Wait == job.ForRecall {
			who := d.askerOf(q.Lane)
			d.waiting[who], d.lowest = d.waiting[who].plus(Recalled{q.Jobs, q.Bytes}), min(d.lowest, who.rank)
		}
	}
	for i := range p.Upstream {
		if q := &p.Upstream[i]; q.Wait == job.ForProbe || q.Wait == job.ForListing {
			d.probes[q.User] = append(d.probes[q.User], &probing{Queue: q, rank: p.rankOf(q.Lane)})
		} else {
			d.recalling[q.User], d.lowest = true, min(d.lowest, p.rankOf(q.Lane))
		}
	}
	p.demanded = d
	return d
}

func (d *demand) askerOf(l job.Lane) asker { return asker{l.User, d.rankOf(l)} }

// sortsByTape reports whether w has a tape key and recall.order allows admission in tape order.
func (p *planner) sortsByTape(w Waiting) bool {
	return p.cfg.Recall.Order == atOnce && p.Tapes != nil && w.At != job.Location{}
}

// inTapeOrder reports whether job w of lane l waits for its stretch of tape. Otherwise it is
// admitted as soon as it is the head of the winning lane.
func (p *planner) inTapeOrder(l job.Lane, w Waiting) bool {
	return p.sortsByTape(w) && !p.demand().isUrgent(l, w)
}

// isUrgent reports whether lane l outranks some other recall, and all that its user wants at
// that rank is one file or fits in the budget's headroom.
func (d *demand) isUrgent(l job.Lane, head Waiting) bool {
	who := d.askerOf(l)
	wants := d.waiting[who]
	small := wants.Files == 1 || wants.partOf(d.recalls.tightest(l.FES)) <= 1.0/headroom
	return who.rank > d.lowest && small && !d.beingProbed(l, head)
}

// isLone reports whether l's user has no recall under way and wants at most one file per drive.
// Such files need not wait until another user's long tape has been read to its end.
func (d *demand) isLone(l job.Lane) bool {
	return !d.recalling[l.User] && d.waiting[d.askerOf(l)].Files <= d.drives()
}

// Jobs that a user submits up to listSpread after a job count as the same list. The limit keeps
// a user who never stops submitting from delaying that job for ever.
const listSpread = time.Minute

// beingProbed reports whether other jobs of head's list (see listSpread) still wait for their
// probe, so that their tapes are unknown. Jobs of a lower rank are ignored.
func (d *demand) beingProbed(l job.Lane, head Waiting) bool {
	for _, q := range d.probes[l.User] {
		if q.rank < d.rankOf(l) {
			continue
		}
		if q.oldest == nil {
			q.oldest = append([]Waiting{}, q.Next(0, 1)...)
		}
		if len(q.oldest) == 0 || q.oldest[0].Since.Sub(head.Since) <= listSpread {
			return true // if the lane is now empty, its probe has just ended; wait for the next plan
		}
	}
	return false
}
