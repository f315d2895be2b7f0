package tape

import (
	"context"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// An untilTapeWait ends the stores that wait for their tape copy.
type untilTapeWait struct {
	*Manager
	asked map[job.ID]time.Time // when the HSM was last asked to copy each job's file

	left []job.ID  // the jobs that this pass has yet to check
	jobs []job.Job // the jobs being checked in this round
}

// run checks every store in the state archiving, queue.Chunk jobs per round. With
// Traits.StatePerFile it makes only one round, and the next run continues from there.
func (w *untilTapeWait) run(ctx context.Context) {
	if len(w.left) == 0 || !w.traits.StatePerFile {
		w.beginPass()
	}
	if len(w.left) > 0 {
		_ = awaitCopies(ctx, w, w.hsm.States) // it fails only when the term ends
	}
}

func (w *untilTapeWait) beginPass() {
	lanes := w.queue.Census().Lanes(func(s ledger.Step) bool { return s.State == job.Archiving })
	if w.queue.Read(func(v *ledger.View) { w.left = v.InLanes(lanes) }) != nil {
		w.left = nil
		return
	}
	asked := make(map[job.ID]time.Time, len(w.left))
	for _, id := range w.left {
		asked[id] = w.asked[id]
	}
	w.asked = asked
}

func (w *untilTapeWait) pending() (paths []string) {
	n := min(len(w.left), queue.Chunk)
	if w.queue.Read(func(v *ledger.View) { w.jobs = v.Jobs(w.left[:n]) }) != nil {
		w.jobs = nil // they are left to the next pass
	}
	w.left = w.left[n:]
	w.jobs = slices.DeleteFunc(w.jobs, func(j job.Job) bool { return j.State != job.Archiving })
	for i := range w.jobs {
		paths = append(paths, w.jobs[i].Path)
	}
	return paths
}

func (w *untilTapeWait) settle(ctx context.Context, states map[string]hsm.State, trouble error) (time.Duration, bool) {
	var verdicts, notes []ledger.Verdict
	var toCopy []string
	for i := range w.jobs {
		j := &w.jobs[i]
		state := states[j.Path]
		// The first cause stays, since an HSM's words may differ each time.
		if why, persistent := w.hsm.WhyNoState(j.Path); persistent && j.Note == "" {
			notes = append(notes, ledger.Verdict{ID: j.ID, Err: job.AsError(w.noState(j.Path, why))})
		} else if state != "" && j.Note != "" {
			notes = append(notes, ledger.Verdict{ID: j.ID})
		}
		if over, err := w.judge(j, state); over {
			verdicts = append(verdicts, ledger.Verdict{ID: j.ID, Err: job.AsError(err)})
		} else if copyNotBegun(state) && time.Since(w.asked[j.ID]) >= askAgainPolls*w.poll {
			toCopy = append(toCopy, j.Path)
			w.asked[j.ID] = time.Now()
		}
	}
	if len(notes) > 0 {
		w.commit(ctx, &ledger.NoteArchiving{Verdicts: notes})
	}
	if len(verdicts) > 0 {
		w.commit(ctx, &ledger.Archived{Verdicts: verdicts})
	}
	_ = w.hsm.Migrate(ctx, toCopy) // a later round sees the result in the states
	hsmDown := trouble != nil && len(states) == 0 && !w.hsm.Answers()
	return 0, hsmDown || len(w.left) == 0 || w.traits.StatePerFile
}

// judge says whether a store's wait is over, and how. It stats the file after the
// HSM has answered, so that the state is that of the file that was stored.
func (w *untilTapeWait) judge(j *job.Job, state hsm.State) (over bool, _ error) {
	info, err := w.disk.Stat(j.Path)
	var bad bool
	if err == nil {
		err = w.queue.Read(func(v *ledger.View) { bad = damaged(v, j.Path, info) })
	}
	asked := w.asked[j.ID]
	refusal := w.hsm.MigrateRefusal(j.Path, asked)
	refused := !asked.IsZero() && refusal.Text != "" && copyNotBegun(state)
	switch name, limit := w.traits.Name, w.limits.TapeTimeout.D(); {
	case removedOrChanged(j, info, err):
		return true, job.Errorf(job.ErrFailed, "%s was removed or changed before it reached tape", j.Path)
	case err != nil:
		return false, nil
	case bad:
		return true, job.Errorf(job.ErrMismatch, "%s was found damaged while it waited for tape; store it again", j.Path)
	case state.WholeOnTape():
		return true, nil
	case state.StaysOffTape():
		return true, job.Errorf(job.ErrImpossible, "%s is on disk, but %s never copies it to tape (its state is %s)", j.Path, name, state)
	case refused && (refusal.Final || w.overdue(j.Due, limit)):
		return true, job.Errorf(job.ErrFailed, "%s is on disk, but %s refuses to copy it to tape: %s", j.Path, name, shorten(refusal.Text))
	case state == "" && j.Note != "" && w.overdue(j.Due, limit):
		return true, job.Errorf(job.ErrFailed, "the file is on disk, but %s", j.Note)
	case w.overdue(j.Due, limit):
		return true, job.Errorf(job.ErrFailed, "%s is on disk, but %s has not copied it to tape within %s; it may skip small files",
			j.Path, name, etc.FormatDuration(limit))
	}
	return false, nil
}
