package tape_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

func TestAStoreSaysWhyItsFileGetsNoStateUntilItGetsOne(t *testing.T) {
	s := newSite(t)
	s.hsm.Stall(true)
	path := s.create("a", hsm.DiskOnly)
	s.hsm.Garble("bad line", path)
	s.store(s.create("b", hsm.DiskOnly), true)
	id := s.store(path, true)
	var j job.Job
	blamed := func() bool {
		s.queue.Read(func(v *ledger.View) { j, _ = v.Job(id) })
		return strings.Contains(s.queue.Explainer(t.Context())(j), "bad line")
	}
	s.until("the reason has the HSM's answer", blamed)
	if last := j.History[len(j.History)-1].What; !strings.Contains(last, "bad line") || s.tape.Unanswered() == nil {
		t.Errorf("the history ends with %q, and the operator sees %v", last, s.tape.Unanswered())
	}
	s.hsm.Garble("", path)
	s.until("the reason is the usual one", func() bool { return !blamed() })
	if err := s.tape.Unanswered(); err != nil {
		t.Error(err)
	}
}

func TestARecallWhoseFileGetsNoStateTimesOut(t *testing.T) {
	s := newSite(t, func(_ *hsmtest.Fake, c *hsm.Config) { c.RecallTimeout = etc.Duration(time.Second) })
	s.hsm.Stall(true)
	// The health probe shows that the HSM serves other files.
	s.hsm.Set(hsm.DiskOnly, s.disk.Marker())
	var probing sync.WaitGroup
	t.Cleanup(probing.Wait)
	probing.Go(func() { s.tape.WatchHealth(t.Context(), func() bool { return true }) })
	path := s.offline("a", "L1", 1)
	id := s.await(s.submit(job.Request{Kind: job.Stage, Path: path}), job.Recalling).ID
	s.hsm.Garble("bad line", path)
	if got := s.await(id, job.Failed).Error.Message; !strings.Contains(got, "within 1s, and does not tell its state: bad line") {
		t.Errorf("the error is %q", got)
	}
	s.awaitNoRow(path)
}
