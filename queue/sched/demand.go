package sched

import (
	"math"
	"time"

	"gridms/queue/job"
)

// A demand sums up who wants recalls. It separates small requests, which are admitted at once,
// from long lists, which are admitted in tape order.
type demand struct {
	ranks     map[float64]int // the number of lanes that wait for a recall or are being recalled, by rank
	waiting   map[asker]Recalled
	recalling map[string]int             // lanes, by user
	probes    map[string]map[*entry]bool // the lanes for which awaitsProbe holds, by user
}

// An asker is a user's jobs of one rank.
type asker struct {
	user string
	rank float64
}

func newDemand() demand {
	return demand{ranks: map[float64]int{}, waiting: map[asker]Recalled{}, recalling: map[string]int{}, probes: map[string]map[*entry]bool{}}
}

// awaitsProbe reports whether the jobs of l wait ForProbe, or are tree jobs that may submit more such jobs.
func awaitsProbe(l job.Lane) bool { return l.Wait == job.ForProbe || l.Wait == job.ForListing }

// count adds a lane to the demand (sign is 1), or removes it (sign is -1).
func (d *demand) count(e *entry, sign int) {
	switch {
	case e.Wait == job.ForRecall:
		who := asker{e.User, e.rank}
		if d.waiting[who] = d.waiting[who].plus(e.files(sign)); d.waiting[who].Files == 0 {
			delete(d.waiting, who)
		}
		addCount(d.ranks, e.rank, sign)
	case e.State == job.Recalling:
		addCount(d.recalling, e.User, sign)
		addCount(d.ranks, e.rank, sign)
	case awaitsProbe(e.Lane) && sign < 0:
		if delete(d.probes[e.User], e); len(d.probes[e.User]) == 0 {
			delete(d.probes, e.User)
		}
	case awaitsProbe(e.Lane):
		if d.probes[e.User] == nil {
			d.probes[e.User] = map[*entry]bool{}
		}
		d.probes[e.User][e] = true
	}
}

// addCount adds n to counts[key], and removes the key when its count is 0.
func addCount[K comparable](counts map[K]int, key K, n int) {
	if counts[key] += n; counts[key] == 0 {
		delete(counts, key)
	}
}

// lowestRank returns the lowest rank among the jobs that wait for a recall or are being recalled.
func (d *demand) lowestRank() float64 {
	lowest := math.MaxFloat64
	for rank := range d.ranks {
		lowest = min(lowest, rank)
	}
	return lowest
}

// sortsByTape reports whether w has a tape key and recall.order allows admission in tape order.
func (p *planner) sortsByTape(w Waiting) bool {
	return p.cfg.Recall.Order == atOnce && p.Tapes != nil && w.At != job.Location{}
}

// inTapeOrder reports whether job w of lane l waits for its stretch of tape. Otherwise it is
// admitted as soon as it is the head of the winning lane.
func (p *planner) inTapeOrder(l job.Lane, w Waiting) bool {
	return p.sortsByTape(w) && !p.isUrgent(l, w)
}

// isUrgent reports whether lane l outranks some other recall, and all that its user wants at
// that rank is one file or fits in the budget's headroom.
func (p *planner) isUrgent(l job.Lane, head Waiting) bool {
	who := asker{l.User, p.layout.rankOf(l)}
	return p.asksLittleFirst(who, l.FES) && !p.beingProbed(who.user, who.rank, head)
}

// asksLittleFirst is the part of isUrgent that does not depend on the job. An empty fes gives the widest headroom.
func (p *planner) asksLittleFirst(who asker, fes string) bool {
	d := &p.layout.demand
	wants := d.waiting[who]
	small := wants.Files == 1 || wants.partOf(p.recalls.tightest(fes)) <= 1.0/headroom
	return small && who.rank > d.lowestRank()
}

// isLone reports whether b's user has no recall under way and wants at most one file per drive.
// Such files need not wait until another user's long tape has been read to its end.
func (p *planner) isLone(b *bundle) bool {
	d := &p.layout.demand
	return d.recalling[b.shared.User] == 0 && d.waiting[asker{b.shared.User, b.rank}].Files <= p.drives()
}

// Jobs that a user submits up to listSpread after a job count as the same list. The limit keeps
// a user who never stops submitting from delaying that job for ever.
const listSpread = time.Minute

// beingProbed reports whether other jobs of head's list (see listSpread) still wait for their
// probe, so that their tapes are unknown. Jobs of a lower rank are ignored.
func (p *planner) beingProbed(user string, rank float64, head Waiting) bool {
	for e := range p.layout.demand.probes[user] {
		if e.rank >= rank && e.Head.Since.Sub(head.Since) <= listSpread {
			return true
		}
	}
	return false
}
