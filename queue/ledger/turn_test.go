package ledger

import (
	"testing"

	"gridms/queue/job"
)

func TestRequestsThatAreAppliedTogetherSeeEachOther(t *testing.T) {
	b := newBench(t)
	first, second := restore("/a", "pool"), restore("/b", "pool")
	second.FESPath = first.FESPath
	list := &Submit{Token: "list", Requests: []job.Request{first, second, first}}
	b.apply(list, list, &Submit{Token: "other", Requests: []job.Request{remove("/a")}})

	b.expect(1, "queued/survey")
	b.expect(2, "queued/turn")
	b.expect(3, "queued/turn")
	if last := b.site().LastID; last != 3 {
		t.Fatalf("%d jobs were made, want 3", last)
	}
}

func TestAPathWithNoLineNoticesWhatComesInTheSameCommit(t *testing.T) {
	b := newBench(t)
	var ids []job.ID
	for _, path := range []string{"/a", "/b", "/c", "/d"} {
		ids = append(ids, b.submit(store(path, 1)))
	}
	b.apply(&Submit{Token: "behind", Requests: []job.Request{remove("/a")}}, &Evict{Paths: []string{"/b"}}, &Act{Action: job.Cancel, IDs: ids})
	b.expect(5, "queued/slot")
	if f := b.file("/b"); f.Phase != Resting {
		t.Errorf("the last job has left %+v", f)
	}
}

func TestTheOnlyJobOnAPathHoldsBackWhateverComesLater(t *testing.T) {
	b := newBench(t)
	parent, first := b.submit(store("/parent", 1)), b.submit(store("/a", 1))
	if b.do(&Evict{Paths: []string{"/a"}}, nil); len(b.claim("/a")) > 0 || read(b, func(v *View) bool { return v.Releasable("/parent", b.now) }) {
		t.Fatal("a file that a job wants may be released")
	}

	// This one is on the path before it is in its line.
	later := remove("/a")
	later.After = []job.ID{parent}
	second := b.submit(later)
	b.complete(parent)
	b.expect(second, "queued/turn")
	b.complete(first)
	b.expect(second, "queued/slot")

	b.submit(store("/b", 1))
	b.expect(b.submit(job.Request{Kind: job.Move, Path: "/c", To: "/b"}), "queued/turn")
}
