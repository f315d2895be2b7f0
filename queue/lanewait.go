package queue

import (
	"fmt"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// A Wait is a lane of waiting jobs, with the reason why they wait.
type Wait struct {
	Tally
	Oldest time.Time
	Reason string // holds for all of the jobs, or else names the job that it holds for

	// Unplaced says that no job runs, and yet no DM that takes jobs may run these.
	Unplaced bool
}

// Wait returns the Wait of h's lane, given why its first job waits.
func (h LaneHead) Wait(why string) Wait {
	j := &h.Job
	onVolume := j.Tape.Volume != "" && (j.State == job.Recalling || j.Wait == job.ForRecall)
	hasNote := j.Note != "" && (j.State == job.Archiving || j.Wait == job.ForBackoff || j.Wait == job.ForProbe)
	switch {
	case h.Lane.Jobs == 1 || j.State == job.Held:
	case j.Wait == job.ForJobs:
		why = "each follows a job that is not done"
	case j.Wait == job.ForTurn:
		why = "each is behind another job on its path"
	case onVolume || hasNote || j.Recursive:
		why = ofFirstJob(j.ID, why)
	}
	return Wait{Tally: h.Lane, Oldest: j.Submitted, Reason: why}
}

// unscheduledWait returns the Wait of a lane that waits ForRecall or ForSlot. It reads no job.
func (e *explainer) unscheduledWait(l Tally) Wait {
	why := e.whyUnscheduled(l.Lane, l.Head)
	if l.Jobs > 1 && l.Wait == job.ForRecall && l.Head.At.Volume != "" {
		why = ofFirstJob(l.Head.ID, why)
	}
	return Wait{Tally: l, Oldest: l.Head.Since, Reason: why}
}

// ofFirstJob marks a reason that may not hold for the rest of the lane.
func ofFirstJob(id job.ID, why string) string { return fmt.Sprintf("for job %d, %s", id, why) }

func (e *explainer) unplaceable(l Tally) (yes bool) {
	if s, err := e.snapshot(); err == nil {
		e.consultForClient(s, func(s sched.Snapshot) { yes = e.Settings().Policy.Unplaceable(s, e.now, l.Lane, l.Head) })
	}
	return yes
}
