package dcache

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

func filesBelow(t testing.TB, dir string) (paths []string) {
	t.Helper()
	testutil.Must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// inBothModes runs a scenario with a script that blocks and with one that is polled.
func inBothModes(t *testing.T, o site.Options, scenario func(t *testing.T, s *site.Site, p Pool)) {
	t.Parallel()
	for mode, option := range map[string]string{"blocking": "-poll=false", "polled": "-poll"} {
		t.Run(mode, func(t *testing.T) {
			s, _ := site.StartParallel(t, o)
			scenario(t, s, NewPool(t, s, option))
		})
	}
}

// jobIn waits until the newest job of a kind on f is in a state.
func jobIn(t *testing.T, s *site.Site, f *File, kind, state string) (id int64) {
	t.Helper()
	testutil.Until(t, "a "+kind+" is "+state, func() bool {
		jobs := s.As("lofar").Jobs("--kind", kind, "--path", f.Archived)
		if len(jobs) == 0 {
			return false
		}
		id = jobs[len(jobs)-1].ID
		return jobs[len(jobs)-1].State == state
	})
	return id
}

func TestDCacheFlushesStagesAndRemovesAFile(t *testing.T) {
	config := "[[group]]\nname = 'other'\n[[group]]\nname = 'lofar'\n[[class]]\nname = 'raw'\n[[user]]\nname = 'lofar'\ngroups = ['other', 'lofar']"
	inBothModes(t, site.Options{Config: config}, func(t *testing.T, s *site.Site, p Pool) {
		ctx, lofar := t.Context(), s.As("lofar")
		f := p.precious("a", 300*kiB)
		uri := "osm://sara/?store=lofar&group=raw&bfid=" + f.PNFSID
		testutil.Equal(t, "the output", p.With("-until=tape").flush(ctx, f).Want(0).stdout, uri+"\n")
		testutil.Equal(t, "the state", s.Tape.State(f.Archived), "DUL")
		p.flush(ctx, f).Want(0) // the pool was restarted before it could note the first

		s.Tape.Offline(f.Archived)
		f.replica.Write(f.Data[:kiB])
		testutil.Equal(t, "the remarks", p.stage(ctx, f).Want(0).stderr, "")
		p.wantOnly(f)
		for _, j := range lofar.Jobs() {
			testutil.Equal(t, "the "+j.Kind+"'s group and class", j.Group+" "+j.Class, "lofar raw")
		}

		empty := p.precious("empty", 0)
		empty.store, empty.group, empty.Archived = "cms", "mc", s.Archive("lofar/dcache/cms/mc/"+empty.PNFSID)
		p.flush(ctx, empty).Want(0)
		testutil.Equal(t, "the group and class by default", lofar.Newest().Group+" "+lofar.Newest().Class, "other default")
		testutil.Must(t, os.Remove(empty.replica.Path))
		p.stage(ctx, empty).Want(0)

		p.remove(ctx, uri).Want(0)
		f.Archived.WantAbsent()
		p.remove(ctx, uri).Want(0)
		lofar.Run("trash").Want(0, f.PNFSID)
	})
}

func TestDCacheGivesUpOnAFlushOnlyForAFaultOfThatFile(t *testing.T) {
	inBothModes(t, site.Options{Plain: true}, func(t *testing.T, s *site.Site, p Pool) {
		ctx, f := t.Context(), p.file("a", 10*kiB)
		p.flush(ctx, f).Want(3, f.PNFSID)
		f.replica.Write(f.Data[1:])
		p.flush(ctx, f).Want(32, "bytes")
		f.replica.Write(testutil.Data("rot", len(f.Data)))
		p.flush(ctx, f).Want(32, "Adler-32")

		f.replica.Write(f.Data)
		p.With("-hsmBase="+s.Archive("atlas").Path).flush(ctx, f).Want(6, "outside")
		p.With("-identity="+s.Key("atlas")).flush(ctx, f).Want(6, "refused")
		p.With("-fes=pool99").flush(ctx, f).Want(2, "pool99")
		p.With("-until=tape").flush(ctx, f).Want(1, "no tape")
		f.Archived.WantAbsent()

		f.Archived.Write(f.Data[:kiB]) // by an older script
		p.flush(ctx, f).Want(33, "replace")
		f.Archived.Want(f.Data[:kiB])
		p.With("-replace").flush(ctx, f).Want(0)

		forged := p.precious("b;size=1;flag-c=1:1;store=atlas;group=..;bfid=x", kiB)
		p.flush(ctx, forged).Want(0)
		testutil.Must(t, os.Remove(forged.replica.Path))
		p.stage(ctx, forged).Want(0)
	})
}

func TestDCacheIsNeverToldOfAFlushThatWasCutShort(t *testing.T) {
	o := site.Options{Plain: true, Links: true, Config: "queue.retries = 0"}
	inBothModes(t, o, func(t *testing.T, s *site.Site, p Pool) {
		p = p.With("-retryFor=0s")
		for name, cut := range map[string]func() (exit int){
			"the link to the pool": func() int { s.Pool.Link.Cut(); return 1 },
			"the DM":               func() int { s.DM.Kill(); return 75 },
		} {
			f := p.precious(name, 4*miB)
			s.Pool.Link.FreezeAfter(miB)
			call := p.begin(p.flush, f)
			testutil.Until(t, "the copy is under way", func() bool { return s.Pool.Link.Frozen() && len(s.Temporaries()) > 0 })
			exit := cut()
			call.wait().Want(exit)
			f.Archived.WantAbsent()
			s.Pool.Link.Thaw()
			if !s.DM.Running() {
				s.DM.Restart()
			}
			testutil.Until(t, "dCache's next tries succeed", func() bool { return p.flush(t.Context(), f).exit == 0 })
		}
		for _, step := range []string{"gateway.session", "store.check"} {
			f := p.precious(step, kiB)
			s.DM.Arm(step, site.Panic)
			p.flush(t.Context(), f).Want(1)
			f.Archived.WantAbsent()
			p.flush(t.Context(), f).Want(0)
		}
	})
}

func TestDCacheKeepsItsPoolWhenAStageFails(t *testing.T) {
	inBothModes(t, site.Options{}, func(t *testing.T, s *site.Site, p Pool) {
		ctx, f := t.Context(), p.Flushed("a", 10*kiB)
		good := f.uris[0]
		missing, rotten := strings.Replace(good, "raw", "missing", 1), strings.Replace(good, "raw", "rotten", 1)
		s.Archive("lofar/dcache/lofar/rotten/" + f.PNFSID).Write(testutil.Data("rot", len(f.Data)))
		for uri, exit := range map[string]int{missing: 3, rotten: 4, "osm://sara/strange": 2, "osm://elsewhere/a": 2} {
			f.uris = []string{uri}
			p.stage(ctx, f).Want(exit)
			p.wantOnly()
		}

		f.uris = []string{"osm://sara/strange", missing, rotten, good}
		s.Tape.Offline(f.Archived)
		p.stage(ctx, f).Want(0, "Adler-32")
		p.wantOnly(f)
	})
}

func TestDCacheStopsABlockedScriptAndItsJob(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	p := NewPool(t, s, "-lease=1h")
	f := p.Flushed("a", kiB)
	s.Tape.Offline(f.Archived)
	resume := s.Tape.Stall()

	call := p.begin(p.stage, f)
	id := jobIn(t, s, f, "restore", "recalling")
	call.cancel(nil)
	call.wait().Want(terminated)
	testutil.Equal(t, "the state after SIGTERM", lofar.Job(id).State, "cancelled")

	call = p.begin(p.With("-lease=3s").stage, f)
	id = jobIn(t, s, f, "restore", "recalling")
	call.cancel(errKill)
	call.wait().Want(128 + 9)
	lofar.Await(id, "cancelled")

	resume()
	s.Tape.Online(f.Archived)
	p.wantOnly()

	// A signal that comes as the job is accepted must not miss it.
	s.As("ops").Run("pause").Want(0)
	other := p.precious("b", kiB)
	s.DM.Arm("gateway.session", site.Pause)
	call = p.begin(p.flush, other)
	s.DM.Reach("gateway.session")
	call.cancel(nil)
	s.DM.Release("gateway.session")
	call.wait().Want(terminated)
	jobIn(t, s, other, "store", "cancelled")
}

func TestDCacheFindsNoFileAfterACancelThatCameTooLate(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{Plain: true})
	p := NewPool(t, s)
	f := p.Flushed("a", kiB)
	s.DM.Arm("restore.rename", site.Pause)
	call := p.begin(p.stage, f)
	s.DM.Reach("restore.rename")
	steps := len(s.DM.Trace())
	call.cancel(nil)
	testutil.Until(t, "the script has tried to cancel, and waits", func() bool {
		return strings.Count(strings.Join(s.DM.Trace()[steps:], " "), "gateway.session") >= 2
	})
	s.DM.Release("restore.rename")
	call.wait().Want(terminated)
	jobIn(t, s, f, "restore", "done")
	p.wantOnly()
}

