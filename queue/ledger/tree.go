package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gridms/queue/job"
)

// namedFailures is how many failures the error of a tree job names.
const namedFailures = 5

// A TreeReport is one step of the steward's work on a tree job: of listing it, or of finishing its
// directories. Its reply is whether the steward should go on with that pass.
type TreeReport struct {
	Tree job.ID `json:"tree"`
	Pass int    `json:"pass"`

	// Entries are names that the listing has found, or the problems met in finishing directories.
	Entries []TreeEntry `json:"entries,omitempty"`

	// NoRoom says that the listing pauses until the limits on queued jobs allow more members.
	NoRoom bool `json:"no_room,omitempty"`

	// End says that the pass is over: with Err if it was cut short, and else with an optional
	// Note for the job. Unreachable and NoLogin are as in Report.
	End         bool       `json:"end,omitempty"`
	Note        string     `json:"note,omitempty"`
	Err         *job.Error `json:"error,omitempty"`
	Unreachable bool       `json:"unreachable,omitempty"`
	NoLogin     *NoLogin   `json:"no_login,omitempty"`
	Retry       Retry      `json:"retry,omitzero"`
}

func (*TreeReport) kind() (string, int) { return "tree", 2 }

func (c *TreeReport) apply(t *tx) any {
	j := t.load(c.Tree)
	if j == nil || !j.InPass(c.Pass) {
		return false
	}
	for _, e := range c.Entries {
		if (j.Listing() || e.Kind == ProblemEntry) && t.addEntry(j, e) {
			j.Failures, j.Setbacks = 0, 0 // a long listing that makes progress never runs out of retries
		}
	}
	switch {
	case c.End:
		c.endPass(t, j)
	case j.Listing() && c.NoRoom:
		j.Wait = job.ForRoom
	case j.Listing():
		j.Wait = job.ForListing
	}
	t.save(j)
	return !c.End
}

func (c *TreeReport) endPass(t *tx, j *row) {
	if c.Err != nil {
		t.noteContact(j.FES, c.Err, c.Unreachable)
		err, giveUp := t.judgeLogin(j, c.Err, c.NoLogin, c.Retry)
		if !giveUp && (err.Code == job.ErrUnavailable || !err.Code.Final() && j.Failures < c.Retry.Limit) {
			t.setback(j, err, c.Retry)
			return
		}
		// The job will fail, but only after the members that it has submitted have ended.
		t.addEntry(j, TreeEntry{Kind: ProblemEntry, Err: err})
	}
	if !j.Listing() {
		t.endTree(j, c.Note)
		return
	}
	j.Tree.Listed, j.Failures, j.Setbacks, j.Note = true, 0, 0, ""
	t.addEvent(j, "listed: %d files, %d bytes", j.Tree.Files, j.Tree.Bytes)
	t.requeue(j)
}

// addEntry adds e to a tree job, and submits the member if e is a file. It reports whether e was new.
func (t *tx) addEntry(tree *row, e TreeEntry) bool {
	if !t.IsNewEntry(tree.ID, e) {
		return false
	}
	switch progress := &tree.Tree; e.Kind {
	case ProblemEntry:
		progress.Problems++
	case DirectoryEntry:
		progress.Directories++
	case FileEntry:
		progress.Files++
		progress.Bytes += e.Size
		e.Job = t.submitMember(tree, e)
	}
	t.insertEntry(tree.ID, e)
	return true
}

// submitMember creates the job for one file. A member never joins another job, and no request joins a
// member, so an action on the tree job touches nobody else's work.
func (t *tx) submitMember(tree *row, e TreeEntry) job.ID {
	r := tree.Member(e.Path)
	r.Vacant, r.Entry, r.Removal = e.Vacant, e.TrashEntry, e.Removal
	j := t.accept(r, identity(&r))
	j.Parent, j.ListedSize, j.Boost = tree.ID, e.Size, tree.Boost
	if r.Kind == job.Store {
		j.Size = &e.Size // if the source grows, the attempt fails, and the job is probed before the next one
	}
	t.advance(j)
	if e.LooksCopied && j.Wait == job.ForProbe { // a probe would have the file recalled, and the attempt may not need it
		j.Size, j.Wait = &e.Size, job.ForSlot
	}
	t.save(j)
	return j.ID
}

