package archive

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gridms/dmf/hsm"
)

func TestPollsThatDoNotOverlapStillShareFreshAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p poll
		var calls atomic.Int64
		put := func(_ context.Context, paths []string) map[string]hsm.Attributes {
			answer, call := map[string]hsm.Attributes{}, calls.Add(1)
			for _, path := range paths {
				answer[path] = hsm.Attributes{"call": fmt.Sprintf("%03d", call)}
			}
			return answer
		}
		var nodes sync.WaitGroup
		for i := range 48 {
			nodes.Go(func() {
				path, before := fmt.Sprint("/", i), fmt.Sprintf("%03d", calls.Load())
				if call := p.ask(t.Context(), []string{path}, put)[path]["call"]; call <= before {
					t.Errorf("%s came after call %s, and was answered by call %q", path, before, call)
				}
			})
			time.Sleep(101 * time.Millisecond)
		}
		// Four while the gap widens, and then one a second.
		if nodes.Wait(); calls.Load() > 4+5 {
			t.Errorf("48 polls in five seconds took %d calls", calls.Load())
		}
	})
}

func TestAQuestionThatPanicsHasNoAnswer(t *testing.T) {
	put := func(context.Context, []string) map[string]hsm.Attributes { panic("on purpose") }
	if answer := new(poll).ask(t.Context(), []string{"/a"}, put); answer != nil {
		t.Errorf("got %v", answer)
	}
}
