package queue

import (
	"context"
	"fmt"
	"sync"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

func (q *Queue) currentSnapshot() (sched.Snapshot, error) {
	r, err := readRows(q.Read)
	return r.snapshot(q.overview.Load()), err
}

func waiting(j *job.Job) sched.Waiting {
	return sched.Waiting{ID: j.ID, Size: j.Bytes(), Since: j.Submitted, At: j.Location()}
}

// Explainer returns a function that says in plain words why a job waits, based on the jobs that
// ran at its first call. It is cheap enough to call for a million jobs.
func (q *Queue) Explainer(context.Context) func(job.Job) string {
	return q.explainer(q.currentSnapshot).why
}

func (q *Queue) explainer(snapshot func() (sched.Snapshot, error)) *explainer {
	e := &explainer{Queue: q, now: q.Now(), snapshot: sync.OnceValues(snapshot), lanes: map[job.Lane][]string{}}
	e.openVolumes = sync.OnceValue(ledger.NewTapeIndex(q.Read, q.Census()).Open)
	return e
}

// maxExplainedLanes bounds the memory of an explainer, which lives as long as its listing.
const maxExplainedLanes = 1024

type explainer struct {
	*Queue
	now         time.Time
	snapshot    func() (sched.Snapshot, error)
	openVolumes func() []sched.Volume
	lanes       map[job.Lane][]string // the reasons given so far
}

func (e *explainer) why(j job.Job) string {
	switch j.State {
	case job.Held:
		return "held until it is resumed"
	case job.Recalling:
		if j.Tape.Volume != "" {
			return e.unlessHSMFails(e.hsm + " is recalling the file from tape " + j.Tape.Volume)
		}
		return e.unlessHSMFails(e.hsm + " is recalling the file from tape")
	case job.Archiving:
		if j.Note != "" {
			return e.unlessHSMFails("the file is on disk, but " + j.Note)
		}
		return e.unlessHSMFails("the file is on disk, and " + e.hsm + " is to copy it to tape")
	case job.Queued:
		return e.whyQueued(&j)
	case job.Running:
		return ""
	default:
		return j.Note
	}
}

func (e *explainer) whyQueued(j *job.Job) string {
	switch j.Wait {
	case job.ForJobs:
		return fmt.Sprintf("it follows job %d, which is not done", j.Awaits[0])
	case job.ForTurn:
		return e.whyNoTurn(j)
	case job.ForBackoff:
		return fmt.Sprintf("%s; next try in %v", j.Note, max(0, j.Due.Sub(e.now)).Round(time.Second))
	case job.ForProbe:
		if outage, down := e.Census().OutageOf(j.FES); down && j.Kind == job.Store {
			return fmt.Sprintf("FES node %s has been unreachable for %s", j.FES, etc.FormatDuration(max(0, e.now.Sub(outage.Since)).Round(time.Second)))
		}
		if j.Note != "" {
			return j.Note + "; trying again"
		}
		if j.Kind == job.Store {
			return "the source's size is being looked up on " + j.FES
		}
		return e.unlessHSMFails("the file's state is being looked up")
	case job.ForRecall, job.ForSlot:
		return e.whyUnscheduled(j.Lane(), waiting(j))
	case job.ForListing, job.ForRoom, job.ForMembers, job.ForDirectories:
		return whyTreeWaits(j)
	default:
		return "its last attempt is still stopping"
	}
}

// whyUnscheduled says why job w of a lane that waits ForRecall or ForSlot still waits.
func (e *explainer) whyUnscheduled(lane job.Lane, w sched.Waiting) string {
	if lane.Wait == job.ForRecall && w.At.Volume != "" {
		return sched.WhichVolume(w.At.Volume, e.openVolumes()) + "; " + e.askScheduler(lane, w)
	}
	return e.askScheduler(lane, w)
}

// askScheduler asks the scheduler why w waits. After eight jobs of one lane, it reuses the last reason.
func (e *explainer) askScheduler(lane job.Lane, w sched.Waiting) string {
	const exact = 8
	if given := e.lanes[lane]; len(given) == exact {
		return given[exact-1]
	}
	if !e.overview.Load().fresh() {
		return "there is no leader to start it"
	}
	s, err := e.snapshot()
	if err != nil {
		return err.Error()
	}
	var reason string
	e.consultForClient(s, func(s sched.Snapshot) { reason = e.Settings().Policy.Why(s, e.Now(), lane, w) })
	if len(e.lanes) > maxExplainedLanes {
		clear(e.lanes)
	}
	e.lanes[lane] = append(e.lanes[lane], reason)
	return reason
}

func (e *explainer) unlessHSMFails(reason string) string {
	o := e.overview.Load()
	if leader := o.Nodes[o.Leader]; leader.DMF != "" {
		return e.hsm + " has been failing since " + leader.DMFSince.Format(time.RFC3339) // not the error text, which may name other users' files
	}
	return reason
}

// Priority returns a job's priority, term by term, as if it waited for a slot.
func (q *Queue) Priority(_ context.Context, j job.Job) ([]sched.Term, error) {
	s, err := q.currentSnapshot()
	if err != nil {
		return nil, err
	}
	if j.Wait != job.ForRecall {
		j.State, j.Wait = job.Queued, job.ForSlot
	}
	var terms []sched.Term
	q.consultForClient(s, func(s sched.Snapshot) { terms = q.Settings().Policy.Priority(s, q.Now(), j.Lane(), waiting(&j)) })
	return terms, nil
}

// Shares returns each group's and user's use beside its target.
func (q *Queue) Shares(context.Context) ([]sched.Share, error) {
	s, err := q.currentSnapshot()
	if err != nil {
		return nil, err
	}
	var shares []sched.Share
	q.consultForClient(s, func(s sched.Snapshot) { shares = q.Settings().Policy.Shares(s, q.Now()) })
	return shares, nil
}

// whyNoTurn names the job that j waits for. If that is a tree job of the same user, as it is for a
// repeated request, whyNoTurn adds the tree's progress.
func (e *explainer) whyNoTurn(j *job.Job) string {
	var ahead job.Job
	err := e.Read(func(v *ledger.View) {
		id, _ := v.Blocker(j)
		ahead, _ = v.Job(id)
	})
	switch {
	case err != nil || ahead.ID == 0:
		return "it waits for its turn on the path"
	case ahead.User == j.User && ahead.Tree.Files > 0:
		return fmt.Sprintf("it follows job %d, in which %d of %d files are done", ahead.ID, ahead.Tree.Done, ahead.Tree.Files)
	}
	return fmt.Sprintf("job %d is ahead of it on the same path", ahead.ID)
}
