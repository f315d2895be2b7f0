package ledger

import (
	"slices"

	"gridms/queue/job"
)

// forget is the Action of the cascade that deletes the entries of a tree job that has left the history.
const forget job.Action = "forget"

// cascadesPerTick is how many tree jobs one Tick takes a step for.
const cascadesPerTick = 4

// A cascade passes an action on a tree job on to the job's members. A tree may have millions, so
// Ticks do that a chunk at a time. The cascades of one tree job run in the order of their actions.
type cascade struct {
	Tree   job.ID     `json:"tree"`
	Action job.Action `json:"action"`
	Boost  int        `json:"boost,omitempty"`
	After  TreeEntry  `json:"after,omitzero"` // the key of the last entry that was handled
}

// cascadeChange starts a cascade if a tree job's change from j.was concerns its members.
func (t *tx) cascadeChange(j *row) {
	switch was := &j.was; {
	case was.ID == 0:
	case j.Boost != was.Boost:
		t.startCascade(cascade{Tree: j.ID, Action: job.Boost, Boost: j.Boost})
	case j.State == was.State:
	case j.State == job.Cancelled:
		t.startCascade(cascade{Tree: j.ID, Action: job.Cancel})
	case j.State == job.Held:
		t.startCascade(cascade{Tree: j.ID, Action: job.Hold})
	case was.State == job.Held:
		t.startCascade(cascade{Tree: j.ID, Action: job.Resume})
	case was.State.Finished() && j.State == job.Queued:
		j.Tree.Listed = false
		t.startCascade(cascade{Tree: j.ID, Action: job.Retry})
	}
}

// startCascade queues c. An unfinished cascade of the same action is dropped, since c does all its work.
func (t *tx) startCascade(c cascade) {
	t.site.Cascades = slices.DeleteFunc(t.site.Cascades, func(old cascade) bool { return old.Tree == c.Tree && old.Action == c.Action })
	t.site.Cascades = append(t.site.Cascades, c)
	t.lastCascade = c.Tree
	t.changeTree(c.Tree)
}

// cascading reports whether an action on a tree job has yet to reach all the job's members.
func (t *tx) cascading(tree job.ID, action job.Action) bool {
	return slices.ContainsFunc(t.site.Cascades, func(c cascade) bool { return c.Tree == tree && c.Action == action })
}

// cascadingTrees returns the tree jobs for Tick.Cascades.
func (s *Site) cascadingTrees() (trees []job.ID) {
	for _, c := range s.Cascades {
		if len(trees) < cascadesPerTick && !slices.Contains(trees, c.Tree) {
			trees = append(trees, c.Tree)
		}
	}
	return trees
}

// stepCascade takes the first cascade of a tree job through the next chunk of entries.
func (t *tx) stepCascade(tree job.ID) {
	i := slices.IndexFunc(t.site.Cascades, func(c cascade) bool { return c.Tree == tree })
	if i < 0 {
		return
	}
	c := &t.site.Cascades[i]
	var page []TreeEntry
	if c.Action == job.Retry {
		page = t.TreeFailures(tree, c.After, Chunk)
	} else {
		page = t.entriesAfter(tree, c.After, Chunk)
	}
	for _, e := range page {
		c.apply(t, e)
		c.After = TreeEntry{Kind: e.Kind, Path: e.Path, Job: e.Job}
	}
	if len(page) < Chunk {
		t.site.Cascades = slices.Delete(t.site.Cascades, i, i+1)
		t.changeTree(tree)
	}
}

func (c *cascade) apply(t *tx, e TreeEntry) {
	if c.Action == forget {
		t.deleteEntry(c.Tree, e)
		return
	}
	switch member := t.load(e.Job); {
	case member != nil: // a member that is too far along refuses the action, and goes on
		act := Act{Action: c.Action, By: "its tree, job " + c.Tree.String(), Boost: c.Boost}
		act.applyTo(t, member)
	case c.Action != job.Retry:
	// A problem, or a failed member that has left the history, is dropped. The next listing finds the name anew.
	case e.Kind == ProblemEntry:
		t.deleteEntry(c.Tree, e)
		t.changeTree(c.Tree).Problems--
	default:
		t.deleteEntry(c.Tree, e)
		t.changeTree(c.Tree).Add(job.Tree{Files: 1, Bytes: e.Size, Failed: 1, FailedBytes: e.Size}, -1)
	}
}
