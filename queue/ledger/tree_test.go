package ledger

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

func storeTree() job.Request {
	return job.Request{Kind: job.Store, User: "u", Path: "/t", FES: "pool", FESPath: "/pool/t", Recursive: true, Preserve: true}
}

func fileEntry(name string) TreeEntry {
	return TreeEntry{Kind: FileEntry, Path: name, Size: 10, Vacant: true}
}

func fileEntries(n int) (all []TreeEntry) {
	for i := range n {
		all = append(all, fileEntry(fmt.Sprintf("f%04d", i)))
	}
	return all
}

// reportTree sends c for the tree job's current pass.
func (b *bench) reportTree(tree job.ID, c TreeReport) (goOn bool) {
	c.Tree, c.Pass, c.Retry = tree, b.job(tree).Tree.Pass, patient
	b.do(&c, &goOn)
	return goOn
}

// endPass ends a listing that has found entries, or a pass over the directories.
func (b *bench) endPass(tree job.ID, entries ...TreeEntry) {
	b.reportTree(tree, TreeReport{Entries: entries, End: true})
}

func (b *bench) countJobs(state job.State) int {
	return len(read(b, func(v *View) []job.ID { return v.Find(job.Filter{States: []job.State{state}}) }))
}

func (b *bench) forgetHistory() {
	b.now = b.now.Add(time.Minute)
	b.tick(Timers{History: time.Second, Fairshare: time.Hour})
}

func TestATreeIsDoneOnlyAfterItsListingItsMembersAndItsDirectories(t *testing.T) {
	b := newBench(t)
	tree := b.submit(storeTree())
	follower := remove("/other")
	follower.After = []job.ID{tree}
	after := b.submit(follower)

	b.reportTree(tree, TreeReport{Entries: []TreeEntry{fileEntry("a")}})
	b.expect(after+1, "queued/slot") // it needs no probe
	b.complete(after + 1)
	b.expect(tree, "queued/listing")

	b.endPass(tree, fileEntry("b"))
	b.expect(tree, "queued/members")
	b.complete(after + 2)
	b.expect(tree, "queued/directories")
	b.expect(after, "queued/jobs")

	b.endPass(tree)
	b.expect(tree, "done")
	b.expect(after, "queued/slot")
	usage := read(b, func(v *View) []Usage { return v.Usage(time.Time{}, b.now.Add(time.Hour)) })
	testutil.Equal(t, "the files in the usage", usage[0].Files, 2)
}

func TestASecondListingAddsOnlyWhatIsNewEvenAfterMembersLeftTheHistory(t *testing.T) {
	b := newBench(t)
	tree := b.submit(storeTree())
	dir := TreeEntry{Kind: DirectoryEntry, Mode: 0o750, ModTime: UnixTime{1 << 40, 5}}
	b.reportTree(tree, TreeReport{Entries: []TreeEntry{dir, fileEntry("a")}})
	b.complete(tree + 1)
	b.forgetHistory()

	touched := TreeEntry{Kind: DirectoryEntry, Mode: 0o750, ModTime: UnixTime{7}} // as --delete-source leaves it
	b.endPass(tree, touched, fileEntry("a"), fileEntry("b"))
	testutil.Equal(t, "the progress", b.job(tree).Tree, job.Tree{Files: 2, Bytes: 20, Done: 1, DoneBytes: 10, Directories: 1, Listed: true, Pass: 1})
	testutil.Equal(t, "the directory", read(b, func(v *View) []TreeEntry { return v.TreeDirectories(tree, TreeEntry{}, 9) })[0], dir)
}

func TestDirectoriesComeAfterThoseBelowThem(t *testing.T) {
	b := newBench(t)
	tree := b.submit(storeTree())
	for _, name := range []string{"", "a", "a/b", "a-", "-", "\xff"} {
		b.reportTree(tree, TreeReport{Entries: []TreeEntry{{Kind: DirectoryEntry, Path: name}}})
	}
	var order []string
	for last := (TreeEntry{}); len(order) < 9; order = append(order, last.Path) {
		if last = first(read(b, func(v *View) []TreeEntry { return v.TreeDirectories(tree, last, 1) })); last.Kind == 0 {
			break
		}
	}
	testutil.Equal(t, "the order", strings.Join(order, " "), "\xff a/b a- a - ")
}

func TestASecondListingGivesAChangedFileANewJob(t *testing.T) {
	for name, change := range map[string]func(*TreeEntry){
		"size":  func(e *TreeEntry) { e.Size++ },
		"mtime": func(e *TreeEntry) { e.ModTime[1]++ },
		"mode":  func(e *TreeEntry) { e.Mode = 0o600 },
	} {
		b := newBench(t)
		tree, e := b.submit(storeTree()), fileEntry("a")
		b.reportTree(tree, TreeReport{Entries: []TreeEntry{e}})
		b.complete(tree + 1)
		change(&e)
		b.endPass(tree, e)
		testutil.Equal(t, "the files that are pending after a change of "+name, b.job(tree).Tree.Pending(), 1)
	}
}