func TestDCacheFindsNoFileAfterItHasStoppedPolling(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	p := NewPool(t, s, "-poll")
	ctx, f, forgotten := t.Context(), p.Flushed("a", kiB), p.Flushed("b", kiB)
	s.Tape.Offline(f.Archived, forgotten.Archived)
	resume := s.Tape.Stall()
	p.Once(ctx, f.Args("get")...).Want(InProgress)
	p.Once(ctx, f.Args("get")...).Want(InProgress)
	p.With("-pollLease=1s").Once(ctx, forgotten.Args("get")...).Want(InProgress)
	jobIn(t, s, forgotten, "stage", "cancelled")

	resume()
	jobIn(t, s, f, "stage", "done")
	testutil.Equal(t, "the number of stages", len(lofar.Jobs("--kind", "stage")), 2)
	testutil.Equal(t, "the number of restores", len(lofar.Jobs("--kind", "restore")), 0)
	p.wantOnly()

	p.Once(ctx, f.Args("get")...).Want(0)
	f.replica.Want(f.Data)
	testutil.Equal(t, "the number of recalls", s.Tape.Count(dmsim.Recalled, f.Archived), 1)
}

func TestDCacheReachesAnExistingArchive(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{})
	p := NewPool(t, s).withConfig(`
[dcache]
path = "{store}/{pnfsid[-2:]}/{pnfsid}"
uri = "osm://sara/{store}/{pnfsid}"

[[dcache.rule]]
uri = "osm://sara/?store={store}&group={group}&bfid={name*}"
path = "$ROOT/lofar/old/{name*}"
`)
	ctx, old := t.Context(), p.file("old", kiB)
	old.keys, old.uris = "", []string{"osm://sara/?store=lofar&group=raw&bfid=2011/run%201"}
	old.Archived = s.Archive("lofar/old/2011/run 1").Write(old.Data)
	s.Tape.Offline(old.Archived)

	fresh := p.precious("new", 5)
	fresh.keys, fresh.Archived = "", s.Archive("lofar/dcache/lofar/"+fresh.PNFSID[34:]+"/"+fresh.PNFSID)
	testutil.Equal(t, "the URI", p.flush(ctx, fresh).Want(0).stdout, "osm://sara/lofar/"+fresh.PNFSID+"\n")

	locate := func(uris string) site.Result {
		cmd := exec.Command(p.script, append([]string{"locate"}, p.options...)...)
		cmd.Stdin = strings.NewReader(uris)
		return site.Spawn(t, cmd).Wait()
	}
	uris := old.uris[0] + "\r\n\n" + fresh.uris[0] + "\n"
	lines := fmt.Sprintf("%v\t1024\tOFL\t%s\n%v\t5\tREG\t%s\n", old.Archived, old.uris[0], fresh.Archived, fresh.uris[0])
	testutil.Equal(t, "the list", locate(strings.Repeat(uris, 600)).Want(0).Stdout, strings.Repeat(lines, 600))
	locate("\n").Want(2, "no URI")
	gone, strange := old.uris[0]+"0", "osm://sara/strange"
	testutil.Equal(t, "the list", locate(gone+"\n"+strange+"\n"+uris).Want(3, "2 of 4").Stdout,
		fmt.Sprintf("%v0\t-\tnot_found\t%s\n-\t-\tno_rule\t%s\n%s", old.Archived, gone, strange, lines))

	testutil.Equal(t, "the remarks on a file with a recorded checksum", p.stage(ctx, fresh).Want(0).stderr, "")
	p.run(ctx, old.Args("get")...).Want(0, "unverified")
	old.replica.Want(old.Data)
	s.DM.AwaitLog("unverified", "run 1")
	testutil.Equal(t, "the number of warnings", len(s.DM.Logged("unverified", "run 1")), 1)

	p.remove(ctx, strange).Want(2, "no rule")
	p.remove(ctx, old.uris[0]+"/../../../dcache").Want(2, "..")
	p.remove(ctx, old.uris[0]).Want(0)
	old.Archived.WantAbsent()
}

