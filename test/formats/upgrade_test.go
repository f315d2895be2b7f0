package formats

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// releaseFixture is the fixture that the last release made.
const releaseFixture = "v2"

func TestAClusterOfTheLastReleaseIsUpgradedUnderLoad(t *testing.T) {
	if !site.HaveReleaseSource() {
		t.Log("git does not have commit " + site.ReleaseCommit + ", so only the one DM of its fixture is upgraded")
		f := unpack(t, releaseFixture)
		f.DM.Restart()
		f.wantQueueGoesOn()
		wantFormat(t, f.DM, 3)
		return
	}
	s := site.New(t, site.Options{DMs: 3, FES: 2, Plain: true, Transport: "sftp", Config: "cluster.snapshot_every = 32"})
	old := s.BuildRelease()
	s.Configure(fmt.Sprintf("[[fes]]\nname = 'pool02'\ntransport = 'direct'\nagent = %q", old.Program("gridms")))
	run := func(cmd *exec.Cmd) site.Result { return site.Spawn(t, cmd).Wait() }
	dm1, dm2, dm3 := s.DMs[0], s.DMs[1], s.DMs[2]
	for _, dm := range s.DMs {
		old.Launch(dm)
	}
	site.Leader(s.DMs...)

	// What the release leaves in the queue and the archive.
	source, archived := s.Pool.File("held").Write(content("held")), s.Archive("lofar/held")
	held := s.As("lofar").Submit("store", source, archived, "--hold")
	uri := run(oldDCache(old, "put", s.Pool.File(pnfsid).Write(content(pnfsid)))).Want(0).Stdout

	load := startLoad(t, old)
	drain := func(dm *site.DM) {
		// The release answers no until a new leader has heard from the other DMs.
		testutil.Until(t, "it is safe to stop "+dm.Name, func() bool { return s.As("ops").On(dm).Run("drain", dm.Name, "--wait").Exit == 0 })
	}
	replace := func(dm *site.DM, launch func()) {
		drain(dm)
		dm.Stop()
		load.awaitProgress()
		launch()
		dm.Ready()
		s.As("ops").On(dm).Run("undrain", dm.Name).Want(0)
		site.Leader(s.DMs...)
		load.awaitProgress()
	}
	wantMixedClusterSound := func() {
		t.Helper()
		// The ledger keeps a pool's last refused command, and the release escapes < and & in JSON.
		name := fmt.Sprint("word", load.count())
		s.As("lofar").On(dm1).Run("<" + name + "&>").Want(127)
		testutil.Until(t, "the refusal is in the ledger", func() bool {
			return strings.Contains(s.As("ops").On(dm3).Run("status", "--fes", s.Pool.Name, "--json").Want(0).Stdout, name)
		})
		// The result of this restore is unverified, which the release has no field for.
		unrecorded := s.Archive("lofar/unrecorded-" + name).Write(content("unrecorded"))
		s.As("lofar").On(dm1).Do("restore", unrecorded, s.Pool.File(filepath.Base(unrecorded.Path)))
		// The release has no field for a job's origin either, and an attached job's request is JSON.
		site.Spawn(t, exec.Command("scp", append(s.As("lofar").On(dm1).Options(), unrecorded.Path, "dm1:copied-"+name)...)).Wait().Want(0)
		load.whilePaused(func() { site.WantEqualReplicas(s.DMs...) })
		wantFormat(t, dm1, 2)
	}

	// Draining a DM moves the lead elsewhere, so here a DM of the release leads.
	replace(dm1, dm1.Launch)
	wantMixedClusterSound()
	s.As("ops").On(dm1).Run("reload").Want(1, "dm1 has reloaded", "another version of gridmsd; run systemctl reload", "dm2, dm3 did not reload")

	// The release can be put back on all that today's daemon has written.
	replace(dm1, func() { old.Launch(dm1) })
	replace(dm1, dm1.Launch)
	replace(dm2, dm2.Launch)

	// Today's daemon leads, and sends a snapshot to a DM of the release.
	replace(dm3, func() {
		dm3.Wipe()
		old.Launch(dm3)
	})
	testutil.Until(t, "the emptied DM has had a snapshot", func() bool { return len(dm3.Logged("restored from a snapshot")) > 0 })
	drain(dm3) // so that today's daemon runs the jobs
	wantMixedClusterSound()

	replace(dm3, dm3.Launch)
	load.stopAndCheck()
	for _, dm := range s.DMs {
		wantFormat(t, dm, 3)
	}

	if again := s.As("lofar").Submit("store", source, archived, "--hold"); again != held {
		t.Errorf("a repeat of job %d, which the release accepted, made job %d", held, again)
	}
	run(old.Client("lofar", 0, "resume", held)).Want(0)
	run(old.Client("lofar", 0, "wait", held)).Want(0)
	archived.Want(content("held"))

	staged := s.Pool.File("staged")
	run(oldDCache(old, "get", staged, "-uri="+strings.TrimSpace(uri))).Want(0)
	staged.Want(content(pnfsid))
	run(oldDCache(old, "remove", site.File{}, "-uri="+strings.TrimSpace(uri))).Want(0)
	run(oldDCache(old, "put", staged)).Want(0, strings.TrimSpace(uri))

	wantOldAgentWorks(t, s, s.FES[1])
	site.WantEqualReplicas(s.DMs...)

	dm3.Stop()
	old.Launch(dm3)
	dm3.Wait().Want(1, "has format 3", "upgrade it")
}

