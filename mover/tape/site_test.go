package tape_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/etc"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/steward"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

const fileSize = 1 << 20

// A site is a leader with a real queue, disk and steward, and a fake HSM. No attempts
// run: the tests report them.
type site struct {
	*testing.T
	hsm     hsmtest.Fake
	backlog tape.Backlog
	queue   *queue.Queue
	disk    *disk.Disk
	tape    *tape.Manager

	free atomic.Pointer[func() int64] // the free space that the DM reports
}

func newSite(t *testing.T, changes ...func(*hsmtest.Fake, *hsm.Config)) *site {
	t.Parallel()
	s, log := &site{T: t}, slog.New(slog.DiscardHandler)
	s.free.Store(new(func() int64 { return 1 << 40 }))
	policy, err := sched.NewPolicy(sched.DefaultConfig(), sched.Site{Nodes: map[string]sched.NodePolicy{"dm1": {}}, Drives: 8})
	s.must(err)
	jobs := queue.DefaultJobs()
	jobs.RetryBackoff = etc.Duration(10 * time.Millisecond)
	s.queue, err = queue.Open(queue.Config{
		Cluster:  cluster.Config{Name: "test", Node: "dm1", Dir: t.TempDir(), Log: log, Members: []cluster.Member{{Name: "dm1"}}},
		Settings: queue.Settings{Jobs: jobs, Policy: policy, Lease: queue.DefaultLease},
		Finished: func(jobs []job.Job) {
			for i := range jobs {
				s.backlog.Add(&jobs[i])
			}
		},
	})
	s.must(err)
	diskConfig, limits := disk.DefaultConfig(), hsm.DefaultConfig()
	diskConfig.Root, limits.Poll = t.TempDir(), etc.Duration(10*time.Millisecond)
	for _, change := range changes {
		change(&s.hsm, &limits)
	}
	s.disk = disk.New(diskConfig, nil)
	s.tape = tape.New(tape.Config{Queue: s.queue, Disk: s.disk, HSM: s.hsm.Client(limits), Backlog: &s.backlog, Log: log})
	chores := steward.New(steward.Config{
		Queue: s.queue, Disk: s.disk, Tape: s.tape, Cluster: "test", Trash: time.Hour, Log: log,
		Mover: mover.New(mover.Config{Queue: s.queue, Disk: s.disk, Tape: s.tape, Log: log}),
	})

	var running sync.WaitGroup
	for _, run := range []func(context.Context){s.queue.Run, chores.Run, s.tape.WatchHints, s.beat} {
		running.Go(func() { run(t.Context()) })
	}
	t.Cleanup(func() {
		running.Wait()
		s.queue.Close()
	})
	s.until("the DM takes jobs", func() bool {
		status, err := s.queue.Status(t.Context())
		walked := status.NotOnTape != nil && status.NotOnTape.Bytes != nil // the first walk would otherwise see only some of a test's files
		return err == nil && len(status.Nodes) == 1 && status.Nodes[0].Taking && walked
	})
	return s
}

func (s *site) notOnTape() queue.NotOnTape {
	status, err := s.queue.Status(s.Context())
	s.must(err)
	return *status.NotOnTape
}

// beat stands in for the mover's heartbeats.
func (s *site) beat(ctx context.Context) {
	for s.queue.Boot(ctx); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		s.queue.Measure(func() (queue.Disk, error) { return queue.Disk{Free: (*s.free.Load())(), Total: 1 << 40}, nil })
		s.queue.Heartbeat(ctx, queue.Vitals{Ready: true})
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never saw that %s", what)
		}
	}
}

// create makes an archived file whose record has been changed by edits.
func (s *site) create(name string, state hsm.State, edits ...func(*disk.Record)) string {
	path := filepath.Join(s.disk.Root(), name)
	s.hsm.Set(state, path)
	s.must(os.WriteFile(path, make([]byte, fileSize), 0o644))
	f, err := s.disk.Open(path)
	s.must(err)
	defer f.Close()
	record := disk.Record{ModTime: f.ModTime, Archived: f.ModTime}
	record.Size = fileSize
	for _, edit := range edits {
		edit(&record)
	}
	s.must(f.SetRecord(record))
	return path
}

func damaged(r *disk.Record) { r.Damage = "its checksum differs" }

func (s *site) submit(r job.Request) job.ID {
	r.User = "lofar"
	tickets, err := s.queue.Submit(s.Context(), queue.Submission{Requests: []job.Request{r}})
	s.must(err)
	return tickets[0].ID
}

func (s *site) submitStore(path string, size int64, untilTape bool) job.ID {
	return s.submit(job.Request{
		Kind: job.Store, Path: path, FES: "pool", FESPath: path, WantSize: &size, UntilTape: untilTape, Terms: job.Terms{Vacant: true},
	})
}

// store reports that a job has stored the file at path.
func (s *site) store(path string, untilTape bool) job.ID {
	id := s.submitStore(path, fileSize, untilTape)
	j := s.await(id, job.Running)
	info, err := s.disk.Stat(path)
	s.must(err)
	s.must(s.queue.Propose(s.Context(), &ledger.Publish{Attempt: j.Attempt()}, nil))
	s.must(s.queue.Propose(s.Context(), &ledger.Report{Attempt: j.Attempt(), Result: &job.Result{Size: info.Size, ModTime: info.ModTime}}, nil))
	return id
}

func (s *site) job(id job.ID) job.Job {
	j, err := s.queue.Job(id)
	s.must(err)
	return j
}

func (s *site) await(id job.ID, state job.State) job.Job {
	s.Helper()
	s.until("the job is "+string(state), func() bool { return s.job(id).State == state })
	return s.job(id)
}

// asked counts the calls of one kind that have named path.
func (s *site) asked(call, path string) int {
	return len(slices.DeleteFunc(s.hsm.Calls(call), func(paths []string) bool { return !slices.Contains(paths, path) }))
}

// awaitRounds returns once path's state has been asked for a few more times, so that
// the present state has been acted on.
func (s *site) awaitRounds(path string) {
	s.Helper()
	before := s.asked("states", path)
	s.until("the HSM is asked again about "+path, func() bool { return s.asked("states", path) >= before+3 })
}

// awaitNoRow returns once the queue has nothing left to do about path.
func (s *site) awaitNoRow(path string) {
	s.Helper()
	s.until("the queue is done with "+path, func() (done bool) {
		s.must(s.queue.Read(func(v *ledger.View) { done = v.File(path).Phase == "" }))
		return done
	})
}