// finishTree takes a tree job that waits for its listing to its success.
func (b *bench) finishTree(tree job.ID) {
	b.endPass(tree)
	b.endPass(tree)
	b.expect(tree, "done")
}

func TestARepeatOfATreeThatHasBegunFollowsIt(t *testing.T) {
	restoreTree := storeTree()
	restoreTree.Kind = job.Restore
	for _, r := range []job.Request{
		storeTree(), restoreTree,
		{Kind: job.Stage, User: "u", Path: "/t", Recursive: true},
		{Kind: job.Verify, User: "u", Path: "/t", Recursive: true},
	} {
		b := newBench(t)
		tree := b.ticket(Submit{Token: "first"}, r).ID
		testutil.Equal(t, "the job for the same token", b.ticket(Submit{Token: "first"}, r).ID, tree)
		repeat := b.ticket(Submit{JoinOnly: true}, r).ID // as in a full queue
		testutil.Equal(t, "the repeat's job", repeat, tree+1)
		testutil.Equal(t, "the repeat's name", b.job(repeat).Name, b.job(tree).Name)
		b.expect(repeat, "queued/turn")
		testutil.Equal(t, "the job of a second repeat", b.submit(r), repeat)
		b.finishTree(tree)
		b.expect(repeat, "queued/listing")
	}
}

func TestARepeatJoinsARecursiveRemoveOrUndelete(t *testing.T) {
	for _, kind := range []job.Kind{job.Remove, job.Undelete} {
		b := newBench(t)
		r := job.Request{Kind: kind, User: "u", Path: "/t", Recursive: true}
		tree := b.submit(r)
		b.endPass(tree, fileEntry("a"))
		testutil.Equal(t, "the repeat's job", b.submit(r), tree)
	}
}

func TestPollsFollowTheTreeThatTheFirstOfThemMade(t *testing.T) {
	b := newBench(t)
	poll := func() Ticket { return b.ticket(Submit{Poll: true}, storeTree()) }
	earlier := b.submit(storeTree())
	polled := poll().ID
	testutil.Equal(t, "the job of the first poll", polled, earlier+1)
	b.finishTree(earlier)
	testutil.Equal(t, "the second poll", poll(), Ticket{ID: polled, State: job.Queued, Joined: true})
	b.finishTree(polled)

	b.finishTree(b.submit(storeTree()))
	named := storeTree()
	named.Name = "another run"
	testutil.Equal(t, "a poll under another name joins", b.ticket(Submit{Poll: true}, named).Joined, false)
	b.now = b.now.Add(24 * time.Hour)
	testutil.Equal(t, "a poll on the next day", poll(), Ticket{ID: polled, State: job.Done, Joined: true})
	b.do(&Collect{IDs: []job.ID{polled}}, nil)
	testutil.Equal(t, "the poll after the success joins", poll().Joined, false)
}

func TestATreesSuccessWaitsForAPollOnlyAsLongAsItsLease(t *testing.T) {
	b := newBench(t)
	r := storeTree()
	r.Lease = time.Hour
	poll := func() job.ID { return b.ticket(Submit{Poll: true}, r).ID }
	tree := poll()
	b.finishTree(tree)
	b.now = b.now.Add(59 * time.Minute)
	testutil.Equal(t, "the job of a poll within the lease", poll(), tree)
	b.now = b.now.Add(2 * time.Minute)
	testutil.Equal(t, "the job of a later poll", poll(), tree+1)
}

func TestAMemberIsSharedWithNoOtherRequest(t *testing.T) {
	b := newBench(t)
	request := storeTree()
	single := request.Member("a")
	earlier, tree := b.submit(single), b.submit(request)
	b.endPass(tree, fileEntry("a"))
	b.expect(tree+1, "queued/turn")
	later := b.submit(single)

	b.act(job.Cancel, tree)
	b.expect(tree+1, "cancelled")
	b.expect(earlier, "queued/survey")
	b.expect(later, "queued/turn")
}

func TestActionsOnALargeTreeReachEveryMember(t *testing.T) {
	const files = Chunk + 2
	b := newBench(t)
	tree := b.submit(storeTree())
	b.endPass(tree, fileEntries(files)...)
	last := tree + files

	b.act(job.Hold, tree)
	b.start(last)
	b.expect(last, "queued/slot") // the hold has not reached it, but it must not start
	b.do(&Act{Action: job.Boost, IDs: []job.ID{tree}, Boost: 7}, nil)
	b.pass(0)
	testutil.Equal(t, "the held jobs", b.countJobs(job.Held), files+1)
	testutil.Equal(t, "the last member's boost", b.job(last).Boost, 7)

	b.act(job.Resume, tree)
	b.pass(0)
	b.probe(last, 10, false)
	b.start(last)
	b.act(job.Cancel, tree)
	b.expect(last, "running")
	testutil.Equal(t, "a member of a cancelled tree may publish", b.publish(b.attempt(last)), false)
	b.do(&Report{Attempt: b.attempt(last), Err: errorf(job.ErrCancelled, "refused")}, nil)

	b.act(job.Retry, tree)
	b.expect(tree, "queued/members")
	b.pass(0)
	b.expect(tree, "queued/listing")
	testutil.Equal(t, "the queued jobs", b.countJobs(job.Queued), files+1)
	testutil.Equal(t, "the failed files", b.job(tree).Tree.Failed, 0)

	b.act(job.Cancel, tree)
	b.pass(0)
	b.forgetHistory()
	testutil.Equal(t, "the entries left", read(b, func(v *View) int { return one[int](v, "SELECT count(*) FROM tree_entry") }), 0)
}

