package sched

import (
	"math"
	"slices"
	"sync"

	"gridms/queue/job"
)

// An HSM can sort only the recalls that it has been given, not those that the recall budget holds back. So
// the budget goes to a few open stretches of tape at a time (see Stretch). The lanes compete by priority
// twice. First they compete for the free drives: the winner opens the stretch of its oldest job. Then they
// compete for the budget: of the open stretches in which the winner has jobs, the one with the least under
// way has its next file in tape order admitted, whoever asked for that file. docs/dev/admission.md has more.

const (
	// lookAhead is how many of a lane's oldest jobs are searched for a stretch to open. If all
	// are in open stretches, the lane's first job in tape order outside those is used.
	lookAhead = 32

	// After maxMisses lanes have been asked in vain for a job in the open stretches, a plan asks
	// the TapeIndex instead which lanes have jobs in them. That costs as much as the stretches are long.
	maxMisses = 16

	// The fraction of the recall budget that all bad volumes together may hold: badPart while
	// other volumes want the budget, and badSurplusPart otherwise.
	badPart, badSurplusPart = 0.1, 0.5
)

// An admission chooses the recalls of one plan.
type admission struct {
	*planner
	bundles []*bundle
	stopped map[string]bool // the FES nodes whose recall budget has stopped a file in this plan

	loaded    bool // stretches has been brought up to date
	stretches []*stretch

	wantsSpans func() bool // whether any job waits whose volume is not known

	misses int // how many lanes have won the budget and had no file to admit

	// surplus says that budget is left over which the open stretches cannot use, so more may be opened.
	surplus bool
}

// A pick is the job to recall next. It is zero if there is none.
type pick struct {
	Waiting
	lane    *lane
	stretch *stretch // nil if the job is admitted outside any stretch
}

func (p *planner) newAdmission() *admission {
	a := &admission{planner: p, bundles: p.layout.bundles[recallLanes], stopped: map[string]bool{}}
	a.wantsSpans = sync.OnceValue(func() bool { return p.Tapes.Volume("").Waiting.Files > 0 })
	return a
}

// fillDrives opens a stretch for each free drive.
func (a *admission) fillDrives() {
	g := &gate{
		admitsBundle: func(*bundle) bool { return true },
		admitsFES:    func(fes string) bool { return a.recalls.exceeded(fes, 0, true) == nil },
	}
	if a.Tapes == nil || a.cfg.Recall.Order != atOnce || !g.admitsAny(a.bundles) {
		return
	}
	a.load()
	g.admitsBundle = func(b *bundle) bool { return b.located && a.drivesTaken(b.rank) < a.drives() }
	for g.admitsAny(a.bundles) {
		a.chargeDrives(a.freshBooks())
		r := a.newRace(a.bundles, g)
		r.skip = func(b *bundle, oldest Waiting) bool { return a.beingProbed(b.shared.User, b.rank, oldest) }
		if !a.openForWinner(r) {
			return
		}
	}
}

// chargeDrives prepares the books for the race for one drive. A drive reads a short
// stretch as fast as a long one, so each open stretch costs its owner the same: the
// mean of their driveCost.
func (a *admission) chargeDrives(b books) {
	b.chargeReads(false)
	onDrives := slices.DeleteFunc(slices.Clone(a.stretches), func(s *stretch) bool { return s.bad })
	var mean float64
	for _, s := range onDrives {
		mean += s.driveCost() / float64(len(onDrives))
	}
	for _, s := range onDrives {
		b.charge(s.Owner, mean)
	}

	// The drive at stake counts in the total that the shares divide. Without it, a
	// fraction of a drive would be rounded in favour of the smaller share.
	b.root.charge(mean)
}

// driveCost returns what s weighs against past use in the race for a drive.
func (s *Stretch) driveCost() float64 {
	if s.Volume == "" {
		return spanWeight * s.Size.cost()
	}
	return s.Size.cost()
}

// openForWinner opens a stretch for the first lane in a race that has one to open, and
// reports whether it did.
//
// A group whose jobs all lie in open spans does not pass its drive on to another group.
// A span covers several tapes, so with enough of the budget it keeps that drive busy too.
func (a *admission) openForWinner(r *race) bool {
	var inSpans *lane
	for l, head := r.next(); l != nil; l, head = r.next() {
		if inSpans != nil && l.Group != inSpans.Group {
			break
		}
		if a.inTapeOrder(l.Lane, head) && !a.beingProbed(l.User, l.rank, head) {
			if a.openNext(l) != nil {
				return true
			}
			if head.At.Volume == "" {
				inSpans = l
			}
		}
		r.drop()
	}
	return false
}

