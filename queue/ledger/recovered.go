package ledger

import "gridms/queue/job"

// Recovered is the first command of a cluster that was made from a survivor or
// a backup, which may lack the end of the log.
type Recovered struct {
	Backup bool `json:"backup,omitempty"`
}

func (*Recovered) kind() (string, int) { return "recovered", 1 }

func (c *Recovered) apply(t *tx) any {
	// New jobs keep clear of the IDs that the lost end of the log gave out, or an
	// earlier recovery of the same copy.
	const gap, perSecond = 1_000_000_000, 10_000 // more than any site submits
	t.site.LastID = max(t.site.LastID+gap, job.ID(t.now.Unix()*perSecond))
	if !c.Backup {
		return nil
	}
	// What the backup has as unfinished may be long done, and the name stored anew.
	t.flush()
	for _, id := range t.Find(job.Filter{States: []job.State{job.Queued, job.Recalling, job.Running}}) {
		j := t.load(id)
		if j == nil || j.Attached || j.Kind != job.Remove && !j.Replace {
			continue
		}
		if j.Active {
			t.lose(j, "was lost with its cluster")
		}
		j.State, j.Wait, j.Vacant = job.Held, "", false
		t.tell(j, "held by the recovery from a backup, as it could destroy a newer file")
		t.save(j)
	}
	return nil
}
