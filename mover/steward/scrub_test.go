package steward

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/ledger"
	"gridms/test/testutil"
)

func TestTheScrubOrdersPathsAsTheWalkDoes(t *testing.T) {
	d := loneLeader(t).cfg.Disk
	names := []string{"a/b", "a/b-c/d", "a/c", "a b", "a-b/c", "a.b", "a0", "z", "é"}
	for _, name := range names {
		path := filepath.Join(d.Root(), name)
		testutil.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testutil.Must(t, os.WriteFile(path, nil, 0o644))
	}
	files := testutil.Value(d.Walk("").Next(t.Context(), 100)).Files
	testutil.Equal(t, "files walked", len(files), len(names))
	for i, a := range files {
		testutil.Equal(t, a.Path+" comes after the start", ledger.WalkedAfter(a.Path, ""), true)
		for k, b := range files {
			testutil.Equal(t, a.Path+" comes after "+b.Path, ledger.WalkedAfter(a.Path, b.Path), i > k)
		}
	}
}

func TestAPassCountsEachUnreadableNameOnceAndSkipsNoFileAfterAnElection(t *testing.T) {
	s := loneScrubber(t, queue.ScrubSettings{Every: time.Hour, Class: "scrub", Tape: true, MaxQueued: 10})
	s.cfg.Tape = tape.New(tape.Config{Queue: s.cfg.Queue, Disk: s.cfg.Disk, HSM: new(hsmtest.Fake).Client(hsm.DefaultConfig()), Log: s.cfg.Log})
	w := &walk{Steward: s}
	// show gives the scrub one batch. Its files have no record, so the pass skips them.
	show := func(files []string, unreadable ...string) ledger.Scrub {
		var b disk.Batch
		for _, path := range files {
			b.Files = append(b.Files, disk.WalkedFile{Path: path})
		}
		for _, path := range unreadable {
			b.Unreadable = append(b.Unreadable, disk.Unreadable{Path: path})
		}
		w.scrub(t.Context(), b)
		pass, _ := w.scrubPass()
		return pass
	}
	endWalker := func() { testutil.Value(w.lap.Next(t.Context(), 100)) }

	w.lap = &lap{Walker: s.cfg.Disk.Walk(""), coversDisk: true}
	testutil.Equal(t, "unreadable names in the first lap", show([]string{"/b"}, "/a", "/c").Unreadable, 1)

	w.lap = &lap{Walker: s.cfg.Disk.Walk("")} // a new leader resumes the lap beyond /d/x
	endWalker()
	if pass := show([]string{"/e"}); pass.After != "/b" || !pass.UnderWay() {
		t.Fatalf("after the resumed lap, the pass is %+v", pass)
	}

	w.lap = &lap{Walker: s.cfg.Disk.Walk(""), coversDisk: true, hsmWasDown: true}
	show([]string{"/b", "/d/x"}, "/a", "/c")
	show(nil, "/d") // the directory fails after its first file
	endWalker()
	if pass := show([]string{"/e"}, "/z"); pass.UnderWay() || pass.Skipped != 3 || pass.Unreadable != 4 || !pass.Incomplete() {
		t.Errorf("the pass is %+v, want it ended with 3 files and 4 unreadable names", pass)
	}
}