// choose returns the job to recall next, after lane l has won the race with its job head.
func (a *admission) choose(l *lane, head Waiting) pick {
	mayOpen := !a.beingProbed(l.User, l.rank, head)
	next := a.feed(l)
	for next.lane == nil && mayOpen && a.surplus && a.openNext(l) != nil {
		next = a.feed(l)
	}
	if next.lane == nil && mayOpen && a.isLone(l.bundle) {
		return pick{Waiting: head, lane: l}
	}
	return next
}

// mustWaitForTape reports whether choose would find nothing for any lane of b whose head is no older than head.
// On a site with many lanes, that is true of most: their files are on volumes that are not open.
func (a *admission) mustWaitForTape(b *bundle, head Waiting) bool {
	if a.misses < maxMisses {
		return false
	}
	if !a.beingProbed(b.shared.User, b.rank, head) {
		mayOpen := a.surplus && (a.drivesTaken(b.rank) < 2*a.drives() || a.wantsSpans())
		if mayOpen || a.isLone(b) || a.asksLittleFirst(asker{b.shared.User, b.rank}, "") {
			return false
		}
	}
	return !slices.ContainsFunc(a.stretches, func(s *stretch) bool { return s.hungry() && a.wantersOf(s).bundles[b] })
}

func (p *Policy) drives() int { return max(1, p.site.Drives) }

// drivesTaken counts the open stretches that occupy a drive, as seen by a lane of the given rank. Bad volumes do
// not count. Nor do stretches of lower rank, since they get no budget while that lane wants it.
// While a.surplus is set, only volumes that have recalls under way and have not stalled count.
func (a *admission) drivesTaken(rank float64) (n int) {
	for _, s := range a.stretches {
		atWork := s.Volume != "" && s.recalling.Files > 0 && a.now.Sub(s.Moved) < stallTimeout
		if !s.bad && s.Rank >= rank && (atWork || !a.surplus) {
			n++
		}
	}
	return n
}

// openNext opens the stretch of l's oldest job that is in no open stretch, or returns nil. With
// surplus budget, up to two volumes per drive may be open: enough that no drive idles between
// two tapes, and few enough that a new request does not wait behind many.
func (a *admission) openNext(l *lane) *stretch {
	full := a.drivesTaken(l.rank) >= 2*a.drives()
	if full && !a.wantsSpans() {
		return nil
	}
	at, ok := a.firstUnopened(l)
	if !ok {
		return nil
	}
	if older, ok := a.oldestUnopened(l); ok && (!full || older.Volume == "") {
		at = older
	}
	var s *stretch
	switch {
	case at.Volume == "":
		s = a.openSpan(at, a.recalls.tightest(l.FES))
	case full:
		return nil
	default:
		s = a.openVolume(a.Tapes.Volume(at.Volume))
	}
	s.Owner, s.Rank = Owner{l.User, l.Group}, l.rank
	return s
}

// firstUnopened returns where, in tape order, l first has a job outside the open stretches.
func (a *admission) firstUnopened(l *lane) (job.Location, bool) {
	for from := (job.Location{Place: math.MinInt64}); ; {
		found := a.Tapes.InLane(l.Lane, from, 1)
		if len(found) == 0 {
			return job.Location{}, false
		}
		s := a.openAt(found[0].At)
		if s == nil {
			return found[0].At, true
		}
		from = s.beyond()
	}
}

func (a *admission) oldestUnopened(l *lane) (job.Location, bool) {
	for i := 0; i < lookAhead && (i < len(l.ahead) || l.fetch(i+1)); i++ {
		if w := l.ahead[i]; w.At != (job.Location{}) && !l.picked[w.ID] && a.openAt(w.At) == nil {
			return w.At, true
		}
	}
	return job.Location{}, false
}

// feed returns the next job of the open stretch that has the least under way, among
// those in which l has a job.
func (a *admission) feed(l *lane) pick {
	budget := a.recalls.tightest(l.FES)
	var hungry []*stretch
	var onBad Recalled
	for _, s := range a.stretches {
		if s.bad {
			onBad = onBad.plus(s.recalling)
		}
		if s.hungry() {
			hungry = append(hungry, s)
		}
	}
	slices.SortStableFunc(hungry, func(x, y *stretch) int { return x.compareLoad(y, budget) })
	mostOnBad := badPart
	if a.surplus {
		mostOnBad = badSurplusPart
	}
	for _, s := range hungry {
		if s.bad && s.recalling.Files > 0 && onBad.partOf(budget) >= mostOnBad {
			continue
		}
		if next := a.nextIn(s, l); next.lane != nil {
			s.Rank, s.Active = max(s.Rank, l.rank), a.now
			return next
		}
	}
	return pick{}
}

// book adds an admitted job to its stretch's counts.
func (a *admission) book(admitted pick) {
	if s := admitted.stretch; s != nil {
		s.recalling = s.recalling.with(admitted.Size)
		s.Left--
	}
}
