package steward

import (
	"context"
	"errors"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/mover"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// migrations follows the stores that wait for their tape copy.
type migrations struct {
	*Steward
	asked map[job.ID]time.Time
}

func (m *migrations) watch(ctx context.Context) {
	var ids []job.ID
	if m.cfg.Queue.Read(func(v *ledger.View) { ids = v.Find(job.Filter{States: []job.State{job.Archiving}}) }) != nil {
		return
	}
	asked := make(map[job.ID]time.Time, len(ids))
	for _, id := range ids {
		asked[id] = m.asked[id]
	}
	m.asked = asked
	for part := range slices.Chunk(ids, queue.Chunk) {
		var jobs []job.Job
		if m.cfg.Queue.Read(func(v *ledger.View) { jobs = v.Jobs(part) }) != nil || !m.look(ctx, jobs) {
			return
		}
	}
}

// look reports whether DMF answered.
func (m *migrations) look(ctx context.Context, jobs []job.Job) bool {
	var all, unasked []string
	for i := range jobs {
		all = append(all, jobs[i].Path)
	}
	states, trouble := m.cfg.DMF.States(ctx, all)
	var verdicts []ledger.Verdict
	for i := range jobs {
		j := &jobs[i]
		state := states[j.Path]
		if over, err := m.judge(j, state); over {
			verdicts = append(verdicts, ledger.Verdict{ID: j.ID, Err: job.AsError(err)})
		} else if (state == hsm.DiskOnly || state == hsm.PartlyOffline) && time.Since(m.asked[j.ID]) >= askAgain*m.poll {
			unasked, m.asked[j.ID] = append(unasked, j.Path), time.Now()
		}
	}
	if len(verdicts) > 0 {
		m.decide(ctx, &ledger.Archived{Verdicts: verdicts})
	}
	if len(unasked) > 0 {
		_ = m.cfg.DMF.Migrate(ctx, unasked) // only the states tell how it went
	}
	return trouble == nil || len(states) > 0
}

// judge says whether a store's wait is over, and how. It looks at the file after
// DMF has, so that the state is that of the file that was stored.
func (m *migrations) judge(j *job.Job, state hsm.State) (over bool, _ error) {
	info, err := m.cfg.Disk.Stat(j.Path)
	var bad bool
	if err == nil {
		err = m.cfg.Queue.Read(func(v *ledger.View) { bad = damaged(v, j.Path, info) })
	}
	switch limit := m.cfg.Tape.TapeTimeout.D(); {
	case errors.Is(err, job.ErrNotFound), errors.Is(err, job.ErrDenied), err == nil && !mover.Delivered(j, info):
		return true, job.Errorf(job.ErrFailed, "%s was removed or changed before it reached tape", j.Path)
	case err != nil:
		return false, nil
	case bad:
		return true, job.Errorf(job.ErrMismatch, "%s was found damaged while it waited for tape; store it again", j.Path)
	case state.WholeOnTape():
		return true, nil
	case state == hsm.NeverMigrated || state == hsm.Unmanaged:
		return true, job.Errorf(job.ErrImpossible, "%s is on disk, but DMF never copies it to tape (its state is %s)", j.Path, state)
	case m.overdue(j.Due, limit):
		return true, job.Errorf(job.ErrFailed, "%s is on disk, but DMF has not copied it to tape within %s; it may skip small files",
			j.Path, etc.FormatDuration(limit))
	}
	return false, nil
}
