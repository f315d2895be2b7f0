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
