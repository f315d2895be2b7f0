package ledger

import "gridms/queue/job"

// Recovered begins a cluster that was made from a survivor or a backup, which may
// lack the end of the log, or from nothing, after every DM has lost its state.
type Recovered struct{}

func (*Recovered) kind() (string, int) { return "recovered", 1 }

func (*Recovered) apply(t *tx) any {
	// Skip the job IDs that the lost end of the log, or an earlier recovery of the same copy, may have used.
	const gap, perSecond = 1_000_000_000, 10_000 // more than any site submits
	t.site.LastID = max(t.site.LastID+gap, job.ID(t.now.Unix()*perSecond))
	if !t.site.Marked {
		t.site.Lost = t.now // a survivor or a backup would know of the disk's marker
	}
	if t.site.Level > BaseLevel {
		t.forgetCounts() // they lack the jobs at the lost end of the log
	}
	// A job that the copy shows as unfinished may have been done long ago, and its path
	// reused since. So those that destroy, move or accept a file are held. A survivor may be as
	// stale as a backup, if it was down or behind.
	t.flush()
	for _, id := range t.Find(job.Filter{States: []job.State{job.Queued, job.Recalling, job.Running}}) {
		j := t.load(id)
		if j == nil || j.Attached {
			continue
		}
		var harm string
		switch {
		case j.Kind == job.Remove || j.Kind == job.Move || j.Replace:
			harm = "destroy or move a newer file"
		case j.Accept:
			harm = "accept damage that is newer than the job"
		default:
			continue
		}
		if j.Active {
			t.lose(j, "was lost with its cluster")
		}
		j.State, j.Wait, j.Vacant = job.Held, "", false
		t.addEvent(j, "held by the recovery, as it could %s", harm)
		t.save(j)
	}
	return nil
}
