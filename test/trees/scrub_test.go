package trees

import (
	"fmt"
	"hash/adler32"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

// quickTapes makes the walk come by ten times a second, and lets a failed recall end its job soon.
const quickTapes = "dmf = {poll = '50ms', migrate_after = '1s'}\nqueue = {retries = 1, retry_backoff = '10ms'}\n"

type scrubPass struct {
	Queued, Checked, Failed, Skipped int
	Began                            time.Time `json:"began_at"`
	Ended                            time.Time `json:"ended_at"`
}

func scrubOf(c site.Client) scrubPass {
	return site.JSON[struct{ Scrub scrubPass }](c.Run("status", "--json").Want(0))[0].Scrub
}

// awaitPass waits for the scrub's pass to end, and checks its counts.
func awaitPass(t *testing.T, c site.Client, checked, failed, skipped int) {
	t.Helper()
	var p scrubPass
	testutil.Until(t, "the pass has ended", func() bool {
		p = scrubOf(c)
		return !p.Ended.IsZero()
	})
	if p.Checked != checked || p.Failed != failed || p.Skipped != skipped {
		t.Fatalf("the pass is %+v, want %d checked, %d failed and %d skipped", p, checked, failed, skipped)
	}
}

func reloadWith(s *site.Site, config string) {
	s.Configure(config)
	for _, dm := range s.DMs {
		dm.Signal(syscall.SIGHUP)
		dm.AwaitLog("reloaded")
	}
}

// onDiskAndTape stores a file, and waits for its tape copy.
func onDiskAndTape(s *site.Site, name string) site.Sample {
	f := s.InPool(name, 3000)
	s.As("lofar").Do("store", "--until", "tape", f.Source, f.Archived)
	return f
}

func rotOnDisk(t *testing.T, f site.Sample) {
	site.Overwrite(t, f.Archived.Path, 7, []byte{^f.Data[7]})
}

// wantGoodTapeCopy checks that f is intact on disk and then, once released, on tape.
func wantGoodTapeCopy(s *site.Site, f site.Sample) {
	f.Archived.Want(f.Data)
	s.Tape.Await(f.Archived, "DUL")
	s.Tape.Offline(f.Archived)
	s.As("lofar").Do("restore", f.Archived, f.Back)
	f.Back.Want(f.Data)
}

func TestAScrubFindsEveryDamagedFileOnDiskAndOnTape(t *testing.T) {
	testutil.Slow(t)
	s, _ := site.StartParallel(t, site.Options{Config: quickTapes})
	ops := s.As("ops")
	online, offline, pinned := onDiskAndTape(s, "online"), s.OnTape("offline", 3000), onDiskAndTape(s, "pinned")
	badDisk, badTape, hidden := onDiskAndTape(s, "bad-disk"), s.OnTape("bad-tape", 3000), onDiskAndTape(s, "d/bad-tape-behind-disk")
	foreign := s.Archive("atlas/foreign").Write([]byte("another program's"))
	ops.Do("stage", pinned.Archived, "--pin", "1h")
	rotOnDisk(t, badDisk)
	s.Tape.Rot(badTape.Archived)
	s.Tape.Rot(hidden.Archived)
	usersJobs := len(ops.Jobs("--state", "done"))

	reloadWith(s, "scrub = {every = '1d', tape = true}")
	awaitPass(t, ops, 2, 3, 1)
	s.Settle()
	ops.Run("status").Want(0, "2 checked", "incomplete: 1 disk only", "3 failed", "2 archived files are damaged")
	ops.Run("damaged").Want(0, badDisk.Archived.Path, badTape.Archived.Path)
	failed := ops.Jobs("--state", "failed", "--path", hidden.Archived)
	ops.Run("wait", failed[0].ID).Want(4, "the tape copy of", "the disk copy was kept")
	testutil.Equal(t, "the metric", s.DM.Metrics()[`gridms_cluster_scrub_files{state="failed"}`], 3)

	s.Tape.Await(offline.Archived, "OFL")
	s.AwaitEarlierReleases()
	for _, f := range []site.File{online.Archived, pinned.Archived, hidden.Archived} {
		testutil.Equal(t, f.Path+" is on disk", s.Tape.State(f) != "OFL", true)
	}
	testutil.Equal(t, "recalls of the pinned file", s.Tape.Count(dmsim.Recalled, pinned.Archived), 0)
	testutil.Equal(t, "the other program's file", s.Tape.State(foreign), "REG")
	testutil.Equal(t, "done jobs in the history", len(ops.Jobs("--state", "done")), usersJobs+2)
	testutil.Equal(t, "audit lines", len(site.Audited(t, s.DM.AuditLog(), "user", "gridms-scrub", "kind", "verify")), 3)
	wantGoodTapeCopy(s, hidden)
	awaitPass(t, ops, 2, 3, 1) // later laps of the walk have queued nothing again
}

func TestAScrubWithoutTapeRecallsNothingAndBeginsAgainInTheNextPeriod(t *testing.T) {
	testutil.Slow(t)
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	f, offline := onDiskAndTape(s, "a"), s.OnTape("offline", 3000)
	reloadWith(s, "scrub.every = '1s'")
	awaitPass(t, lofar, 1, 0, 1)
	rotOnDisk(t, f)
	testutil.Until(t, "a later pass finds the damage", func() bool { return lofar.Run("damaged").Says(f.Archived.Path) })
	testutil.Equal(t, "recalls", len(s.Tape.Events(dmsim.Recalled)), 0)
	testutil.Equal(t, "the offline file", s.Tape.State(offline.Archived), "OFL")
}

func TestAScrubKeepsItsBoundAndGoesOnUnderANewLeader(t *testing.T) {
	testutil.Slow(t)
	const files, bound = 12, 3
	s, leader, followers := site.StartCluster(t, site.Options{Config: quickTapes + "schedule.max_queued = 30"})
	ops := s.As("ops").On(followers[0])
	s.Backlog("lofar", s.Pool, "d", files, 100, "--name", "d")
	ops.Run("wait", "--name", "d").Want(0)
	site.Overwrite(t, s.Archive("lofar/d/9").Path, 0, []byte("rotten"))
	ops.Run("pause").Want(0)

	reloadWith(s, "scrub.every = '1s'")
	testutil.Until(t, "the scrub is late", func() bool { return ops.Run("status").Says("the scrub does not keep its period") })
	testutil.Equal(t, "the metric", leader.Metrics()["gridms_cluster_scrub_late"], 1)
	queued := ops.Jobs("--state", "queued")
	testutil.Equal(t, "queued jobs", len(queued), bound)
	ops.Run("priority", queued[0].ID).Want(0, "-1000")

	reloadWith(s, "scrub.every = '1d'")
	for _, dm := range followers {
		testutil.Until(t, "the period is a day", func() bool { return s.As("ops").On(dm).Run("status").Says("every 1d") })
	}
	began := scrubOf(ops).Began
	leader.Kill()
	site.Leader(followers...)
	ops.Run("unpause").Want(0)
	awaitPass(t, ops, files-1, 1, 0)
	testutil.Equal(t, "it is the same pass", scrubOf(ops).Began.Equal(began), true)
}

func TestAScrubThatIsTurnedOffCancelsItsJobs(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	ops := s.As("ops")
	s.OnDisk("a", 100)
	off := s.DM.OwnConfig("")
	ops.Run("pause").Want(0)
	reloadWith(s, "scrub.every = '1d'")
	ops.AwaitJobs(1, "queued")
	testutil.Equal(t, "the jobs that a client sees", len(lofar.Jobs("--state", "queued")), 0)
	s.DM.Stop()
	s.DM.LaunchWith(off)
	s.DM.Ready()
	ops.AwaitJobs(0, "queued")
}

func TestVerifyFromTapeReadsTheTapeAndLeavesTheFileWhereItWas(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	online, offline, empty := onDiskAndTape(s, "online"), s.OnTape("offline", 3000), s.OnDisk("empty", 0)
	for _, f := range []site.Sample{online, offline, empty} {
		lofar.Do("verify", "--from-tape", f.Archived)
	}
	s.Tape.Await(offline.Archived, "OFL")
	testutil.Equal(t, "recalls", s.Tape.Count(dmsim.Recalled, online.Archived), 1)
	testutil.Equal(t, "the state", s.Tape.State(online.Archived), "DUL")
	testutil.Equal(t, "temporary files", len(s.Temporaries()), 0)
	testutil.Equal(t, "the trash", lofar.Run("trash", "--json").Want(0).Stdout, "")
}

func TestVerifyFromTapeNeedsAChecksumToCompare(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	offline, online, recalled := s.OnTape("offline", 3000), onDiskAndTape(s, "online"), s.OnTape("recalled", 3000)
	dropRecord := func(f site.Sample) { testutil.Must(t, syscall.Removexattr(f.Archived.Path, "user.gridms")) }
	dropRecord(offline)
	lofar.Run("verify", "--from-tape", offline.Archived).Want(7, "has no record")
	testutil.Equal(t, "recalls", s.Tape.Count(dmsim.Recalled, offline.Archived), 0)
	lofar.Do("verify", "--from-tape", "--adler32", fmt.Sprintf("%08x", adler32.Checksum(offline.Data)), offline.Archived)

	dropRecord(online)
	s.Tape.Rot(online.Archived)
	lofar.Run("verify", "--from-tape", online.Archived).Want(4, "the disk copy was kept")

	s.DM.Arm("verify.start", site.Pause)
	id := lofar.Submit("verify", "--from-tape", recalled.Archived)
	s.DM.Reach("verify.start")
	dropRecord(recalled)
	s.DM.Release("verify.start")
	lofar.Run("wait", id).Want(7, "has no record")
}

func TestVerifyFromTapeWaitsForSpaceForItsSpare(t *testing.T) {
	const miB = 1 << 20
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 7 * miB, Config: quickTapes})
	a, b := s.OnDisk("a", 2*miB), s.OnDisk("b", 2*miB)
	s.Tape.Await(a.Archived, "DUL")
	s.Tape.Await(b.Archived, "DUL")
	s.DM.Arm("verify.start", site.Pause)
	first := lofar.Submit("verify", "--from-tape", a.Archived)
	s.DM.Reach("verify.start")
	second := lofar.Submit("verify", "--from-tape", b.Archived)
	testutil.Until(t, "the second job waits for space", func() bool { return lofar.Run("status", second).Says("of disk space") })
	s.DM.Release("verify.start")
	lofar.Run("wait", first, second).Want(0)
}

