package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
)

const trafficSchema = `
CREATE TABLE IF NOT EXISTS traffic (
	fes  TEXT, -- one of fes and grp is empty
	grp  TEXT,
	kind TEXT,
	doc  BLOB NOT NULL,
	PRIMARY KEY (fes, grp, kind)
) WITHOUT ROWID`

// Traffic sums up the finished stores, or restores, of one FES node or one group. It outlives the
// history, and counts from when the ledger rose above BaseLevel.
type Traffic struct {
	Files  int64 `json:"files,omitempty"` // Files and Bytes count the jobs that are done
	Bytes  int64 `json:"bytes,omitempty"`
	Failed int64 `json:"failed,omitempty"`

	LastSuccess time.Time `json:"last_success,omitzero"`
	LastFailed  job.ID    `json:"last_failed,omitempty"`
}

// A TrafficKey names one Traffic. It has either a FES node or a group.
type TrafficKey struct {
	FES, Group string
	Kind       job.Kind
}

// countTraffic adds a job that has just become done or failed to the Traffic of its FES node and of its group.
func (t *tx) countTraffic(j *job.Job) {
	if !j.Kind.Remote() || t.site.Level <= BaseLevel {
		return
	}
	for _, key := range []TrafficKey{{FES: j.FES, Kind: j.Kind}, {Group: j.Group, Kind: j.Kind}} {
		if key.FES == "" && key.Group == "" {
			continue
		}
		sum, changed := t.changes.traffic[key]
		if !changed {
			sum = first(docs[Traffic](t.View, "SELECT doc FROM traffic WHERE fes = ? AND grp = ? AND kind = ?", key.FES, key.Group, string(key.Kind)))
		}
		if j.State == job.Done {
			sum.Files++
			sum.Bytes += j.Bytes()
			sum.LastSuccess = t.now
		} else {
			sum.Failed++
			sum.LastFailed = j.ID
		}
		t.changes.traffic[key] = sum
	}
}

func (t *tx) writeTraffic() {
	inOrder := func(a, b TrafficKey) int {
		return cmp.Or(cmp.Compare(a.FES, b.FES), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	}
	for _, key := range slices.SortedFunc(maps.Keys(t.changes.traffic), inOrder) {
		t.exec("INSERT OR REPLACE INTO traffic VALUES (?, ?, ?, ?)", key.FES, key.Group, string(key.Kind), t.doc(new(t.changes.traffic[key])))
	}
}

func (v *View) readTraffic() map[TrafficKey]Traffic {
	type row struct {
		key TrafficKey
		sum Traffic
	}
	all := map[TrafficKey]Traffic{}
	columns := func(r *row) []any { return []any{&r.key.FES, &r.key.Group, &r.key.Kind, docColumn{&r.sum}} }
	for _, r := range scan(v, columns, "SELECT fes, grp, kind, doc FROM traffic") {
		all[r.key] = r.sum
	}
	return all
}

// Traffic returns the Traffic that key names.
func (c *Census) Traffic(key TrafficKey) Traffic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.traffic[key]
}
