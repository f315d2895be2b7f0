package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/test/site"
	"gridms/test/testutil"
)

var (
	deepJobs = flag.Int("deep-jobs", 10_000_000, "how many jobs Deep queues; three DMs need 4 kB of disk for each")
	deepDir  = flag.String("deep-dir", "", "a directory in which Deep keeps its filled queue for later runs")
)

// BenchmarkDeep fills the queue of one DM with paused stores. Then two empty DMs join, and DMs are restarted.
func BenchmarkDeep(b *testing.B) {
	dir := *deepDir
	if dir == "" {
		dir = b.TempDir()
	}
	b.Run("fill", func(b *testing.B) { fillDeep(b, dir) })
	b.Run("cluster", func(b *testing.B) { growDeep(b, dir) })
}

// startDeep starts a site on the first DM alone, whose state directory and shared disk are in dir.
func startDeep(b *testing.B, dir string, dms int) *site.Site {
	root := filepath.Join(dir, "archive")
	testutil.Must(b, os.MkdirAll(root, 0o755))
	s := site.New(b, site.Options{DMs: dms, Plain: true, Config: fmt.Sprintf(`
		schedule.max_queued = %d
		disk.root = %q
		[[user]]
		name = "lofar"
		paths = ["%[2]s/lofar"]
		[[user]]
		name = "atlas"
		paths = ["%[2]s/atlas"]`, 2**deepJobs, root)})
	s.DM.StateDir = filepath.Join(dir, "state")
	s.Configure(fmt.Sprintf("[[node]]\nname = %q\nstate_dir = %q", s.DM.Name, s.DM.StateDir))
	s.DM.LaunchShipped()
	s.DM.Ready()
	return s
}

// fillDeep submits the jobs that the queue in dir still lacks.
func fillDeep(b *testing.B, dir string) {
	const batch = 100_000
	s := startDeep(b, dir, 1)
	s.As("ops").Run("pause", "--group", "lofar").Want(0)
	had := s.As("ops").Status().Jobs["queued"]
	took := timed(func() {
		for n := had; n < *deepJobs; n += batch {
			list := stores(s.Pool, n, min(batch, *deepJobs-n), inOrder)
			s.As("lofar").Input(list).Run("store", "--batch", "--no-wait").Want(0)
		}
	})
	testutil.Until(b, "no snapshot is being written", func() bool {
		begun, err := filepath.Glob(filepath.Join(s.DM.StateDir, "snapshots", "*.tmp"))
		return err == nil && len(begun) == 0
	})
	heading(b, "jobs submitted to one DM", "took", "its peak memory")
	row(*deepJobs-had, took.Round(time.Second/10), mostMemory(s.DM))
}

func growDeep(b *testing.B, dir string) {
	s := startDeep(b, dir, 3)
	jobs := s.As("ops").Status().Jobs["queued"]
	heading(b, fmt.Sprintf("%d jobs in %d MiB", jobs, s.DM.QueueSize()/miB), "took", "stores meanwhile", "their median", "the slowest", "peak memory")
	for i, dm := range s.DMs[1:] {
		var took time.Duration
		others := storeDuring(b, s, dm.Name, func() { took = timed(func() { join(b, s, dm) }) })
		row("the empty "+dm.Name+" joins, until it votes", took.Round(time.Second/10),
			len(others), median(others).Round(time.Millisecond), slices.Max(others).Round(time.Millisecond), mostMemory(s.DMs[:i+2]...))
	}
	wantJobs(b, s, "queued", jobs)

	restarts := 0
	restart := func(what string, whileDown func(*site.DM), dms ...*site.DM) {
		for _, dm := range dms {
			dm.Kill()
			whileDown(dm)
		}
		restarts++
		took := timed(func() {
			for _, dm := range dms {
				dm.LaunchShipped()
			}
			dms[0].Ready()
			s.As("ops").On(dms[0]).Do("store", s.Pool.File("small"), fmt.Sprint(filepath.Base(s.Dir), "/restart", restarts))
		})
		wantJobs(b, s, "queued", jobs)
		row(what, took.Round(time.Second/10), "", "", "", mostMemory(s.DMs...))
	}
	leader, _ := site.Leader(s.DMs...)
	restart("`kill -9` of the leader, until a store through it is done", func(*site.DM) {}, leader)
	restart("the same for all three", func(*site.DM) {}, s.DMs...)
	restart("all three, with their state out of the page cache", func(dm *site.DM) { uncache(b, dm.StateDir) }, s.DMs...)

	for _, dm := range s.DMs[1:] { // so that the next run can use dir
		s.As("ops").Run("nodes", "remove", dm.Name).Want(0)
	}
}

// join starts an empty DM and waits until it votes, which may take longer than testutil.Until waits.
func join(b *testing.B, s *site.Site, dm *site.DM) {
	dm.LaunchShipped()
	votes := func(n site.Node) bool { return n.Name == dm.Name && n.Role == "follower" }
	for deadline := time.Now().Add(30 * time.Minute); !slices.ContainsFunc(s.DM.Nodes(), votes); time.Sleep(time.Second / 4) {
		if !dm.Running() || time.Now().After(deadline) {
			b.Fatalf("%s does not catch up", dm.Name)
		}
	}
}

// storeDuring stores up to 20 small files a second through the first DM while work runs, and returns how long each took.
func storeDuring(b *testing.B, s *site.Site, name string, work func()) (took []time.Duration) {
	ops, source := connect(b, s.DM, login(b, s, "ops")), s.Pool.File("small").Write(testutil.Data("small", 4*kiB))
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var g errgroup.Group
	g.Go(func() (err error) {
		for more := true; more; more = err == nil && etc.Sleep(ctx, time.Second/20) {
			store := []string{"store", source.String(), fmt.Sprint(filepath.Base(s.Dir), "/", name, "/", len(took))}
			took = append(took, timed(func() { err = ops.run(1, 1, func(int) []string { return store }) }))
		}
		return err
	})
	work()
	stop()
	testutil.Must(b, g.Wait())
	return took
}

// uncache drops the files in dir from the page cache, as a reboot would.
func uncache(b *testing.B, dir string) {
	testutil.Must(b, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	}))
}
