package test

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
)

func filesBelow(t testing.TB, dir string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// inBothModes runs a scenario with a script that blocks and with one that is polled.
func inBothModes(t *testing.T, o site.Options, scenario func(t *testing.T, s *site.Site, p dcachePool)) {
	t.Parallel()
	for mode, option := range map[string]string{"blocking": "-poll=false", "polled": "-poll"} {
		t.Run(mode, func(t *testing.T) {
			s, _ := start(t, o)
			scenario(t, s, newPool(t, s, option))
		})
	}
}

// jobIn waits until the newest job of a kind on f is in a state.
func jobIn(t *testing.T, s *site.Site, f *dcacheFile, kind, state string) (id int64) {
	t.Helper()
	site.Until(t, "a "+kind+" is "+state, func() bool {
		jobs := s.As("lofar").Jobs("--kind", kind, "--path", f.archived)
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
	inBothModes(t, site.Options{Config: config}, func(t *testing.T, s *site.Site, p dcachePool) {
		ctx, lofar := t.Context(), s.As("lofar")
		f := p.precious("a", 300*kiB)
		uri := "osm://sara/?store=lofar&group=raw&bfid=" + f.pnfsid
		equal(t, "the output", p.with("-until=tape").flush(ctx, f).want(0).stdout, uri+"\n")
		equal(t, "the state", s.Tape.State(f.archived), "DUL")
		p.flush(ctx, f).want(0) // the pool was restarted before it could note the first

		s.Tape.Offline(f.archived)
		f.replica.Write(f.data[:kiB])
		equal(t, "the remarks", p.stage(ctx, f).want(0).stderr, "")
		p.wantOnly(f)
		for _, j := range lofar.Jobs() {
			equal(t, "the "+j.Kind+"'s group and class", j.Group+" "+j.Class, "lofar raw")
		}

		empty := p.precious("empty", 0)
		empty.store, empty.group, empty.archived = "cms", "mc", s.Archive("lofar/dcache/cms/mc/"+empty.pnfsid)
		p.flush(ctx, empty).want(0)
		equal(t, "the group and class by default", newest(lofar).Group+" "+newest(lofar).Class, "other default")
		must(t, os.Remove(empty.replica.Path))
		p.stage(ctx, empty).want(0)

		p.remove(ctx, uri).want(0)
		f.archived.WantAbsent()
		p.remove(ctx, uri).want(0)
		lofar.Run("trash").Want(0, f.pnfsid)
	})
}

func TestDCacheGivesUpOnAFlushOnlyForAFaultOfThatFile(t *testing.T) {
	inBothModes(t, site.Options{Plain: true}, func(t *testing.T, s *site.Site, p dcachePool) {
		ctx, f := t.Context(), p.file("a", 10*kiB)
		p.flush(ctx, f).want(3, f.pnfsid)
		f.replica.Write(f.data[1:])
		p.flush(ctx, f).want(32, "bytes")
		f.replica.Write(site.Data("rot", len(f.data)))
		p.flush(ctx, f).want(32, "Adler-32")

		f.replica.Write(f.data)
		p.with("-hsmBase="+s.Archive("atlas").Path).flush(ctx, f).want(6, "outside")
		p.with("-identity="+s.Key("atlas")).flush(ctx, f).want(6, "refused")
		p.with("-fes=pool99").flush(ctx, f).want(2, "pool99")
		p.with("-until=tape").flush(ctx, f).want(1, "no tape")
		f.archived.WantAbsent()

		f.archived.Write(f.data[:kiB]) // by an older script
		p.flush(ctx, f).want(33, "replace")
		f.archived.Want(f.data[:kiB])
		p.with("-replace").flush(ctx, f).want(0)

		forged := p.precious("b;size=1;flag-c=1:1;store=atlas;group=..;bfid=x", kiB)
		p.flush(ctx, forged).want(0)
		must(t, os.Remove(forged.replica.Path))
		p.stage(ctx, forged).want(0)
	})
}

func TestDCacheIsNeverToldOfAFlushThatWasCutShort(t *testing.T) {
	o := site.Options{Plain: true, Links: true, Config: "queue.retries = 0"}
	inBothModes(t, o, func(t *testing.T, s *site.Site, p dcachePool) {
		p = p.with("-retryFor=0s")
		for name, cut := range map[string]func() (exit int){
			"the link to the pool": func() int { s.Pool.Link.Cut(); return 1 },
			"the DM":               func() int { s.DM.Kill(); return 75 },
		} {
			f := p.precious(name, 4*miB)
			s.Pool.Link.FreezeAfter(miB)
			call := p.begin(p.flush, f)
			site.Until(t, "the copy is under way", func() bool { return s.Pool.Link.Frozen() && len(s.Temporaries()) > 0 })
			exit := cut()
			call.wait().want(exit)
			f.archived.WantAbsent()
			s.Pool.Link.Thaw()
			if !s.DM.Running() {
				s.DM.Restart()
			}
			site.Until(t, "dCache's next tries succeed", func() bool { return p.flush(t.Context(), f).exit == 0 })
		}
		for _, step := range []string{"gateway.session", "store.check"} {
			f := p.precious(step, kiB)
			s.DM.Arm(step, site.Panic)
			p.flush(t.Context(), f).want(1)
			f.archived.WantAbsent()
			p.flush(t.Context(), f).want(0)
		}
	})
}

func TestDCacheKeepsItsPoolWhenAStageFails(t *testing.T) {
	inBothModes(t, site.Options{}, func(t *testing.T, s *site.Site, p dcachePool) {
		ctx, f := t.Context(), p.flushed("a", 10*kiB)
		good := f.uris[0]
		missing, rotten := strings.Replace(good, "raw", "missing", 1), strings.Replace(good, "raw", "rotten", 1)
		s.Archive("lofar/dcache/lofar/rotten/" + f.pnfsid).Write(site.Data("rot", len(f.data)))
		for uri, exit := range map[string]int{missing: 3, rotten: 4, "osm://sara/strange": 2, "osm://elsewhere/a": 2} {
			f.uris = []string{uri}
			p.stage(ctx, f).want(exit)
			p.wantOnly()
		}

		f.uris = []string{"osm://sara/strange", missing, rotten, good}
		s.Tape.Offline(f.archived)
		p.stage(ctx, f).want(0, "Adler-32")
		p.wantOnly(f)
	})
}

func TestDCacheStopsABlockedScriptAndItsJob(t *testing.T) {
	s, lofar := start(t, site.Options{})
	p := newPool(t, s, "-lease=1h")
	f := p.flushed("a", kiB)
	s.Tape.Offline(f.archived)
	resume := s.Tape.Stall()

	call := p.begin(p.stage, f)
	id := jobIn(t, s, f, "restore", "recalling")
	call.cancel(nil)
	call.wait().want(terminated)
	equal(t, "the state after SIGTERM", lofar.Job(id).State, "cancelled")

	call = p.begin(p.with("-lease=3s").stage, f)
	id = jobIn(t, s, f, "restore", "recalling")
	call.cancel(errKill)
	call.wait().want(128 + 9)
	lofar.Await(id, "cancelled")

	resume()
	s.Tape.Online(f.archived)
	p.wantOnly()

	// A signal that comes as the job is accepted must not miss it.
	s.As("ops").Run("pause").Want(0)
	other := p.precious("b", kiB)
	s.DM.Arm("gateway.session", site.Pause)
	call = p.begin(p.flush, other)
	s.DM.Reach("gateway.session")
	call.cancel(nil)
	s.DM.Release("gateway.session")
	call.wait().want(terminated)
	jobIn(t, s, other, "store", "cancelled")
}

func TestDCacheFindsNoFileAfterACancelThatCameTooLate(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true})
	p := newPool(t, s)
	f := p.flushed("a", kiB)
	s.DM.Arm("restore.rename", site.Pause)
	call := p.begin(p.stage, f)
	s.DM.Reach("restore.rename")
	steps := len(s.DM.Trace())
	call.cancel(nil)
	site.Until(t, "the script has tried to cancel, and waits", func() bool {
		return strings.Count(strings.Join(s.DM.Trace()[steps:], " "), "gateway.session") >= 2
	})
	s.DM.Release("restore.rename")
	call.wait().want(terminated)
	jobIn(t, s, f, "restore", "done")
	p.wantOnly()
}

func TestDCacheFindsNoFileAfterItHasStoppedPolling(t *testing.T) {
	s, lofar := start(t, site.Options{})
	p := newPool(t, s, "-poll")
	ctx, f, forgotten := t.Context(), p.flushed("a", kiB), p.flushed("b", kiB)
	s.Tape.Offline(f.archived, forgotten.archived)
	resume := s.Tape.Stall()
	p.once(ctx, f.args("get")...).want(inProgress)
	p.once(ctx, f.args("get")...).want(inProgress)
	p.with("-pollLease=1s").once(ctx, forgotten.args("get")...).want(inProgress)
	jobIn(t, s, forgotten, "stage", "cancelled")

	resume()
	jobIn(t, s, f, "stage", "done")
	equal(t, "the number of stages", len(lofar.Jobs("--kind", "stage")), 2)
	equal(t, "the number of restores", len(lofar.Jobs("--kind", "restore")), 0)
	p.wantOnly()

	p.once(ctx, f.args("get")...).want(0)
	f.replica.Want(f.data)
	equal(t, "the number of recalls", s.Tape.Count(dmsim.Recalled, f.archived), 1)
}

func TestDCacheReachesAnExistingArchive(t *testing.T) {
	s, _ := start(t, site.Options{})
	p := newPool(t, s).withConfig(`
[dcache]
path = "{store}/{pnfsid[-2:]}/{pnfsid}"
uri = "osm://sara/{store}/{pnfsid}"

[[dcache.rule]]
uri = "osm://sara/?store={store}&group={group}&bfid={name*}"
path = "$ROOT/lofar/old/{name*}"
`)
	ctx, old := t.Context(), p.file("old", kiB)
	old.keys, old.uris = "", []string{"osm://sara/?store=lofar&group=raw&bfid=2011/run%201"}
	old.archived = s.Archive("lofar/old/2011/run 1").Write(old.data)
	s.Tape.Offline(old.archived)

	fresh := p.precious("new", 5)
	fresh.keys, fresh.archived = "", s.Archive("lofar/dcache/lofar/"+fresh.pnfsid[34:]+"/"+fresh.pnfsid)
	equal(t, "the URI", p.flush(ctx, fresh).want(0).stdout, "osm://sara/lofar/"+fresh.pnfsid+"\n")

	locate := func(uris string) site.Result {
		cmd := exec.Command(p.script, append([]string{"locate"}, p.options...)...)
		cmd.Stdin = strings.NewReader(uris)
		return site.Spawn(t, cmd).Wait()
	}
	uris := old.uris[0] + "\r\n\n" + fresh.uris[0] + "\n"
	lines := fmt.Sprintf("%v\t1024\tOFL\t%s\n%v\t5\tREG\t%s\n", old.archived, old.uris[0], fresh.archived, fresh.uris[0])
	equal(t, "the list", locate(strings.Repeat(uris, 600)).Want(0).Stdout, strings.Repeat(lines, 600))
	gone, strange := old.uris[0]+"0", "osm://sara/strange"
	equal(t, "the list", locate(gone+"\n"+strange+"\n"+uris).Want(3, "2 of 4").Stdout,
		fmt.Sprintf("%v0\t-\tnot_found\t%s\n-\t-\tno_rule\t%s\n%s", old.archived, gone, strange, lines))

	equal(t, "the remarks on a file with a recorded checksum", p.stage(ctx, fresh).want(0).stderr, "")
	p.run(ctx, old.args("get")...).want(0, "unverified")
	old.replica.Want(old.data)
	awaitLogLine(t, s.DM, "unverified", "run 1")
	equal(t, "the number of warnings", len(s.DM.Logged("unverified", "run 1")), 1)

	p.remove(ctx, strange).want(2, "no rule")
	p.remove(ctx, old.uris[0]+"/../../../dcache").want(2, "..")
	p.remove(ctx, old.uris[0]).want(0)
	old.archived.WantAbsent()
}

func TestDCacheIsNeverToldThatAFileOnAMissingDiskIsRemoved(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	p := newPool(t, s, "-retryFor=0s")
	ctx, f := t.Context(), p.flushed("a", kiB)

	// The job is accepted first, and finds an empty mount point when it starts.
	s.As("ops").Run("pause").Want(0)
	call := p.begin(func(ctx context.Context, f *dcacheFile) scriptRun { return p.remove(ctx, f.uris[0]) }, f)
	id := jobIn(t, s, f, "remove", "queued")
	must(t, os.Rename(s.Root, s.Root+".away"))
	must(t, os.Mkdir(s.Root, 0o755))
	s.As("ops").Run("unpause").Want(0)
	site.Until(t, "the DM misses its disk", func() bool { return lofar.Run("stage", "other", "--no-wait").Exit == 75 })
	p.remove(ctx, f.uris[0]).want(75)
	p.stage(ctx, f).want(75)
	lofar.Run("locate", f.archived).Want(75)
	equal(t, "the job's state", lofar.Job(id).State, "queued")

	must(t, os.Remove(s.Root))
	must(t, os.Rename(s.Root+".away", s.Root))
	call.wait().want(0)
	f.archived.WantAbsent()
}