// oldDCache returns a call of the release's HSM script.
func oldDCache(old site.Release, operation string, replica site.File, more ...string) *exec.Cmd {
	return exec.Command(old.Program("gridms-dcache"), append(dcacheArgs(old.Site, operation, replica), more...)...)
}

// The release's agent can neither tell nor set a file's mode, and yet modes are kept.
func wantOldAgentWorks(t *testing.T, s *site.Site, pool *site.FES) {
	const mode = 0o640
	source := pool.File("by-agent").Write(content("by-agent"))
	testutil.Must(t, os.Chmod(source.Path, mode))
	lofar, archived, restored := s.As("lofar"), s.Archive("lofar/by-agent"), pool.File("restored")
	lofar.Do("store", source, archived)
	lofar.Do("restore", archived, restored)
	for _, f := range []site.File{archived, restored} {
		f.Want(content("by-agent"))
		info, err := os.Stat(f.Path)
		testutil.Must(t, err)
		if info.Mode().Perm() != mode {
			t.Errorf("%v has mode %v", f, info.Mode())
		}
	}
}

// A load stores files and restores them with the release's client, through every
// DM. No command may fail.
type load struct {
	t       *testing.T
	old     site.Release
	pause   sync.RWMutex
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu   sync.Mutex
	jobs map[int64]string // the file's name for each job that was reported done
}

func startLoad(t *testing.T, old site.Release) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{t: t, old: old, stop: stop, jobs: map[int64]string{}}
	t.Cleanup(l.workers.Wait)
	for dm := range old.Site.DMs {
		l.workers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if err := l.roundTrip(dm, fmt.Sprintf("load-%d-%d", dm, n)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	l.awaitProgress()
	return l
}

func (l *load) files(name string) (source, archived, restored site.File) {
	s := l.old.Site
	return s.Pool.File(name), s.Archive("lofar/" + name), s.Pool.File(name + ".restored")
}

func (l *load) roundTrip(dm int, name string) error {
	l.pause.RLock()
	defer l.pause.RUnlock()
	source, archived, restored := l.files(name)
	if err := os.WriteFile(source.Path, content(name), 0o644); err != nil {
		return err
	}
	for _, words := range [][]any{{"store", source, archived, "--adler32", site.Sum(content(name))}, {"restore", archived, restored}} {
		var stderr strings.Builder
		cmd := l.old.Client("lofar", dm, append(words, "--json")...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		var j site.Job
		if err != nil || json.Unmarshal(out, &j) != nil {
			return fmt.Errorf("%v: %v\n%s%s", words, cmd.ProcessState, out, &stderr)
		}
		l.mu.Lock()
		l.jobs[j.ID] = name
		l.mu.Unlock()
	}
	return nil
}

func (l *load) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.jobs)
}

func (l *load) awaitProgress() {
	l.t.Helper()
	goal := l.count() + 12
	testutil.Until(l.t, "more jobs are done", func() bool {
		if l.t.Failed() {
			l.t.FailNow()
		}
		return l.count() >= goal
	})
}

func (l *load) whilePaused(f func()) {
	l.pause.Lock()
	defer l.pause.Unlock()
	f()
}

// stopAndCheck expects that each command made one job, which is still known as
// done, and that every copy is right.
func (l *load) stopAndCheck() {
	l.stop()
	l.workers.Wait()
	known := 0
	for _, j := range l.old.Site.As("ops").Jobs() {
		name := filepath.Base(j.Path)
		if !strings.HasPrefix(name, "load-") {
			continue
		}
		if j.State != "done" || l.jobs[j.ID] != name {
			l.t.Errorf("no client was told of this job as it now is: %+v", j)
		}
		known++
		_, archived, restored := l.files(name)
		archived.Want(content(name))
		restored.Want(content(name))
	}
	if known != len(l.jobs) {
		l.t.Errorf("the queue knows %d jobs, and clients were told of %d", known, len(l.jobs))
	}
	l.t.Logf("%d jobs ran during the upgrade", known)
}
