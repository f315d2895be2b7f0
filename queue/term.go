package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"gridms/etc"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

// A term is what the leader keeps in memory. The next leader starts without it,
// from the rows and the next heartbeats.
type term struct {
	q     *Queue
	began time.Time
	poke  chan struct{} // asks for a new plan

	mu         sync.Mutex
	nodes      map[string]*heard
	leases     map[job.Attempt]time.Time // when each attempt was last heard of
	members    map[string]ledger.Member
	controller *sched.Controller
	policy     *sched.Policy // that the controller was made for
	space      space
	memory     sched.Memory // of the last plan
	yields     []job.Attempt
	recalling  int
	slotsUsed  int // see overview.SlotsUsed
	running    int // slots with transfers at full speed, as of the last plan
	peak       int // the highest value of running since the controller's last sample
	short      int64
	measured   time.Time // when the reading behind short began
	noRoom     string    // why the steward cannot free the short bytes
	notOnTape  *NotOnTape

	jump   time.Duration // the last large step of the queue's time
	jumped time.Time
}

type heard struct {
	pulse
	at      time.Time
	counted int64          // how much of Moved the controller has seen
	offset  *time.Duration // of its clock from steady time, if that is known
}

func (q *Queue) lead(ctx context.Context) {
	t := &term{
		q: q, began: time.Now(), poke: make(chan struct{}, 1),
		nodes: map[string]*heard{}, leases: map[job.Attempt]time.Time{},
	}
	t.tune(time.Second)
	q.term.Store(t)
	defer q.term.Store(nil)

	var wg sync.WaitGroup
	wg.Go(func() { t.schedule(ctx) })
	wg.Go(func() { t.keepTime(ctx) })
	wg.Go(func() { t.oversee(ctx) })
	wg.Wait()
}

func (t *term) hear(p pulse) {
	now := time.Now()
	p.Lag = max(t.q.ledger.Applied(), p.Index) - p.Index

	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.nodes[p.Node]
	if n == nil || p.Moved < n.Moved { // new to us, or restarted
		n = &heard{counted: p.Moved}
		t.nodes[p.Node] = n
	}
	if p.Ready && !n.Ready {
		select {
		case t.poke <- struct{}{}:
		default:
		}
	}
	p.Rate = n.Rate
	n.pulse, n.at, n.offset = p, now, nil
	if _, steady, known := t.q.steadyNow(); known && !p.Clock.IsZero() {
		n.offset = new(p.Clock.Sub(steady))
	}
	if p.Replica != "" {
		return // its replica has halted, so let its leases expire and its jobs move to other DMs
	}
	for _, a := range p.Attempts {
		t.leases[a.Attempt] = now
	}
}

func (t *term) overview() *overview {
	members := t.q.cluster.Members()
	t.mu.Lock()
	defer t.mu.Unlock()
	o := &overview{
		Leader: t.q.node, Nodes: map[string]pulse{},
		Slots: t.controller.Slots(), SlotsReason: t.controller.Reason(), SlotsHome: t.controller.Home(), SlotsUsed: t.slotsUsed,
		Space: t.space, Reservation: t.memory, Yields: t.yields, NoRoom: t.noRoom, NotOnTape: t.notOnTape,
	}
	clock, steady, known := t.q.steadyNow()
	if known {
		o.Steady = &steadyTime{steady, clock.Epoch}
	}
	if time.Since(t.jumped) < jumpMemory {
		o.Jump = t.jump
	}
	var withoutDMF []string
	for _, member := range members {
		p := pulse{Node: member.Name}
		if n := t.nodes[member.Name]; n != nil {
			p = n.pulse
			p.Up = time.Since(n.at) < downAfter
			if n.offset != nil {
				p.Skew = new(*n.offset - clock.Offset)
			}
		}
		o.Nodes[p.Node] = p
		switch {
		case !p.Up || !p.Ready || p.Replica != "" || t.members[p.Node].Draining:
		case p.DMF != "":
			withoutDMF = append(withoutDMF, p.Node)
		default:
			o.Takers = append(o.Takers, p.Node)
		}
	}
	// If the HSM fails on every DM, the fault is the HSM's. Use those DMs anyway, so that stores go on.
	if len(o.Takers) == 0 {
		o.Takers = withoutDMF
	}
	return o
}

// oversee tunes the slots once a second, and hands over the lead if this DM cannot
// take jobs and another can.
func (t *term) oversee(ctx context.Context) {
	for last := time.Now(); etc.Sleep(ctx, time.Second); last = time.Now() {
		t.tune(time.Since(last))
		if heir := t.heir(); heir != "" {
			t.q.log.Warn("handing over the lead, as this DM takes no jobs", "to", heir)
			if err := t.q.withTimeout(ctx, func(ctx context.Context) error { return t.q.cluster.HandOver(ctx, heir) }); err != nil && ctx.Err() == nil {
				t.q.log.Warn("cannot hand over the lead", "to", heir, "error", err)
			}
		}
	}
}

// heir returns a voter that can take jobs, if this DM cannot. The leader's
// chores need the shared disk and DMF.
func (t *term) heir() string {
	o := t.overview()
	if slices.Contains(o.Takers, o.Leader) || !o.Nodes[o.Leader].Up {
		return ""
	}
	members := t.q.cluster.Members()
	if i := slices.IndexFunc(members, func(s cluster.MemberState) bool { return s.Voter && slices.Contains(o.Takers, s.Name) }); i >= 0 {
		return members[i].Name
	}
	return ""
}

// tune tells the slot controller what the DMs moved in the time elapsed.
func (t *term) tune(elapsed time.Duration) {
	policy := t.q.Settings().Policy
	t.mu.Lock()
	defer t.mu.Unlock()
	if cfg := policy.Config(); t.policy == nil || cfg.Slots != t.policy.Config().Slots || cfg.Auto != t.policy.Config().Auto {
		t.controller, t.policy = sched.NewController(cfg), policy
		t.controller.Resume(t.q.overview.Load().SlotsHome)
		return
	}
	s := sched.Sample{At: time.Now(), Running: t.peak, Recalling: t.recalling}
	t.peak = t.running // a second may pass without a plan
	for _, n := range t.nodes {
		// Add an estimate of what has moved since the last heartbeat. Without it the
		// heartbeats' varying ages would show as noise in the throughput.
		since := min(s.At.Sub(n.at), 2*BeatInterval)
		moved := max(0, n.Moved+int64(float64(n.Rate)*since.Seconds())-n.counted)
		s.Bytes += moved
		n.counted, n.Rate = n.counted+moved, (n.Rate+int64(float64(moved)/elapsed.Seconds()))/2
	}
	before := t.controller.Slots()
	if t.controller.Observe(s); t.controller.Slots() != before {
		t.q.log.Info("slots changed", "from", before, "to", t.controller.Slots(), "reason", t.controller.Reason())
	}
}

// SetNoRoom tells every DM's status why this leader cannot make the room that jobs wait for. An
// empty cause clears it.
func (q *Queue) SetNoRoom(cause string) {
	if t := q.term.Load(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.noRoom = cause
	}
}

// Short returns a lower bound on how many more bytes of disk space the waiting jobs need. It returns 0
// unless this DM is the leader and has a measurement of the free space that began after since.
func (q *Queue) Short(since time.Time) int64 {
	t := q.term.Load()
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// Ignore a reading from before this term: the replica may have lagged, and counted ended reservations.
	if t.measured.Before(since) || t.measured.Before(t.began) {
		return 0
	}
	return t.short
}
