package queue

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

// maxWaits is how many lanes a Status explains.
const maxWaits = 16

// maxDamaged is how many damaged files a Status names.
const maxDamaged = 16

// Status is the whole site at a glance. It costs the same for any number of jobs and lanes.
type Status struct {
	Node string // the DM that answers
	HSM  string // the HSM's name in messages, from that DM's config: "DMF", "the HSM"

	Now time.Time // the cluster's time

	// Leader is empty while this DM knows no live leader. The fields that come from the leader
	// are then as of the time Heard.
	Leader  string
	Heard   time.Time
	Trouble string // what keeps this DM's replica from working

	Nodes   []NodeStatus
	CanLose int // how many more voters may fail; negative without a quorum

	Slots       int
	SlotsReason string
	Transfers   int   // slots in use
	Rate        int64 // bytes a second

	Disk
	Reserved int64
	Trash    ledger.Trash

	Totals []Total // of all jobs, history included
	Waits  []Wait  // the fullest lanes of waiting jobs
	Pauses []sched.Pause
	FES    []FES

	UnfinishedByFES map[string]int // jobs, for each FES node that has some
	FullFES         []FullFES      // by name

	// The queue does not know which FES nodes are configured, so the gateway fills these in.
	FESOutcomes map[string]FESOutcome
	RemovedFES  []string // the nodes that have left the config, but still have jobs

	DamagedFiles int
	Damaged      []Damage // the first few of them, by path

	Scrub ScrubStatus

	Holdings []Holding

	OpenVolumes int
	BadVolumes  []BadVolume
	NotOnTape   *NotOnTape // nil without tape, and until the leader knows

	// NoRoom is why the leader cannot make the room that jobs wait for, if it cannot.
	NoRoom string

	// Jump is by how much this leader has stepped the queue's time, if it has made a
	// large step in the last hour.
	Jump time.Duration

	// QueueLost says that the queue began empty within the last hour, on a shared disk that was in use.
	QueueLost bool
}

// HSMLabel returns the HSM's name without an article.
func (s Status) HSMLabel() string { return strings.TrimPrefix(s.HSM, "the ") }

// AllHeardSince reports whether every DM that s shows as up has sent a heartbeat since t. That is so once
// enough time has passed, since a DM that stops shows as up for only downAfter.
func (s Status) AllHeardSince(t time.Time) bool { return s.Heard.Sub(t) > downAfter+BeatInterval }

type (
	// Tally counts the jobs in a lane.
	Tally = ledger.Tally
	// Total counts the jobs at one step of their life.
	Total = ledger.Total
	// Step is how far jobs of one kind have come.
	Step = ledger.Step
	// FES is what the queue knows of a FES node.
	FES = ledger.FES
)

// NodeStatus is one DM.
type NodeStatus struct {
	Name, Address   string
	Version, Digest string

	ReloadError      string // why its last reload failed
	CertificateError string // why peers would refuse one of its certificates, now or soon

	Up, Voter, Draining bool
	Taking              bool // it may be given jobs

	Running int
	Rate    int64
	Lag     uint64 // log entries behind the leader

	// Skew is how far its clock is ahead of the queue's time. It is nil unless the
	// leader hears from the DM, and the DM is new enough to tell its time.
	Skew *time.Duration

	// What is wrong with its replica, its shared disk, its tape hints and its HSM commands.
	Replica, Disk, Hints, DMF string
	DMFSince                  time.Time

	Unanswered string // the files to which its HSM keeps giving no state
}

// Status answers from this DM's replica and its last heartbeat, so it needs no
// quorum.
func (q *Queue) Status(context.Context) (Status, error) { return q.status(q.latestOverview()) }

// latestOverview returns the reply to the last heartbeat or, on the leader, the reply that a heartbeat would get now.
func (q *Queue) latestOverview() *overview {
	t := q.term.Load()
	if t == nil {
		return q.overview.Load()
	}
	o := t.overview()
	o.received, o.rollCall = time.Now(), t.began
	return o
}