func TestAFileTooLargeForASpareIsScrubbedOnDiskOnly(t *testing.T) {
	const miB = 1 << 20
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 7 * miB, Config: quickTapes})
	f := s.OnDisk("large", 4*miB)
	s.Tape.Await(f.Archived, "DUL")
	lofar.Run("verify", "--from-tape", f.Archived).Want(7, "the most that one job can ever get")
	reloadWith(s, "scrub = {every = '1d', tape = true}")
	awaitPass(t, lofar, 0, 0, 0)
	s.As("ops").Run("status").Want(0, "incomplete: 1 disk only")
	testutil.Equal(t, "releases", len(s.Tape.Events(dmsim.Released)), 0)
}

func TestVerifyFromTapeOfADirectoryNamesTheRottenTapeCopy(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	good, rotten := onDiskAndTape(s, "d/good"), onDiskAndTape(s, "d/rotten")
	s.Tape.Rot(rotten.Archived)
	lofar.Run("verify", "-r", "--from-tape", s.Archive("lofar/d")).Want(4, "the tape copy of "+rotten.Archived.Path)
	s.Settle()
	rotten.Archived.Want(rotten.Data)
	testutil.Equal(t, "recalls of the good file", s.Tape.Count(dmsim.Recalled, good.Archived), 1)
}

