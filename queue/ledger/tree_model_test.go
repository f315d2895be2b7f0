package ledger

import (
	"pgregory.net/rapid"

	"gridms/queue/job"
)

// The model's trees all have the top directory "/", so that their members meet the other jobs.

func (m *model) submitTree(t *rapid.T) {
	r := m.anyRequest(t)
	r.Recursive, r.Path, r.WantSize = true, "/", nil
	if r.Kind.Remote() {
		r.FESPath = "/pool"
	}
	poll := rarely(t)
	ticket := m.ticket(Submit{Poll: poll}, r)
	j := m.job(ticket.ID)
	if !poll && j.Kind != job.Remove && ticket.Joined && (j.Listing() || j.Tree != job.Tree{}) {
		t.Fatalf("a request joined a tree job whose listing had begun: %+v", j)
	}
}

func (m *model) reportOnTree(t *rapid.T) {
	was := m.job(m.anyJob(t, func(j job.Job) bool { return j.InPass(j.Tree.Pass) }))
	c := &TreeReport{Tree: was.ID, Pass: was.Tree.Pass - pick(t, 0, 0, 0, 0, 1), NoRoom: rarely(t), End: pick(t, true, false), Retry: patient}
	if c.End {
		c.Err = m.anyError(t)
	}
	for range pick(t, 0, 1, 3) {
		e := TreeEntry{Kind: pick(t, FileEntry, FileEntry, FileEntry, FileEntry, DirectoryEntry, ProblemEntry), Path: anyPath(t)[1:]}
		e.Size, e.ModTime[0] = 10, pick[int64](t, 1, 1, 2)
		e.Vacant, e.LooksCopied = was.Kind == job.Store && rarely(t), was.Kind == job.Restore && rarely(t)
		if e.Kind == ProblemEntry {
			e.Err = errorf(job.ErrUsage, "a link")
		}
		c.Entries = append(c.Entries, e)
	}
	m.do(c, nil)
	now := m.job(was.ID)
	if !was.InPass(c.Pass) && (now.Tree != was.Tree || now.State != was.State) {
		t.Fatalf("a stale report changed %+v to %+v", was, now)
	}
	if m.do(c, nil); m.job(was.ID).Tree != now.Tree {
		t.Fatalf("a repeated report changed %+v to %+v", now.Tree, m.job(was.ID).Tree)
	}
}

// runMember takes a member one step towards success, so that trees often get to their end.
func (m *model) runMember(t *rapid.T) {
	j := m.job(m.anyJob(t, func(j job.Job) bool { return j.Parent != 0 && !j.Settled() }))
	switch {
	case j.Active:
		m.granted[j.ID] = m.publish(j.Attempt()) || m.granted[j.ID]
		m.do(&Report{Attempt: j.Attempt(), Result: &job.Result{Size: 10}}, nil)
	case j.Wait == job.ForProbe:
		m.probe(j.ID, 10, false)
	case j.Wait == job.ForSlot:
		p := m.plan(j.ID)
		p.Slots, p.Ceiling = modelSlots, m.site().Promised+10
		m.ceiling = p.Ceiling
		m.do(p, nil)
	}
}

// checkTrees works out each tree job's progress from its entries and its members.
func (m *model) checkTrees(t *rapid.T, jobs []job.Job) {
	for _, tree := range jobs {
		if !tree.Recursive {
			continue
		}
		want := job.Tree{Listed: tree.Tree.Listed, Pass: tree.Tree.Pass}
		members := 0
		for _, e := range read(m.bench, func(v *View) []TreeEntry { return v.entriesAfter(tree.ID, TreeEntry{}, -1) }) {
			want.Add(m.countEntry(t, tree, e), +1)
			if e.Job != 0 {
				members++
			}
		}
		for _, j := range jobs {
			if j.Parent == tree.ID {
				members--
			}
		}
		whole := want.Listed && want.Pending() == 0
		switch {
		case tree.Tree != want || members != 0:
			t.Fatalf("the entries add up to %+v and are off by %d members, but %+v", want, members, tree)
		case tree.State == job.Done && (!whole || want.Failed+want.Problems > 0):
			t.Fatalf("an incomplete tree is done: %+v", tree)
		case tree.Wait == job.ForDirectories && !whole, tree.Wait == job.ForMembers && whole:
			t.Fatalf("a tree waits for the wrong thing: %+v", tree)
		}
	}
}

func (m *model) countEntry(t *rapid.T, tree job.Job, e TreeEntry) job.Tree {
	switch e.Kind {
	case ProblemEntry:
		return job.Tree{Problems: 1}
	case DirectoryEntry:
		return job.Tree{Directories: 1}
	case FileEntry:
	}
	count, j := job.Tree{Files: 1, Bytes: e.Size}, m.job(e.Job)
	switch {
	case j.State == job.Failed || j.State == job.Cancelled:
		count.Failed, count.FailedBytes = 1, e.Size
	case j.State == job.Done && j.Wait != job.ForDeletion:
		count.Done, count.DoneBytes = 1, e.Size
		if j.DeleteSource && j.Note != "" {
			count.SourcesKept = 1
		}
	}
	if j.Parent != tree.ID || j.Path != "/"+e.Path || (e.Err != nil) != (count.Failed == 1) {
		t.Fatalf("the entry %+v of job %d has the member %+v", e, tree.ID, j)
	}
	return count
}
