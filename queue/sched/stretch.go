package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gridms/queue/job"
)

const (
	// idleTimeout closes a stretch that has had no recall under way for this long. Its tape is
	// unlikely to be mounted any more.
	idleTimeout = 10 * time.Minute

	// A stretch has stalled if none of its recalls has ended for stallTimeout; its tape may be on
	// a shelf. It then no longer keeps surplus budget from opening other stretches.
	stallTimeout = 30 * time.Minute

	// maxPassedOver is how many jobs of a stretch one plan may skip because they cannot be
	// admitted now. After that, only the winning lane's own jobs are admitted from the stretch.
	maxPassedOver = 256
)

// A Stretch is a part of tape order that is open for recalls, and is meant to keep one
// drive busy: a whole volume or, where volumes are not known, a span of times of archiving.
type Stretch struct {
	Volume string
	Group  string // of a span
	First  int64  // First and Last bound the Places in the stretch, inclusive
	Last   int64
	Rank   float64 // the highest rank of the lanes that have won budget for it

	// Left is how many more jobs it may take. New requests could otherwise keep it
	// open, and other stretches waiting, for ever.
	Left int

	Owner Owner    // whose job opened it
	Size  Recalled // the jobs that waited in it then

	// UnderWay counts its recalls in progress after the last plan. Active is when it last had a recall in
	// progress or picked. Moved is when it was last seen with no recalls in progress, or fewer than before.
	UnderWay      int
	Active, Moved time.Time
}

// An Owner is a user in a group.
type Owner struct{ User, Group string }

// allowance returns the initial Left of a stretch that opens with this many waiting jobs.
func allowance(waiting int) int { return 2*waiting + 100 }

func (s *Stretch) holds(at job.Location) bool {
	return at.Volume == s.Volume && at.Group == s.Group && s.First <= at.Place && at.Place <= s.Last
}

func (s *Stretch) start() job.Location {
	return job.Location{Volume: s.Volume, Group: s.Group, Place: s.First}
}

// beyond returns the first location after s.
func (s *Stretch) beyond() job.Location {
	if s.Last == math.MaxInt64 {
		return job.Location{Volume: s.Volume + "\x00", Place: math.MinInt64}
	}
	return job.Location{Volume: s.Volume, Group: s.Group, Place: s.Last + 1}
}

// A stretch is a Stretch during one plan. It reads its jobs only when asked for one.
type stretch struct {
	Stretch
	recalling Recalled
	bad       bool

	ahead      []Neighbour // read, and neither taken nor passed over
	last       Neighbour   // the last one read
	read       int
	passedOver int
	spent      bool // it has no job left that could go in this plan

	byLane  map[*lane]*ownJobs
	wanters *wanters // nil until it is asked for
}

// hungry reports whether s may have a job to admit in this plan.
func (s *stretch) hungry() bool { return s.Left > 0 && !s.spent }

// wanters are the lanes that have jobs in a stretch, and their bundles.
type wanters struct {
	lanes   map[*entry]bool
	bundles map[*bundle]bool
}

func (a *admission) wantersOf(s *stretch) *wanters {
	if s.wanters == nil {
		s.wanters = &wanters{map[*entry]bool{}, map[*bundle]bool{}}
		for _, l := range a.Tapes.Lanes(s.start(), s.Last) {
			if e := a.Backlog.lanes[l]; e != nil {
				s.wanters.lanes[e], s.wanters.bundles[e.bundle] = true, true
			}
		}
	}
	return s.wanters
}

// ownJobs is what has been read of one lane's jobs in a stretch.
type ownJobs struct {
	ahead []Waiting
	read  int
	spent bool
}

func (s *stretch) compareLoad(other *stretch, budget Recalled) int {
	return cmp.Compare(s.recalling.partOf(budget), other.recalling.partOf(budget))
}

// load works out which stretches are open: those of the last plan that are still in
// use, and any other volume that the HSM is reading and that more jobs wait for.
func (a *admission) load() {
	a.loaded = true
	reading := a.Tapes.Open()
	for _, remembered := range a.open {
		s := &stretch{Stretch: remembered}
		if s.Volume == "" {
			if _, waits := a.peek(s); !waits || s.Left <= 0 {
				continue
			}
			s.recalling = a.Tapes.Recalling(s.Group, s.First, s.Last)
		} else if i := slices.IndexFunc(reading, func(v Volume) bool { return v.Name == s.Volume }); i >= 0 {
			s.count(reading[i])
			reading = slices.Delete(reading, i, i+1)
		} else {
			s.count(a.Tapes.Volume(s.Volume))
		}
		if s.recalling.Files > 0 {
			s.Active = a.now
		}
		if s.recalling.Files < max(1, s.UnderWay) {
			s.Moved = a.now
		}
		if s.recalling.Files > 0 || !s.spent && s.Left > 0 && a.now.Sub(s.Active) < idleTimeout {
			a.stretches = append(a.stretches, s)
		}
	}
	for _, v := range reading {
		if v.Waiting.Files > 0 {
			a.openVolume(v).Rank = a.layout.demand.lowestRank()
		}
	}
}

