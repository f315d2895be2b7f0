package disk

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
	"gridms/test/testutil"
)

const target = "dir/a"

// An outcome is the content of the target and of the trash.
type outcome struct {
	content string
	trashed []string
}

// A deed is one of the four ways to change a name. Its permit is the step "permit".
type deed struct {
	name          string
	prepare       func(*site)
	do            func(d *Disk, path string, a job.Attempt, permit func() error) error
	before, after outcome
}

func storing(replace bool) func(*Disk, string, job.Attempt, func() error) error {
	return func(d *Disk, path string, a job.Attempt, permit func() error) error {
		return upload(d, path, "new", a, Commit{Replace: replace, Permit: func(Info, bool) error { return permit() }})
	}
}

func deeds() []deed {
	old := func(s *site) { s.store(target, "old") }
	remove := func(d *Disk, path string, a job.Attempt, permit func() error) error {
		return d.Remove(path, a, bob, permit)
	}
	undelete := func(d *Disk, path string, a job.Attempt, permit func() error) error {
		return d.Undelete(path, "", a, func(int64) error { return ask(permit) })
	}
	inPlace, inTrash := outcome{"old", nil}, outcome{"", []string{"old"}}
	return []deed{
		{"store", func(*site) {}, storing(false), outcome{}, outcome{"new", nil}},
		{"replace", old, storing(true), inPlace, outcome{"new", []string{"old"}}},
		{"remove", old, remove, inPlace, inTrash},
		{"undelete", func(s *site) { old(s); s.remove(target) }, undelete, inTrash, inPlace},
	}
}

func (d deed) run(s *site, a job.Attempt, hook func(string) error) error {
	dm := s.dm(hook)
	return d.do(dm, s.path(target), a, func() error { return dm.hook("permit") })
}

func (s *site) want(o outcome) {
	s.t.Helper()
	s.wantContent(target, o.content)
	s.wantTidy(o.trashed...)
}

// fence fences a, twice, and reports whether it had done the deed.
func (d deed) fence(s *site, a job.Attempt) (done bool) {
	s.t.Helper()
	for range 2 {
		removed, err := s.Fence(s.path(target), a)
		testutil.Must(s.t, err)
		done = s.content(target) == d.after.content
		if removed != (done && d.name == "remove") {
			s.t.Fatalf("Fence says removed=%v, and the name holds %q", removed, s.content(target))
		}
	}
	if !done {
		s.want(d.before)
	}
	return done
}

// finish does what the next attempt would.
func (d deed) finish(s *site, a job.Attempt) {
	s.t.Helper()
	if !d.fence(s, a) || d.name == "undelete" && len(s.entries()) > 0 {
		testutil.Must(s.t, d.run(s, job.Attempt{Job: a.Job, N: a.N + 1}, nil))
	}
	s.want(d.after)
}

// atEveryStep runs test for each step of each deed, on a prepared site. It says
// whether the step comes after the permit.
func atEveryStep(t *testing.T, test func(s *site, d deed, step string, permitted bool)) {
	onBothKinds(t, func(t *testing.T, newSite func(*testing.T) *site) {
		for _, d := range deeds() {
			s := newSite(t)
			d.prepare(s)
			var steps []string
			testutil.Must(t, d.run(s, s.attempt(), func(step string) error { steps = append(steps, step); return nil }))
			s.want(d.after)
			for i, step := range steps {
				t.Run(d.name+"/"+step, func(t *testing.T) {
					s := newSite(t)
					d.prepare(s)
					test(s, d, step, i >= slices.Index(steps, "permit"))
				})
			}
		}
	})
}

func TestStepsKeepTheirOrder(t *testing.T) {
	sealed := []string{"upload.create", "upload.write", "upload.record", "upload.fsync"}
	want := map[string][]string{
		"store":    slices.Concat(sealed, []string{"permit", "upload.rename", "upload.syncdirs"}),
		"replace":  slices.Concat(sealed, []string{"upload.entry", "permit", "upload.trash", "upload.rename", "upload.unlink", "upload.syncdirs"}),
		"remove":   {"remove.entry", "permit", "remove.rename", "remove.syncdirs"},
		"undelete": {"undelete.link", "permit", "undelete.rename", "undelete.syncdirs", "undelete.drop"},
	}
	for _, d := range deeds() {
		s := newSite(t)
		d.prepare(s)
		var steps []string
		testutil.Must(t, d.run(s, s.attempt(), func(step string) error { steps = append(steps, step); return nil }))
		if !slices.Equal(steps, want[d.name]) {
			t.Errorf("%s took the steps %q", d.name, steps)
		}
	}
}

