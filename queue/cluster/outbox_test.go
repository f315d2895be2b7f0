package cluster

import (
	"context"
	"errors"
	"testing"
)

func TestAProposalThatIsGivenUpDoesNotStayBehindAStuckRound(t *testing.T) {
	v := newView(t.Context(), "dm1", 1)
	v.outbox.busy = true
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := new(Cluster).enqueue(ctx, v, [][]byte{{1}}); !errors.Is(err, errUnanswered) || len(v.outbox.waiting) > 0 {
		t.Errorf("got %v, with %d proposals left", err, len(v.outbox.waiting))
	}
}
