package mover

import (
	"errors"
	"maps"

	"gridms/queue/job"
)

// giveBackHung stops the attempts that wait for the shared disk, if the disk hangs on this DM and works
// on another. Their jobs are queued again, spend no retry and keep their checkpoints.
//
// givenBack holds the jobs that this DM has given back before, and giveBackHung updates it. No job is
// given back twice by one DM. Otherwise a job whose own writes make the disk slow, wherever the job
// runs, would move from DM to DM for ever.
func (m *Mover) giveBackHung(givenBack map[job.ID]bool) {
	if !m.disk.Load().hung || !m.cfg.Queue.DiskWorksElsewhere() {
		return
	}
	before := len(givenBack)
	for _, a := range m.running() {
		if !givenBack[a.job.ID] && a.blockedOnDisk() && a.canMove() {
			givenBack[a.job.ID] = true
			a.stop(job.Errorf(job.ErrUnavailable, "the shared disk hangs on %s, which gives the job back", a.job.Node))
		}
	}
	if len(givenBack) > before { // forget the finished jobs, so that the map stays small
		maps.DeleteFunc(givenBack, func(id job.ID, _ bool) bool {
			j, err := m.cfg.Queue.Job(id)
			return errors.Is(err, job.ErrNotFound) || err == nil && j.State.Finished()
		})
	}
}

// blockedOnDisk reports whether the attempt has waited longer than slowCall for one call to the shared disk.
func (a *attempt) blockedOnDisk() bool {
	phase, spent := a.meter.now()
	return (phase == onDisk || phase == syncing) && spent > slowCall
}

// canMove reports whether another DM could take over the attempt's job. An attached job would fail, since its
// client is connected to this DM. A store that is taking over a partial copy would lose that copy.
func (a *attempt) canMove() bool { return !a.job.Attached && !a.resuming.Load() }
