package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// actions gives each action's past tense, for messages, and the job states to which it applies. A filter
// skips jobs in other states, so that a whole set can be cancelled or retried when part of it is done.
var actions = map[job.Action]struct {
	past   string
	states []job.State
}{
	job.Cancel: {"cancelled", []job.State{job.Held, job.Queued, job.Recalling, job.Running, job.Archiving}},
	job.Hold:   {"held", []job.State{job.Queued, job.Recalling}},
	job.Resume: {"resumed", []job.State{job.Held}},
	job.Retry:  {"queued again", []job.State{job.Failed}},
	job.Boost:  {"boosted", []job.State{job.Held, job.Queued, job.Recalling, job.Running}},
}

// act implements the commands cancel, hold, resume and retry, and boost when it is given jobs.
type act struct {
	Selection selection `embed:""`
	DryRun    bool      `help:"List the jobs that the command would take, and do nothing."`

	action job.Action
	boost  int
}

func (c *act) run(ctx context.Context, s *session) error {
	ids, f, err := c.Selection.parse()
	if err = cmp.Or(err, s.caller.Jobs().MayAct(c.action)); err != nil {
		return err
	}
	v, err := s.caller.Current(ctx)
	if err != nil {
		return err
	}
	set := v.Find(ids, s.refuseJob)
	if ids == nil {
		if set, err = c.selectFit(ctx, s, v, f); err != nil {
			return err
		}
		if !set.HasTrees() { // the action on a tree job reaches its members in every state
			defer c.mentionLate(ctx, s, v, f)
		}
	}
	changed, unchanged, skipped := 0, 0, 0
	var first []job.ID // the first MaxAuditedIDs jobs that were changed, for the audit log
	do, list := s.caller.Jobs().Act, &jobList{session: s}
	if c.DryRun {
		do = s.caller.Jobs().Preview
	}
	err = do(ctx, set, c.action, c.boost, func(o archive.Outcome) {
		switch {
		case o.Err != nil:
			s.refuseJob(o.ID, aboutJob(o.ID, o.Err))
			return
		case o.Skipped != "":
			skipped++
			s.warnf(`job %d is skipped: %s; "retry %[1]d" runs it anyway`, o.ID, o.Skipped)
			return
		case o.Changed:
			changed++
			if changed <= archive.MaxAuditedIDs {
				first = append(first, o.ID)
			}
		default:
			unchanged++
		}
		// The text of a dry run lists the jobs that would change. JSON has a line for each job, with a dry run or without.
		if s.json || c.DryRun && o.Changed {
			if j, err := v.Job(o.ID); err == nil {
				list.add(public(j))
			}
		}
	})
	past := actions[c.action].past
	if c.DryRun {
		past = "would be " + past
	} else {
		if err == nil && c.action == job.Cancel && set.HasTrees() {
			err = s.reportLateFiles(ctx, v, set)
		}
		s.caller.Acted(s.name, cmp.Or(err, s.failure), "jobs", changed, "ids", first)
	}
	if !s.json && (changed+unchanged+skipped > 0 || err == nil && s.failure == nil) {
		line := count(changed, "job") + " " + past
		if set.HasTrees() && changed > 0 {
			line += ", with the jobs of the files in each tree"
		}
		if unchanged > 0 {
			line += fmt.Sprintf(", %d needed no change", unchanged)
		}
		if skipped > 0 {
			line += fmt.Sprintf(", %d skipped", skipped)
		}
		s.printf("%s", line)
	}
	return cmp.Or(err, s.failure)
}

// selectFit returns the jobs that match f. Unless f names states, it keeps only those to which the action
// applies, which may be none. If f matches no job at all, it fails: f is probably misspelt.
func (c *act) selectFit(ctx context.Context, s *session, v *archive.View, f job.Filter) (archive.Set, error) {
	if len(f.States) > 0 {
		return s.selectSome(ctx, v, f)
	}
	fit := f
	fit.States = actions[c.action].states
	set, err := v.Select(ctx, fit, s.budget)
	if err == nil && set.Len() == 0 {
		f.Limit = 1
		_, err = s.selectSome(ctx, v, f)
	}
	return set, err
}

// mentionLate warns if f also matches jobs that were skipped for their state: done jobs for cancel, running jobs
// for hold, cancelled jobs for retry. The caller might otherwise think that they were affected too.
func (c *act) mentionLate(ctx context.Context, s *session, v *archive.View, f job.Filter) {
	late, ok := map[job.Action]job.State{job.Cancel: job.Done, job.Hold: job.Running, job.Retry: job.Cancelled}[c.action]
	if !ok || len(f.States) > 0 {
		return
	}
	f.States, f.Limit = []job.State{late}, 1
	switch set, err := v.Select(ctx, f, s.budget); {
	case err != nil || set.Len() == 0:
	case c.action == job.Retry:
		s.warnf("the cancelled jobs stay cancelled; add --state cancelled to retry them")
	default:
		s.warnf("it was too late for the jobs that are %s; add --state %[1]s to \"jobs\" to list them", late)
	}
}

func aboutJob(id job.ID, err error) error {
	if strings.HasPrefix(err.Error(), fmt.Sprintf("job %d", id)) {
		return err
	}
	return fmt.Errorf("job %d: %w", id, err)
}
