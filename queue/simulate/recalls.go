package simulate

import (
	"context"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// pollSeconds is how often the daemon polls the HSM for finished recalls and sends it new ones.
const pollSeconds = 10

// A campaignRow is one campaign, played with one kind of knowledge.
type campaignRow struct {
	campaign
	known knowledge

	driveUse
	seconds  float64 // until the last file was back
	bytes    int64
	stranded int // jobs that were refused, or never admitted
}

// recalls is the state of a campaign being simulated. The real scheduler admits its files. Only the
// library takes time: a file's disk space and recall budget are freed at the first poll after its recall.
type recalls struct {
	*campaignRow
	policy *sched.Policy
	state  sched.Snapshot

	backlog   *backlog
	recalling map[job.Lane]sched.Recalled
	index     *tapeIndex
	library   library
	onDisk    []*task
}

// play fills in the row's results.
func (row *campaignRow) play(ctx context.Context, o Options) error {
	policy, err := sched.NewPolicy(o.Config, o.Site)
	if err != nil {
		return err
	}
	waiting := newBacklog()
	r := &recalls{
		campaignRow: row, policy: policy, state: emptySite(o.Site, waiting), backlog: waiting, recalling: map[job.Lane]sched.Recalled{},
		library: library{tapes: make([]tape, row.tapes), drives: make([]drive, o.Site.Drives)},
	}
	tasks := row.tasks(o.Seed, row.known)
	for _, t := range tasks {
		r.backlog.add(t, job.ForRecall)
	}
	r.index = newTapeIndex(tasks)
	r.state.Tapes, r.state.Slots = r.index, sched.NewController(o.Config).Slots()

	row.stranded = len(tasks)
	for now := 0; row.stranded > 0 && float64(now)-row.seconds < giveUp; now += pollSeconds {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.poll(now)
	}
	row.driveUse = r.library.use
	return nil
}

// poll finishes the jobs whose files are on disk, admits others, and lets the library
// work until the next poll.
func (r *recalls) poll(now int) {
	clock := monday.Add(time.Duration(now) * time.Second)
	for _, t := range r.onDisk {
		hold(&r.state, t, -1)
		r.backlog.charge(t, clock, r.policy.Horizon())
	}
	for more := len(r.onDisk) > 0 || now%60 == 0; more; {
		more = r.admit(clock)
	}
	r.onDisk = r.library.run(float64(now), float64(now+pollSeconds))
	for _, t := range r.onDisk {
		r.index.endRecall(t)
		r.countRecalling(t, -1)
		r.seconds, r.bytes, r.stranded = float64(now+pollSeconds), r.bytes+t.size, r.stranded-1
	}
}

// admit carries out one plan, and reports whether it was cut short.
func (r *recalls) admit(now time.Time) (more bool) {
	plan := r.policy.Plan(r.state, now)
	r.state.Memory = plan.Memory
	for _, refusal := range plan.Refusals {
		r.index.take(r.backlog.take(refusal.ID))
	}
	for _, id := range plan.Recalls {
		t := r.backlog.take(id)
		r.index.take(t)
		r.index.beginRecall(t)
		r.countRecalling(t, 1)
		hold(&r.state, t, 1)
		r.library.request(t)
	}
	return plan.More
}

// countRecalling adds t to the lanes that are being recalled (sign is 1), or removes it (sign is -1).
func (r *recalls) countRecalling(t *task, sign int) {
	lane := job.Lane{State: job.Recalling, Kind: t.lane.Kind, User: t.lane.User, Group: t.lane.Group, FES: t.lane.FES}
	files := plus(r.recalling[lane], sign, t.size)
	r.recalling[lane] = files
	r.state.Backlog.Set(sched.Queue{Lane: lane, Jobs: files.Files, Bytes: files.Bytes})
}