// advanceTree is the end of advance for a tree job.
func (t *tx) advanceTree(j *row) {
	next := job.ForDirectories
	switch {
	case t.cascading(j.ID, job.Retry): // the listing must not begin until the old failures are cleared
		next = job.ForMembers
	case !j.Tree.Listed && j.Listing():
		return
	case !j.Tree.Listed:
		next = job.ForListing
	case j.Tree.Pending() > 0:
		next = job.ForMembers
	}
	if next != j.Wait && next != job.ForMembers {
		j.Tree.Pass++
	}
	j.Wait = next
}

// endTree gives a tree job its outcome, once its members have ended and its directories are finished.
func (t *tx) endTree(j *row, note string) {
	progress := j.Tree
	if progress.Failed+progress.Problems > 0 {
		t.finish(j, job.Failed, t.treeError(j))
		return
	}
	if progress.SourcesKept > 0 {
		note = fmt.Sprintf("%d of %d sources were not deleted; their jobs say why", progress.SourcesKept, progress.Files)
	}
	j.State, j.Wait, j.Note, j.Finished = job.Done, "", note, t.now
	t.addEvent(j, "done")
}

// treeError sums up a tree job's failures. Its code is theirs if they all have the same.
func (t *tx) treeError(j *row) *job.Error {
	named := t.TreeFailures(j.ID, TreeEntry{}, namedFailures)
	code := job.ErrFailed
	if codes := t.failureCodes(j.ID); len(codes) == 1 {
		code = codes[0]
	}
	var messages []string
	for _, e := range named {
		messages = append(messages, e.Err.Message)
	}
	if more := j.Tree.Failed + j.Tree.Problems - len(named); more > 0 {
		messages = append(messages, fmt.Sprintf("and %d more", more))
	}
	if j.Tree.Files == 0 {
		return errorf(code, "%s", strings.Join(messages, "; "))
	}
	return errorf(code, "%s is incomplete (%d of %d listed files are done): %s", j.Path, j.Tree.Done, j.Tree.Files, strings.Join(messages, "; "))
}

// outcomeInTree returns what a member adds to the progress of its tree job.
func outcomeInTree(j *job.Job) (outcome job.Tree) {
	switch {
	case !j.Settled(): // a store that is done can still fail while its source is being deleted
	case j.State != job.Done:
		outcome.Failed, outcome.FailedBytes = 1, j.ListedSize
	default:
		outcome.Done, outcome.DoneBytes = 1, j.ListedSize
		if j.DeleteSource && j.Note != "" {
			outcome.SourcesKept = 1
		}
		if j.Result != nil && j.Result.Unverified {
			outcome.Unverified = 1
		}
	}
	return outcome
}

// countMember notes what a member's change from j.was means for its tree job.
func (t *tx) countMember(j *row) {
	before, after := outcomeInTree(&j.was), outcomeInTree(&j.Job)
	if before == after {
		return
	}
	change := t.changeTree(j.Parent)
	change.Add(before, -1)
	change.Add(after, +1)
	if before.Failed != after.Failed {
		t.setEntryError(&j.Job)
	}
}

// changeTree returns the amounts to add to a tree job's progress when the command ends. The job is
// then advanced too.
func (t *tx) changeTree(id job.ID) *job.Tree {
	if t.trees[id] == nil {
		t.trees[id] = new(job.Tree)
	}
	return t.trees[id]
}

// updateTrees applies the changes that changeTree has gathered.
func (t *tx) updateTrees() {
	for _, id := range slices.Sorted(maps.Keys(t.trees)) {
		change := *t.trees[id]
		delete(t.trees, id)
		j := t.load(id)
		if j == nil { // it has left the history
			continue
		}
		j.Tree.Add(change, +1)
		if j.Listing() || j.Wait == job.ForMembers || j.Wait == job.ForDirectories {
			t.advanceTree(j)
		}
		t.save(j)
	}
}
