package simulate

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// giveUp is the number of seconds without progress after which a replay ends. It is longer than
// a week, so that every class has had its time window.
const giveUp = 8 * 24 * 3600

// A scenario is everything about a run but the rule that sets the slots.
type scenario struct {
	workload
	config   sched.Config
	site     sched.Site
	knee     int
	noise    float64
	seed     uint64
	duration time.Duration // of endless sources
}

// A site is a scenario being played.
type site struct {
	*scenario
	policy  *sched.Policy
	control controller
	now     float64

	backlog    *backlog
	disk       disk
	state      sched.Snapshot
	changed    bool // since the last plan
	lastID     job.ID
	unfinished int
	onTape     []*task // recalls that no drive has taken
	recalling  int
	mounted    int

	jobRand, tapeRand *rand.Rand
	outcome
}

// play runs the scenario under one rule.
func (sc *scenario) play(ctx context.Context, r rule) (outcome, error) {
	s, err := sc.newSite(r)
	if err != nil {
		return outcome{}, err
	}
	for i := range sc.sources {
		for range sc.sources[i].backlog {
			s.draw(&sc.sources[i])
		}
	}
	requests, lastMoved := sc.requests, 0.0
	for tick := 0; !s.over(len(requests), lastMoved); tick++ {
		if tick%1000 == 0 && ctx.Err() != nil {
			return outcome{}, ctx.Err()
		}
		if s.unfinished == 0 {
			s.now = max(s.now, math.Ceil(requests[0].at))
		}
		for ; len(requests) > 0 && requests[0].at <= s.now; requests = requests[1:] {
			s.submit(requests[0], nil)
			lastMoved = s.now
		}
		s.second()
		if len(s.disk.streams) > 0 {
			lastMoved = s.now
		}
	}
	s.stranded += len(s.backlog.tasks)
	return s.outcome, nil
}

func (s *site) over(requests int, lastMoved float64) bool {
	if len(s.sources) > 0 {
		return s.now >= s.duration.Seconds()
	}
	return requests == 0 && (s.unfinished == 0 || s.now-lastMoved > giveUp)
}

func (sc *scenario) newSite(r rule) (*site, error) {
	cfg := sc.config
	control := r(&cfg)
	policy, err := sched.NewPolicy(cfg, sc.site)
	if err != nil {
		return nil, err
	}
	waiting := newBacklog()
	s := &site{
		scenario: sc, policy: policy, control: control,
		backlog:  waiting,
		disk:     disk{weather: newWeather(sc.seed, sc.noise, sc.knee)},
		state:    emptySite(sc.site, waiting),
		jobRand:  rand.New(rand.NewPCG(sc.seed, jobStream)),
		tapeRand: rand.New(rand.NewPCG(sc.seed, tapeStream)),
		outcome:  outcome{groups: map[string]*service{}},
	}
	return s, nil
}

func (s *site) clock() time.Time { return s.start.Add(time.Duration(s.now) * time.Second) }

// second simulates one second: it plans, moves data, and gives the controller a sample.
func (s *site) second() {
	if slots := s.control.Slots(); s.changed || slots != s.state.Slots || int(s.now)%60 == 0 {
		s.state.Slots = slots
		s.plan()
	}
	s.mount()
	inUse, throttled := len(s.state.Running), s.throttle()
	s.disk.advance(s.now)
	moved := s.disk.run(s.ended)
	s.record(s.now, moved, inUse)
	s.now++
	s.control.Observe(sched.Sample{At: s.clock(), Bytes: int64(moved), Running: inUse - throttled, Recalling: s.recalling})
}

func (s *site) draw(src *source) { s.submit(request{src.lane, src.size(s.jobRand), s.now}, src) }

// submit queues a job. Every file that a job reads is assumed to be on tape only.
func (s *site) submit(r request, src *source) {
	s.lastID++
	s.unfinished++
	wait := job.ForSlot
	if r.lane.Kind.Reads() {
		wait = job.ForRecall
	}
	s.backlog.add(&task{request: r, Waiting: sched.Waiting{ID: s.lastID, Size: r.size, Since: s.clock()}, source: src}, wait)
	s.changed = true
}

func (s *site) plan() {
	plan := s.policy.Plan(s.state, s.clock())
	s.state.Memory, s.changed = plan.Memory, plan.More
	for _, refusal := range plan.Refusals {
		s.backlog.take(refusal.ID)
		s.unfinished--
		s.stranded++
	}
	for _, id := range plan.Recalls {
		t := s.backlog.take(id)
		hold(&s.state, t, 1)
		s.onTape = append(s.onTape, t)
		s.recalling++
	}
	for _, start := range plan.Starts {
		t := s.backlog.take(start.ID)
		if t.lane.Kind == job.Store {
			hold(&s.state, t, 1)
		}
		s.served(t, s.now)
		s.state.Running = append(s.state.Running, sched.Running{Lane: t.lane, ID: t.ID, Node: start.Node, Size: t.size})
		s.disk.streams = append(s.disk.streams, &stream{task: t, wait: around(s.jobRand, meanSetup), left: float64(t.size), limit: math.Inf(1)})
	}
}

// throttle applies the bandwidth limits, and returns the number of transfers that are limited.
func (s *site) throttle() int {
	rates := s.policy.Rates(s.state)
	if rates == nil {
		return 0
	}
	for _, st := range s.disk.streams {
		if rate, ok := rates[st.ID]; ok {
			st.limit = float64(rate)
		} else if !st.tape {
			st.limit = math.Inf(1)
		}
	}
	return len(rates)
}

// mount gives each free drive the oldest recalls.
func (s *site) mount() {
	for ; s.mounted < drives && len(s.onTape) > 0; s.mounted++ {
		n := min(filesPerMount, len(s.onTape))
		s.read(s.onTape[:n], around(s.tapeRand, meanMount))
		s.onTape = s.onTape[n:]
	}
}

func (s *site) read(files []*task, wait float64) {
	s.disk.streams = append(s.disk.streams, &stream{task: files[0], rest: files[1:], tape: true, wait: wait, left: float64(files[0].size), limit: driveRate})
}

func (s *site) ended(st *stream) {
	s.changed = true
	if !st.tape {
		running, i := s.state.Running, 0
		for running[i].ID != st.ID {
			i++
		}
		running[i], s.state.Running = running[len(running)-1], running[:len(running)-1]
		s.finish(st.task)
		return
	}
	s.recalling--
	if len(st.rest) > 0 {
		s.read(st.rest, 0)
	} else {
		s.mounted--
	}
	if st.lane.Kind.Transfers() {
		s.backlog.add(st.task, job.ForSlot)
	} else {
		s.served(st.task, s.now)
		s.finish(st.task)
	}
}

func (s *site) finish(t *task) {
	s.unfinished--
	hold(&s.state, t, -1)
	s.backlog.charge(t, s.clock(), s.policy.Horizon())
	if t.source != nil {
		s.draw(t.source)
	}
}