func TestAFailureAtAnyStepIsReportedAndMended(t *testing.T) {
	atEveryStep(t, func(s *site, d deed, step string, _ bool) {
		a := s.attempt()
		err := d.run(s, a, at(step, func() error { return unix.EDQUOT }))
		wantCode(s.t, d.name, err, job.ErrUnavailable)
		if s.content(target) != d.after.content {
			s.want(d.before) // it cleans up without a fence
		}
		d.finish(s, a)
	})
}

func TestACrashAtAnyStepIsMended(t *testing.T) {
	atEveryStep(t, func(s *site, d deed, step string, _ bool) {
		a := s.attempt()
		reached, wake := make(chan struct{}), make(chan struct{})
		var dm sync.WaitGroup
		dm.Go(func() {
			d.run(s, a, at(step, func() error {
				close(reached)
				<-wake // not even its deferred calls run until the test is over
				runtime.Goexit()
				return nil
			}))
		})
		defer dm.Wait()
		defer close(wake)
		<-reached
		d.finish(s, a)
	})
}

func TestAnAttemptFencedWhilePausedChangesNothing(t *testing.T) {
	testutil.Slow(t)
	atEveryStep(t, func(s *site, d deed, step string, permitted bool) {
		a := s.attempt()
		var fenced, done bool
		err := d.run(s, a, func(now string) error {
			if now == step {
				fenced, done = true, d.fence(s, a)
			} else if now == "permit" && fenced && !permitted {
				return job.Errorf(job.ErrCancelled, "the queue refuses an old attempt")
			}
			return nil
		})
		if done {
			testutil.Must(s.t, err)
			s.want(d.after)
			return
		}
		if err == nil || permitted && !errors.Is(err, errFenced) {
			s.t.Errorf("the fenced attempt gave %v", err)
		}
		s.want(d.before)
	})
}

func TestAnAttemptThatWakesLongAfterwardsSparesTheNextFile(t *testing.T) {
	testutil.Slow(t)
	atEveryStep(t, func(s *site, d deed, step string, permitted bool) {
		a := s.attempt()
		var later outcome
		d.run(s, a, func(now string) error {
			if now == step {
				d.finish(s, a)
				s.store(target, "later")
				later = outcome{"later", s.trashed()}
			} else if now == "permit" && !permitted {
				return job.Errorf(job.ErrCancelled, "the queue refuses an old attempt")
			}
			return nil
		})
		s.want(later)
	})
}

// The hooks cannot pause between a check and its rename, but a SIGSTOP can.
func TestAFenceAtTheLastInstantHolds(t *testing.T) {
	for _, d := range deeds() {
		if d.name == "remove" {
			continue // it checks nothing that a fence touches
		}
		for _, withFlags := range []bool{true, false} {
			s := newSite(t)
			d.prepare(s)
			a := s.attempt()
			s.renameat2 = func(fromDir int, from string, toDir int, to string, flags uint) error {
				if d.fence(s, a); !withFlags {
					return unix.EINVAL
				}
				return unix.Renameat2(fromDir, from, toDir, to, flags)
			}
			if err := d.run(s, a, nil); !errors.Is(err, errFenced) {
				t.Errorf("%s gave %v", d.name, err)
			}
			s.want(d.before)
		}
	}
}

func TestFenceTouchesOnlyItsOwnAttempt(t *testing.T) {
	for _, d := range deeds() {
		s := newSite(t)
		d.prepare(s)
		testutil.Must(t, d.run(s, job.Attempt{Job: 77, N: 11}, at("permit", func() error {
			_, err1 := s.Fence(s.path(target), job.Attempt{Job: 77, N: 1})
			_, err2 := s.Fence(s.path(target), job.Attempt{Job: 7, N: 11})
			_, err3 := s.Fence(s.path("no/such/folder"), job.Attempt{Job: 77, N: 11})
			return errors.Join(err1, err2, err3)
		})))
		s.want(d.after)
	}
}