func TestATreesLeaseCancelsItsMembers(t *testing.T) {
	b := newBench(t)
	r := storeTree()
	r.Lease = time.Minute
	tree := b.submit(r)
	b.endPass(tree, fileEntry("a"))
	b.pass(50 * time.Second)
	b.do(&Renew{IDs: []job.ID{tree}}, nil)
	b.pass(50 * time.Second)
	b.expect(tree+1, "queued/slot")
	b.pass(time.Minute)
	b.expect(tree, "cancelled")
	b.expect(tree+1, "cancelled")
}

func TestATreeNamesItsFailuresAndARetryMendsThem(t *testing.T) {
	b := newBench(t)
	tree := b.submit(storeTree())
	link := TreeEntry{Kind: ProblemEntry, Path: "link", Err: errorf(job.ErrUsage, "/pool/t/link is a link")}
	b.reportTree(tree, TreeReport{Entries: []TreeEntry{fileEntry("old"), link}})
	b.fail(tree+1, job.ErrConflict)
	b.forgetHistory()
	b.endPass(tree, fileEntry("recent"))
	b.fail(tree+2, job.ErrConflict)
	b.endPass(tree)
	testutil.Equal(t, "the error", *b.job(tree).Error, job.Error{
		Code:    job.ErrFailed,
		Message: "/t is incomplete (0 of 2 listed files are done): /pool/t/link is a link; /t/old: no luck; /t/recent: no luck",
	})

	b.act(job.Retry, tree)
	b.endPass(tree, fileEntry("old"), fileEntry("recent"))
	b.probe(tree+2, 10, false)
	b.complete(tree + 2)
	b.complete(tree + 3)
	b.endPass(tree)
	b.expect(tree, "done")
	testutil.Equal(t, "the files", b.job(tree).Tree.Files, 2)
}

func TestAListingThatKeepsFailingFailsTheTreeAfterItsMembers(t *testing.T) {
	b := newBench(t)
	tree := b.submit(storeTree())
	b.reportTree(tree, TreeReport{Entries: []TreeEntry{fileEntry("a")}})
	codes := append(slices.Repeat([]job.Code{job.ErrUnavailable}, 5), slices.Repeat([]job.Code{job.ErrFailed}, patient.Limit+1)...)
	for _, code := range codes {
		b.expect(tree, "queued/listing")
		b.reportTree(tree, TreeReport{End: true, Err: errorf(code, "the pool is down")})
		b.pass(maxBackoff)
	}
	b.expect(tree, "queued/members")
	b.complete(tree + 1)
	b.endPass(tree)
	b.expect(tree, "failed")
}

func TestAMemberCountsOnlyOnceItsSourceIsDealtWith(t *testing.T) {
	b := newBench(t)
	r := storeTree()
	r.DeleteSource = true
	tree := b.submit(r)
	b.endPass(tree, fileEntry("a"))
	b.complete(tree + 1)
	b.expect(tree, "queued/members")
	b.do(&Tidied{Verdict: Verdict{tree + 1, errorf(job.ErrMismatch, "the source has changed")}, Chore: job.ForDeletion, Fails: true}, nil)
	b.endPass(tree)
	b.expect(tree, "failed")
	testutil.Equal(t, "the code", b.job(tree).Error.Code, job.ErrMismatch)
}

func TestARecoveryHoldsARecursiveRemovalAndItsMembers(t *testing.T) {
	b := newBench(t)
	tree := b.submit(job.Request{Kind: job.Remove, User: "u", Path: "/t", Recursive: true})
	b.reportTree(tree, TreeReport{Entries: []TreeEntry{fileEntry("a")}})
	b.do(&Recovered{}, nil)
	testutil.Equal(t, "the listing may go on", b.reportTree(tree, TreeReport{Entries: []TreeEntry{fileEntry("newer")}}), false)
	testutil.Equal(t, "the held jobs", b.countJobs(job.Held), 2)
	testutil.Equal(t, "the queued jobs", b.countJobs(job.Queued), 0)
}

func TestMembersAreAccountedToTheInnermostGroup(t *testing.T) {
	r := storeTree()
	r.Group, r.Subgroups = "top", []job.Subgroup{{Path: "/t/a/b", Group: "inner"}, {Path: "/t/a", Group: "outer"}}
	for rel, want := range map[string]string{"f": "top", "ab/f": "top", "a/f": "outer", "a/b/f": "inner"} {
		testutil.Equal(t, "the group of "+rel, r.Member(rel).Group, want)
	}
}
