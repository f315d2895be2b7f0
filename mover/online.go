package mover

import (
	"context"
	"time"

	"gridms/dmf/hsm"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// lookLife is how long DMF's word that a file is online is believed.
const lookLife = time.Second

// minLookPatience is the least time that DMF gets to answer.
const minLookPatience = 10 * time.Second

// looks holds DMF's answers for the jobs that are next in line, so that a stream
// of small restores does not cost a process each.
type looks struct {
	turn   chan struct{} // a lock that can be given up on
	online map[string]bool
	asked  time.Time

	// After DMF has failed to answer, jobs go back to the queue at once for a
	// while. Each would otherwise wait on a slot that a store could use.
	failure error
}

// needOnline gives errOffline if reading f would wait for a tape.
func (a *attempt) needOnline(ctx context.Context, f *disk.File) error {
	if a.cfg.DMF == nil || f.Size == 0 {
		return nil
	}
	defer a.meter.during(elsewhere)()
	l, path := &a.looks, a.job.Path
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.online[path] && time.Since(l.asked) < lookLife {
		delete(l.online, path)
		return nil
	}
	patience := max(3*a.cfg.Poll, minLookPatience)
	if l.failure != nil && time.Since(l.asked) < patience {
		return readable(path, nil, l.failure)
	}
	call, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l.asked, l.online, l.failure = time.Now(), map[string]bool{}, nil
	states, err := a.cfg.DMF.States(call, append(a.upcoming(), path))
	if err != nil && len(states) == 0 && ctx.Err() == nil && call.Err() != nil {
		l.asked, l.failure = time.Now(), err
	}
	for p, state := range states {
		l.online[p] = state.Online() && p != path
	}
	return readable(path, states, err)
}

// upcoming returns the paths that this DM may be about to read.
func (m *Mover) upcoming() (paths []string) {
	_ = m.cfg.Queue.Read(func(v *ledger.View) { // without them, each job asks for itself
		jobs := v.Active(m.cfg.Queue.Node())
		var lanes []ledger.Tally
		for _, l := range v.LiveLanes() {
			if l.Wait == job.ForSlot && (l.Kind.Reads() || l.Present) {
				lanes = append(lanes, l)
			}
		}
		for _, j := range append(jobs, v.Heads(lanes, queue.Chunk/2)...) {
			if j.Kind.Reads() || j.Present {
				paths = append(paths, j.Path)
			}
		}
	})
	return paths
}

// unlessReleased returns verdict, unless f has gone offline while it was read.
// What was read then says nothing about the file.
func (a *attempt) unlessReleased(ctx context.Context, f *disk.File, verdict error) error {
	if f.Size == 0 {
		return verdict
	}
	defer a.meter.during(elsewhere)()
	if err := a.onlineNow(ctx, a.job.Path); err != nil {
		return err
	}
	return verdict
}

func (m *Mover) onlineNow(ctx context.Context, path string) error {
	if m.cfg.DMF == nil {
		return nil
	}
	states, err := m.cfg.DMF.States(ctx, []string{path})
	return readable(path, states, err)
}

func readable(path string, states map[string]hsm.State, err error) error {
	offline, err := Offline(path, states, err)
	if offline {
		return errOffline
	}
	return err
}

// Offline reads the answer of hsm.Client.States for a file that exists. It gives
// an error if DMF does not say that the file is either on disk or on tape.
func Offline(path string, states map[string]hsm.State, err error) (bool, error) {
	switch state, ok := states[path]; {
	case state.Online() || state.OnTape():
		return !state.Online(), nil
	case ok:
		return false, job.Errorf(job.ErrFailed, "DMF gives %s the state %q, in which it cannot be read", path, state)
	case err != nil:
		return false, job.Errorf(job.ErrUnavailable, "DMF does not tell the state of %s: %v", path, err)
	default:
		return false, job.Errorf(job.ErrFailed, "DMF does not know %s", path)
	}
}