func (q *Queue) status(o *overview) (Status, error) {
	s := Status{Node: q.node, HSM: q.hsm, Now: q.Now(), Heard: o.received, Slots: o.Slots, SlotsReason: o.SlotsReason, Disk: o.Space.Disk, NoRoom: o.NoRoom}
	if o.fresh() && q.cluster.Leader() == o.Leader {
		s.Leader, s.Jump, s.NotOnTape = o.Leader, o.Jump, o.NotOnTape
	}
	if err := q.cluster.Trouble(); err != nil {
		s.Trouble = err.Error()
	}

	var (
		site   ledger.Site
		active []job.Job
		heads  []LaneHead
	)
	census := q.Census()
	s.Totals, s.FES, s.UnfinishedByFES = census.Totals(), census.FES(), census.UnfinishedByFES()
	fullest := census.Fullest(maxWaits)
	// For the lanes that wait for the scheduler, the census knows enough of the head to explain the wait.
	others := slices.DeleteFunc(slices.Clone(fullest), func(l Tally) bool { return l.Wait == job.ForRecall || l.Wait == job.ForSlot })
	retrying := q.retryingRestores()
	if err := q.Read(func(v *ledger.View) {
		site, active = v.Site(), v.Active("")
		s.DamagedFiles, s.Damaged = site.DamagedFiles, v.Damaged("", maxDamaged)
		s.Holdings = q.holdings(v)
		s.OpenVolumes, s.BadVolumes = len(v.OpenVolumes()), v.BadVolumes()
		heads = headsOf(v, others)
		s.FullFES = fullFES(v, retrying, active)
	}); err != nil {
		return s, err
	}
	s.QueueLost = s.Now.Sub(site.Lost) < lossMemory
	e := q.explainer(func() (sched.Snapshot, error) { return rows{site, active}.snapshot(q.overview.Load()), nil })
	for _, l := range fullest {
		if l.Wait == job.ForRecall || l.Wait == job.ForSlot {
			w := e.unscheduledWait(l)
			w.Unplaced = l.Wait == job.ForSlot && len(active) == 0 && s.Leader != "" && e.unplaceable(l)
			s.Waits = append(s.Waits, w)
		} else if i := slices.IndexFunc(heads, func(h LaneHead) bool { return h.Lane.Lane == l.Lane }); i >= 0 {
			s.Waits = append(s.Waits, heads[i].Wait(e.why(heads[i].Job)))
		}
	}
	s.Transfers, s.Reserved, s.Pauses = o.slotsUsed(site.Transfers), site.Promised-site.Landed, site.Pauses
	s.Scrub = scrubStatus(q.Settings().Scrub, site.Scrub, s.Now)
	s.Trash = site.Trash
	q.describeNodes(&s, o, site, active)
	return s, nil
}

func (q *Queue) describeNodes(s *Status, o *overview, site ledger.Site, active []job.Job) {
	var voters, up int
	for _, member := range q.cluster.Members() {
		p := o.Nodes[member.Name]
		n := NodeStatus{
			Name: member.Name, Address: member.Address, Version: p.Version, Digest: p.Digest,
			Voter: member.Voter, Draining: site.Members[member.Name].Draining,
			Up:     p.Up && s.Leader != "" || member.Name == q.node,
			Taking: s.Leader != "" && slices.Contains(o.Takers, member.Name),
			Lag:    p.Lag, Replica: p.Replica, Disk: p.Disk, Hints: p.Hints, DMF: p.DMF, DMFSince: p.DMFSince,
			Unanswered: p.Unanswered, ReloadError: p.ReloadError, CertificateError: p.CertificateError,
		}
		for _, j := range active {
			if j.Node == n.Name {
				n.Running++
			}
		}
		if n.Up && s.Leader != "" {
			n.Rate, n.Skew = p.Rate, p.Skew
			s.Rate += n.Rate
		}
		if n.Voter {
			voters++
			if n.Up {
				up++
			}
		}
		s.Nodes = append(s.Nodes, n)
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	s.CanLose = up - (voters/2 + 1)
}
