package queue

import (
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

func TestAShortageCountsOnlyByAReadingAfterTheElectionAndTheLastRelease(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	for name, c := range map[string]struct {
		measured, released time.Time
		want               int64
	}{
		"no reading":             {},
		"before the election":    {measured: at(9)},
		"after the election":     {measured: at(11), want: 400},
		"before the last relief": {measured: at(11), released: at(12)},
		"after the last relief":  {measured: at(13), released: at(12), want: 400},
	} {
		var q Queue
		q.term.Store(&term{began: at(10), short: 400, measured: c.measured})
		if got := q.Short(c.released); got != c.want {
			t.Errorf("%s: short of %d, want %d", name, got, c.want)
		}
	}
}

func TestWhatASilentDMMayHaveWrittenIsNoShortage(t *testing.T) {
	upload := job.Job{ID: 1, State: job.Running, Active: true, Size: new(int64(600)), Request: job.Request{Kind: job.Store}}
	active := []job.Job{upload}
	silent, heard := &sample{}, &sample{progress: map[job.Attempt]Progress{upload.Attempt(): {}}}
	got := [...]int64{silent.surely(400, active), silent.surely(700, active), heard.surely(400, active)}
	if want := [...]int64{0, 100, 400}; got != want {
		t.Errorf("short of %v, want %v", got, want)
	}
}

func TestUploadsGoByTheirOwnDMsReadingWhileTheLeaderHasNone(t *testing.T) {
	var q Queue
	q.sample.Store(&sample{Disk: Disk{Free: 300, Total: 1000, KeepFree: 50}, landed: 5000})
	for leaders, want := range map[space]int64{{}: 5250, {Disk{Total: 1000}, 5100}: 5100} {
		q.overview.Store(&overview{Space: leaders})
		if got := q.ceiling(); got != want {
			t.Errorf("with the leader's %+v the ceiling is %d, want %d", leaders, got, want)
		}
	}
}

func TestWithNoJobWaitingOnlyTheReadingShowsAShortage(t *testing.T) {
	roomy, full := &sample{Disk: Disk{Free: 300, KeepFree: 100}}, &sample{Disk: Disk{Free: 70, KeepFree: 100}}
	idle, waiting := sched.Plan{Short: 200}, sched.Plan{Short: 200, Memory: sched.Memory{Job: 7}}
	got := [...]int64{roomy.surely(roomy.shortage(idle), nil), full.shortage(idle), roomy.shortage(waiting)}
	if want := [...]int64{0, 30, 200}; got != want {
		t.Errorf("the shortages are %v, want %v", got, want)
	}
}
