package ledger

import (
	"maps"

	"gridms/queue/job"
)

// Trash is the size of the trash on the shared disk. The leader counts it, and jobs and purges adjust the count.
type Trash struct {
	// Counted says that a leader has counted the trash. Until then Groups is empty.
	Counted bool `json:"counted,omitempty"`

	// Groups has the entries by the group that owns their former path, with "" for no group.
	Groups map[string]Amount `json:"groups,omitempty"`

	// Changes rises with every adjustment. A count during which Changes rose may be a little wrong.
	Changes int64 `json:"changes,omitempty"`
}

// Total returns the size of the whole trash.
func (t Trash) Total() (total Amount) {
	for _, a := range t.Groups {
		total = total.plus(a)
	}
	return total
}

func (t *Trash) adjust(group string, gain Amount) {
	if gain == (Amount{}) {
		return
	}
	t.Changes++
	if !t.Counted {
		return
	}
	if t.Groups == nil {
		t.Groups = map[string]Amount{}
	}
	if t.Groups[group] = t.Groups[group].plus(gain).atLeast(Amount{}); t.Groups[group] == (Amount{}) {
		delete(t.Groups, group)
	}
}

// countTrash adjusts the size of the trash for the change p, which the job j has made.
func (t *tx) countTrash(j *job.Job, p changedPath) {
	gain := p.Counted // the file that was removed or replaced
	if j.Kind == job.Undelete {
		gain = Amount{}.minus(p.After)
	} else if j.Kind == job.Move && p.Path != j.To {
		return
	}
	t.site.Trash.adjust(t.groups().Of(p.Path).Name, gain)
}

// TrashCounted replaces the size of the trash by what the leader has found on the disk.
type TrashCounted struct {
	Groups map[string]Amount `json:"groups,omitempty"`
}

func (*TrashCounted) kind() (string, int) { return "trash-counted", 2 }

func (c *TrashCounted) apply(t *tx) any {
	t.site.Trash.Counted, t.site.Trash.Groups = true, maps.Clone(c.Groups)
	return nil
}

// TrashPurged takes the entries that an admin has purged off the size of the trash.
type TrashPurged struct {
	Groups map[string]Amount `json:"groups,omitempty"`
}

func (*TrashPurged) kind() (string, int) { return "trash-purged", 2 }

func (c *TrashPurged) apply(t *tx) any {
	for group, purged := range c.Groups {
		t.site.Trash.adjust(group, Amount{}.minus(purged))
	}
	return nil
}

// AddFile adds a file of size bytes to the amount of the group that owns path.
func (gs Groups) AddFile(amounts map[string]Amount, path string, size int64) {
	group := gs.Of(path).Name
	amounts[group] = amounts[group].plus(OneFile(size))
}