func (s *stretch) count(v Volume) {
	s.recalling, s.bad, s.spent = v.Recalling, v.Bad, v.Waiting.Files == 0
}

// stillOpen returns what the next plan must know of the stretches.
func (a *admission) stillOpen() (open []Stretch) {
	for _, s := range a.stretches {
		s.UnderWay = s.recalling.Files
		open = append(open, s.Stretch)
	}
	return open
}

// openAt returns the stretch that takes the jobs at a location, or nil.
func (a *admission) openAt(at job.Location) *stretch {
	for _, s := range a.stretches {
		if s.Left > 0 && s.holds(at) {
			return s
		}
	}
	return nil
}

func (a *admission) openVolume(v Volume) *stretch {
	s := &stretch{Stretch: Stretch{Volume: v.Name, First: math.MinInt64, Last: math.MaxInt64, Left: allowance(v.Waiting.Files), Size: v.Waiting, Active: a.now, Moved: a.now}}
	s.count(v)
	if i := slices.IndexFunc(a.stretches, func(old *stretch) bool { return old.Volume == v.Name }); i >= 0 {
		s.recalling, a.stretches[i] = a.stretches[i].recalling, s // it had used up its allowance
	} else {
		a.stretches = append(a.stretches, s)
	}
	return s
}

// nextIn returns the first job of s in tape order that can be admitted now, from any lane. It
// returns the zero pick unless lane l has a job in s.
func (a *admission) nextIn(s *stretch, l *lane) pick {
	neighbour := a.nextNeighbour(s)
	if neighbour.lane == l || s.spent {
		return neighbour
	}
	own, ok := a.nextOwn(s, l)
	switch {
	case !ok:
		return pick{}
	case neighbour.lane == nil:
		return pick{own, l, s}
	default:
		return neighbour
	}
}

func (a *admission) nextNeighbour(s *stretch) pick {
	for s.passedOver < maxPassedOver {
		n, ok := a.peek(s)
		if s.spent = !ok; s.spent {
			break
		}
		switch e := a.Backlog.lanes[n.Lane]; {
		case e == nil || e.bundle == nil || !a.mayRecallFor(e.FES) || a.hopeless(e.Lane, n.Size) != nil:
			s.passedOver++
		case !a.lane(e).picked[n.ID]:
			return pick{n.Waiting, a.lane(e), s}
		}
		s.ahead = s.ahead[1:]
	}
	return pick{}
}

// peek returns the first of s.ahead, and reads more if need be. Reads double in size,
// as those of a lane do.
func (a *admission) peek(s *stretch) (Neighbour, bool) {
	if len(s.ahead) == 0 {
		if s.read == 0 {
			s.last.At = s.start()
		}
		if s.ahead = a.Tapes.After(s.last.At, s.last.ID, min(s.read+4, 256)); len(s.ahead) == 0 {
			return Neighbour{}, false
		}
		s.last, s.read = s.ahead[len(s.ahead)-1], s.read+len(s.ahead)
	}
	return s.ahead[0], s.holds(s.ahead[0].At)
}

// nextOwn returns the first job of lane l in s that may go now.
func (a *admission) nextOwn(s *stretch, l *lane) (Waiting, bool) {
	if a.misses >= maxMisses && !a.wantersOf(s).lanes[l.entry] {
		return Waiting{}, false
	}
	if s.byLane == nil {
		s.byLane = map[*lane]*ownJobs{}
	}
	if s.byLane[l] == nil {
		s.byLane[l] = new(ownJobs)
	}
	for own := s.byLane[l]; ; {
		for ; len(own.ahead) > 0; own.ahead = own.ahead[1:] {
			if w := own.ahead[0]; !s.holds(w.At) {
				return Waiting{}, false
			} else if !l.picked[w.ID] && a.hopeless(l.Lane, w.Size) == nil {
				return w, true
			}
		}
		if own.spent {
			return Waiting{}, false
		}
		own.read = 4*own.read + 1
		own.ahead = a.Tapes.InLane(l.Lane, s.start(), own.read)
		own.spent = len(own.ahead) < own.read
	}
}
