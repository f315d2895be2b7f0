package mover

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

const (
	// diskTimeout is how long the shared disk may take to report its free space. After that the disk
	// counts as hung: this DM takes no more jobs, and may give its running jobs back.
	diskTimeout = 10 * time.Second

	// A call to the shared disk that takes longer than slowCall counts as slow.
	slowCall = 2 * time.Second
)

// ProbeStep is the label that Config.Hook gets before each probe of the shared disk.
const ProbeStep = "disk.probe"

type diskHealth struct {
	ready   bool
	prompt  bool // ready, and no probe was slow within the last diskTimeout
	hung    bool // the current probe has had no answer for diskTimeout
	trouble string
}

// beat sends the heartbeats that renew this DM's leases. The last one says that it takes no more jobs.
func (m *Mover) beat(ctx context.Context) {
	for ctx.Err() == nil {
		sent, period := time.Now(), queue.BeatInterval
		if yields, err := m.cfg.Queue.Heartbeat(ctx, m.vitals()); err != nil {
			period /= 5 // retry soon: a new leader starts no job until it has heard from the DMs
		} else {
			m.acked.Store(&sent)
			m.yield(yields)
		}
		select {
		case <-ctx.Done():
		case <-m.news:
		case <-time.After(etc.UntilTick(period)):
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), queue.BeatInterval)
	defer cancel()
	v := m.vitals()
	v.Ready = false
	_, _ = m.cfg.Queue.Heartbeat(last, v) // otherwise the leader notices the silence
}

// yield stops the attempts in stuck that are still waiting for their FES node. The leader
// lists them because other jobs need their slots.
func (m *Mover) yield(stuck []job.Attempt) {
	for _, a := range m.running() {
		if p, _ := a.meter.now(); p == onFES && slices.Contains(stuck, a.job.Attempt()) {
			a.stop(fmt.Errorf("%w: %w", fes.ErrUnreachable, job.Errorf(job.ErrUnavailable, "%s is silent, and other jobs need the slot", a.job.FES)))
		}
	}
}

func (m *Mover) vitals() queue.Vitals {
	disk := m.disk.Load()
	v := queue.Vitals{Ready: disk.ready, DiskPrompt: disk.prompt, Disk: disk.trouble, Moved: m.moved.Load()}
	if m.cfg.FES != nil {
		v.RoundTrips = m.cfg.FES.RoundTrips(sched.NearRoundTrip)
	}
	for _, a := range m.running() {
		p := queue.Progress{Attempt: a.job.Attempt(), Done: a.meter.done.Load(), Written: a.meter.written.Load()}
		if phase, spent := a.meter.now(); phase == onFES {
			p.Idle = spent
		}
		v.Attempts = append(v.Attempts, p)
	}
	v.FESRates = m.rates.at(time.Now())
	if since, err := m.cfg.Tape.Trouble(); err != nil {
		v.DMF, v.DMFSince = err.Error(), since
	}
	if err := m.cfg.Tape.HintsTrouble(); err != nil {
		v.Hints = err.Error()
	}
	if err := m.cfg.Tape.Unanswered(); err != nil {
		v.Unanswered = err.Error()
	}
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		v.Load = float64(system.Loads[0]) / (1 << unix.SI_LOAD_SHIFT) / float64(runtime.NumCPU())
	}
	return v
}

// watchAttempts stops attempts that have stalled, or that wait for a hung disk. If the leader stops answering
// heartbeats, it stops every attempt shortly before the lease ends and the job goes to another DM.
func (m *Mover) watchAttempts(ctx context.Context) {
	const period = queue.BeatInterval / 2
	givenBack := map[job.ID]bool{}
	for etc.Sleep(ctx, etc.UntilTick(period)) {
		m.giveBackHung(givenBack)
		lease := m.cfg.Queue.Settings().Lease
		for _, a := range m.running() {
			if min(time.Since(*m.acked.Load()), time.Since(a.began)) > lease-max(lease/10, period) {
				a.stop(job.Errorf(job.ErrUnavailable, "%s lost touch with the leader", a.job.Node))
			}
			switch phase, spent := a.meter.now(); {
			case phase == onClient && spent > m.cfg.StallTimeout:
				a.stop(job.Errorf(job.ErrFailed, "%s: the client has moved no data for %s", a.job.Path, etc.FormatDuration(spent)))
			case phase == onDisk && spent > m.cfg.StallTimeout, phase == syncing && spent > m.cfg.SyncTimeout:
				a.stop(job.Errorf(job.ErrFailed, "%s: the shared disk has not answered %s for %s", a.job.Path, a.job.Node, etc.FormatDuration(spent)))
			}
		}
	}
}

// watchDisk samples the free space, and finds out when the disk is gone or hangs.
func (m *Mover) watchDisk(ctx context.Context) {
	var lastSlow time.Time // when the last slow probe ended
	for ctx.Err() == nil {
		changed, began := m.cfg.Queue.Changed(), time.Now()
		done := make(chan diskHealth, 1)
		go func() { done <- m.probeDisk() }() // a hung disk must not hang the shutdown
		var health diskHealth
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return
			case health = <-done:
				waiting = false
				if time.Since(began) > slowCall {
					lastSlow = time.Now()
				}
				health.prompt = health.ready && time.Since(lastSlow) > diskTimeout
			case <-time.After(slowCall):
				health = *m.disk.Load()
				health.prompt = false
				if time.Since(began) >= diskTimeout {
					health = diskHealth{hung: true, trouble: m.cfg.Disk.Root() + " does not answer"}
				}
			}
			m.setDiskHealth(health)
		}
		if health != (diskHealth{}) {
			changed = nil // wake on ledger changes only while a new cluster has yet to mark its disk
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(etc.UntilTick(queue.BeatInterval)):
		}
	}
}

func (m *Mover) probeDisk() diskHealth {
	var marked bool
	if err := m.cfg.Queue.Read(func(v *ledger.View) { marked = v.Site().Marked }); err != nil {
		return diskHealth{}
	}
	err := m.cfg.Queue.Measure(func() (d queue.Disk, err error) {
		if err := m.step(ProbeStep); err != nil {
			return d, err
		}
		if !marked {
			d.Free, d.Total, err = m.cfg.Disk.Probe()
		} else if err = m.cfg.Disk.Check(); err == nil {
			d.Free, d.Total, err = m.cfg.Disk.Space()
		}
		d.KeepFree = m.cfg.KeepFree.Of(d.Total)
		return d, err
	})
	if err != nil {
		return diskHealth{trouble: err.Error()}
	}
	return diskHealth{ready: marked}
}

func (m *Mover) setDiskHealth(now diskHealth) {
	was := *m.disk.Swap(&now)
	switch {
	case now == was:
		return
	case now.trouble != "":
		m.cfg.Log.Error("this DM takes no jobs", "cause", now.trouble)
	case was.trouble != "":
		m.cfg.Log.Info("the shared disk is back")
	}
	select {
	case m.news <- struct{}{}:
	default:
	}
}

func (m *Mover) diskReady() bool { return m.disk.Load().ready }