func TestDCacheIsNeverToldThatAFileOnAMissingDiskIsRemoved(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	p := NewPool(t, s, "-retryFor=0s")
	ctx, f := t.Context(), p.Flushed("a", kiB)

	// The job is accepted first, and finds an empty mount point when it starts.
	s.As("ops").Run("pause").Want(0)
	call := p.begin(func(ctx context.Context, f *File) Run { return p.remove(ctx, f.uris[0]) }, f)
	id := jobIn(t, s, f, "remove", "queued")
	testutil.Must(t, os.Rename(s.Root, s.Root+".away"))
	testutil.Must(t, os.Mkdir(s.Root, 0o755))
	s.As("ops").Run("unpause").Want(0)
	testutil.Until(t, "the DM misses its disk", func() bool { return lofar.Run("stage", "other", "--no-wait").Exit == 75 })
	p.remove(ctx, f.uris[0]).Want(75)
	p.stage(ctx, f).Want(75)
	lofar.Run("locate", f.Archived).Want(75)
	testutil.Equal(t, "the job's state", lofar.Job(id).State, "queued")

	testutil.Must(t, os.Remove(s.Root))
	testutil.Must(t, os.Rename(s.Root+".away", s.Root))
	call.wait().Want(0)
	f.Archived.WantAbsent()
}