func TestVerifyFromTapeReleasesNoDiskCopyThatMustStay(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: "dmf.poll = '50ms'\nqueue.retries = 0"})
	diskOnly, pinned, linked := s.OnDisk("disk-only", 3000), onDiskAndTape(s, "pinned"), onDiskAndTape(s, "linked")
	rotten, noSpare := onDiskAndTape(s, "rotten"), onDiskAndTape(s, "no-spare")
	lofar.Do("stage", pinned.Archived, "--pin", "1h")
	testutil.Must(t, os.Link(linked.Archived.Path, linked.Archived.Path+"2"))
	rotOnDisk(t, rotten)

	s.As("watch").Run("verify", "--from-tape", noSpare.Archived).Want(6, "may change nothing")
	s.As("atlas").Run("verify", "--from-tape", noSpare.Archived).Want(6, "outside the paths")
	lofar.Run("verify", "--from-tape", "--accept", rotten.Archived).Want(2)
	lofar.Run("verify", "--from-tape", diskOnly.Archived).Want(7, "no tape copy")
	lofar.Run("verify", "--from-tape", pinned.Archived).Want(7, "pinned")
	lofar.Run("verify", "--from-tape", linked.Archived).Want(7, "hard links")
	lofar.Run("verify", "--from-tape", rotten.Archived).Want(4, "is damaged")
	s.DM.Arm("upload.fsync", site.Fail)
	lofar.Run("verify", "--from-tape", noSpare.Archived).Want(1)
	testutil.Equal(t, "releases", len(s.Tape.Events(dmsim.Released)), 0)
	testutil.Equal(t, "temporary files", len(s.Temporaries()), 0)
}

func TestVerifyFromTapeKeepsTheDiskCopyOfAnUnreadableTape(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{HSM: "hsm", Config: quickTapes})
	s.Tape.Set(func(d *dmsim.Settings) { d.TapeSize = 3000 })
	f := onDiskAndTape(s, "a")
	testutil.Must(t, os.Chmod(f.Archived.Path, 0o440))
	before := testutil.Value(os.Stat(f.Archived.Path))
	s.Tape.Break(s.Tape.Volume(f.Archived), "media error")

	lofar.Run("verify", "--from-tape", f.Archived).Want(1, "media error", "the disk copy was kept")
	if after := testutil.Value(os.Stat(f.Archived.Path)); after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) {
		t.Errorf("the file was %v %v, and is %v %v", before.Mode(), before.ModTime(), after.Mode(), after.ModTime())
	}
	testutil.Equal(t, "damaged files", lofar.Run("damaged").Want(0).Stdout, "")
	wantGoodTapeCopy(s, f)
}

func TestVerifyFromTapeOfARottenTapeLosesNothingInACrash(t *testing.T) {
	testutil.Slow(t)
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	steps := []string{"upload.fsync", "verify.permit", "verify.release", "verify.released", "upload.rename", "upload.unlink", "verify.put-back"}
	for _, step := range steps {
		f := onDiskAndTape(s, step)
		s.Tape.Rot(f.Archived)
		id := lofar.Submit("verify", "--from-tape", "--hold", f.Archived)
		s.DM.Arm(step, site.Kill)
		lofar.Run("resume", id)
		s.DM.Reach(step)
		s.DM.Wait()
		s.DM.Restart()
		lofar.Run("wait", id).Want(4, "the tape copy of", "the disk copy was kept")
		testutil.Equal(t, "temporary files after "+step, len(s.Temporaries()), 0)
		wantGoodTapeCopy(s, f)
	}
	testutil.Equal(t, "damaged files", lofar.Run("damaged").Want(0).Stdout, "")
}

func TestTheSpareOutlivesALostQueue(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	f := onDiskAndTape(s, "a")
	s.Tape.Stall()
	id := lofar.Submit("verify", "--from-tape", f.Archived)
	lofar.Await(id, "recalling")
	s.DM.Stop()
	s.DM.Wipe()
	bait := s.Archive("lofar/z/.gridms-999999-1.tmp").Write(nil)
	s.DM.Restart()
	testutil.Until(t, "the walk has come by", func() bool { return !bait.Exists() })
	s.Archive(fmt.Sprintf("lofar/.gridms-%d-0.tmp", id)).Want(f.Data)
	s.DM.AwaitLog("has left a spare copy")
}

func TestLocateOnALaggingDMShowsDamageThatOnlyTheQueueKnows(t *testing.T) {
	testutil.Slow(t)
	const catchUpLimit = 2 * time.Second // after which locate answers from a stale replica
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	lagging, lofar := followers[0], s.As("lofar").On(leader)
	for _, dm := range followers {
		s.As("ops").On(leader).Run("drain", dm.Name).Want(0)
	}
	tries := 0
	testutil.Until(t, "the DM has caught up within its limit", func() bool {
		tries++
		f := s.OnDisk(fmt.Sprint("file", tries), 100)
		rotOnDisk(t, f)
		lagging.Arm("log.write", site.Pause)
		leader.Arm("file.record", site.Fail)
		lofar.Run("verify", f.Archived).Want(4)
		lagging.Reach("log.write")

		began := time.Now()
		call := lofar.On(lagging).Start("locate", "--json", f.Archived)
		time.Sleep(catchUpLimit / 4) // a locate that does not catch up answers meanwhile
		lagging.Release("log.write")
		answer := call.Wait().Stdout
		damaged := strings.Contains(answer, `"damaged":true`)
		if !damaged && time.Since(began) < catchUpLimit {
			t.Fatalf("locate says %s", answer)
		}
		return damaged
	})
}
