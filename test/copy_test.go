package test

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
)

func TestCopiersWorkBothWaysAsJobsOfTheirPathsGroup(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true, Config: "[[group]]\nname = 'survey'\npaths = ['$ROOT/lofar/survey']"})
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		f := inPool(s, "survey/"+name, 3*miB+1)
		f.back = s.Pool.File("back/" + name)
		f.archived.Write(site.Data("older and longer", 4*miB))
		c.put(f.source, f.archived).Wait().Want(0)
		f.archived.Want(f.data)
		c.get(f.archived, f.back).Wait().Want(0)
		f.back.Want(f.data)
		for _, kind := range []string{"store", "restore"} {
			j := lofar.Run("jobs", "--json", "--kind", kind, "--path", f.archived).Want(0).Job()
			equal(t, "the "+kind, fmt.Sprintln(j.State, j.Group, j.Size, j.Adler32), fmt.Sprintln("done survey", len(f.data), site.Sum(f.data)))
		}
		lofar.Run("trash").Want(0, f.archived.Path)
		wantFailure(t, c.get(s.Archive("lofar/missing"), f.back))
	})
}

func TestCopiersCarryDirectoriesTimesAndModes(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	modes := map[string]fs.FileMode{"empty": 0o600, "raw/a b": 0o640, "raw/deep/c": 0o755, "raw": fs.ModeDir | 0o750}
	then := time.Date(2012, 8, 1, 12, 0, 0, 0, time.UTC)
	content := func(name string) []byte { return site.Data(name, 40*kiB*strings.Count(name, "/")) }
	for _, name := range []string{"empty", "raw/a b", "raw/deep/c", "raw"} {
		f := s.Pool.File("tree/" + name)
		if !modes[name].IsDir() {
			f.Write(content(name))
		}
		must(t, os.Chmod(f.Path, modes[name]))
		must(t, os.Chtimes(f.Path, then, then))
	}
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, top string) {
		c.put(s.Pool.File("tree"), s.Archive("lofar/"+top), "-r", "-p").Wait().Want(0)
		c.get(s.Archive("lofar/"+top), s.Pool.File("back/"+top), "-r", "-p").Wait().Want(0)
		for name, mode := range modes {
			for _, f := range []site.File{s.Archive("lofar/" + top + "/" + name), s.Pool.File("back/" + top + "/" + name)} {
				info, err := os.Stat(f.Path)
				must(t, err)
				if !mode.IsDir() {
					f.Want(content(name))
				}
				if top != "rclone" { // which keeps only the times of files
					equal(t, "the mode of "+f.Path, info.Mode(), mode)
				}
				if top != "rclone" || !mode.IsDir() {
					equal(t, "the time of "+f.Path, info.ModTime().UTC(), then)
				}
			}
		}
	})
}

func TestSftpManagesFilesButChangesNoneInPart(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	c, f := copier{t, "sftp", s, lofar}, inPool(s, "a", 100*kiB)
	c.batch("mkdir d", "cd d", "put -f "+f.source.Path+" x", "put "+f.source.Path+" y", "rename x y", "chmod 600 y", "ls -l",
		"cd ..", "pwd", "rename -l d/y a", "rmdir d", "df", "put "+f.source.Path+" z", "rm z",
	).Wait().Want(0, "-rw-------    1 "+s.Pool.Login, "directory: "+s.Archive("lofar").Path+"\n", "Avail")
	f.archived.Want(f.data)
	s.Archive("lofar/d").WantAbsent()
	s.Archive("lofar/z").WantAbsent()

	longer := s.Pool.File("longer").Write(site.Data("longer", 200*kiB))
	wantFailure(t, c.batch("reput "+longer.Path+" a"), "send it whole")
	wantFailure(t, c.batch("symlink a link"), "links cannot be made")
	f.archived.Want(f.data)

	f.back.Write(f.data[:kiB])
	c.batch("reget a " + f.back.Path).Wait().Want(0)
	f.back.Want(f.data)
}

func TestTwentyCopiersTakeTurnsAtOneSlot(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true, Config: "schedule.slots = 1"})
	s.As("ops").Run("pause").Want(0)
	var calls []*site.Process
	var files []sample
	for i := range 20 {
		c, f := copier{t, copiers[i/2%len(copiers)], s, lofar}, inPool(s, fmt.Sprint("f", i), miB)
		if i%2 == 0 {
			f.back = f.archived
			calls = append(calls, c.put(f.source, f.archived))
		} else {
			calls = append(calls, c.get(f.archived.Write(f.data), f.back))
		}
		files = append(files, f)
	}
	site.Until(t, "status shows that all wait", func() bool { return lofar.Status().Jobs["queued"] == 20 })
	equal(t, "the number of files begun", len(s.Temporaries()), 0)
	s.As("ops").Run("unpause").Want(0)
	for i, call := range calls {
		call.Wait().Want(0)
		files[i].back.Want(files[i].data)
	}

	jobs := lofar.Jobs()
	slices.SortFunc(jobs, func(a, b site.Job) int { return a.StartedAt.Compare(b.StartedAt) })
	for i, j := range jobs[1:] {
		if j.StartedAt.Before(jobs[i].FinishedAt) {
			t.Errorf("these ran at once:\n%+v\n%+v", jobs[i], j)
		}
	}
	open := 0
	for _, step := range s.DM.Trace() {
		if open += map[string]int{"upload.create": 1, "upload.syncdirs": -1}[step]; open > 1 {
			t.Fatalf("the disk saw two uploads at once: %v", s.DM.Trace())
		}
	}
}

// midUpload starts a copy over an older file, and returns once it is stuck part of the way.
func midUpload(t *testing.T, c copier, link *site.Link, name string) (call *site.Process, wantOlder func()) {
	t.Helper()
	f, older := inPool(c.site, name, 16*miB), site.Data("older", kiB)
	link.FreezeAfter(miB)
	call = c.put(f.source, f.archived.Write(older))
	site.Until(t, "a part has been written", func() bool {
		if !call.Running() {
			t.Fatalf("the copy ended early: %v", call.Wait())
		}
		return link.Frozen() && slices.ContainsFunc(c.site.Temporaries(), func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && info.Size() > 0
		})
	})
	return call, func() {
		c.site.Settle()
		f.archived.Want(older)
	}
}

func TestACopierThatDiesLeavesTheOlderFile(t *testing.T) {
	s, direct := startCopying(t, site.Options{Plain: true})
	lofar, link := throughLink(t, s, direct)
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		// Its ssh lives on, and ends the input in good order.
		call, wantOlder := midUpload(t, c, link, name)
		equal(t, "the running jobs in status", direct.Status().Jobs["running"], 1)
		call.Signal(syscall.SIGKILL)
		link.Thaw()
		wantOlder()

		if name != "rclone" { // which would log in again, to remove the name
			call, wantOlder = midUpload(t, c, link, name)
			link.Cut()
			wantFailure(t, call)
			wantOlder()
		}
	})
	equal(t, "the number of jobs done", len(direct.Jobs("--state", "done")), 0)
}

func TestACancelledCopyFails(t *testing.T) {
	s, direct := startCopying(t, site.Options{Plain: true})
	lofar, link := throughLink(t, s, direct)
	for _, program := range []string{"scp", "scp -O"} {
		call, wantOlder := midUpload(t, copier{t, program, s, lofar}, link, "a")
		direct.Run("cancel", newest(direct).ID).Want(0)
		wantOlder() // the slot comes back although the client is silent
		link.Thaw()
		wantFailure(t, call, "cancelled")
		wantOlder()
	}
}

func TestACopyThatFillsTheDiskLeavesTheOlderFile(t *testing.T) {
	s, direct := startCopying(t, site.Options{Plain: true, DiskSize: 24 * miB})
	lofar, link := throughLink(t, s, direct)
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		call, wantOlder := midUpload(t, c, link, name)
		free := site.Fill(t, s.Root)
		link.Thaw()
		wantFailure(t, call, "full")
		free()
		if f := s.Archive("lofar/" + name); name == "rclone" && !f.Exists() { // it removes a name that it failed to write
			direct.Do("undelete", f)
		}
		wantOlder()
	})

	// Nothing announces the size of this one, so it fails on the way.
	huge := inPool(s, "huge", 25*miB)
	wantFailure(t, copier{t, "scp", s, direct}.put(huge.source, huge.archived), "nothing was archived")
	s.Settle()
	huge.archived.WantAbsent()
}

func TestCopiersKeepToTheirPaths(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	f, data := inPool(s, "a", kiB), site.Data("theirs", kiB)
	theirs := s.Archive("atlas/a").Write(data)
	must(t, os.Symlink("../atlas", s.Archive("lofar/link").Path))
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		bad := []string{"atlas/a", "lofar/link/a", "lofar/.gridms-a", "lofar/../atlas/a"}
		if strings.HasPrefix(name, "scp") { // the others cannot spell it
			bad = append(bad, "lofar/two\nlines", "lofar/../lofar/b")
		}
		for _, p := range bad {
			remote := theirs
			remote.Path = s.Root + "/" + p
			put, get := c.put(f.source, remote), c.get(remote, f.back)
			wantFailure(t, put)
			wantFailure(t, get)
		}
	})
	theirs.Want(data)
	f.back.WantAbsent()
	equal(t, "the number of jobs", len(lofar.Jobs()), 0)
}

func TestCopiersWaitForTapeOutsideAnySlot(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Config: "schedule.slots = 1"})
	var files []sample
	for i := range copiers {
		files = append(files, onTape(s, fmt.Sprint("f", i), 600*kiB))
	}
	resume := s.Tape.Stall()
	var calls []*site.Process
	for i, program := range copiers {
		calls = append(calls, copier{t, program, s, lofar}.get(files[i].archived, files[i].back))
	}
	awaitJobs(t, lofar, len(copiers), "recalling")
	other := inPool(s, "other", kiB)
	copier{t, "scp", s, lofar}.put(other.source, other.archived).Wait().Want(0)

	resume()
	for i, f := range files {
		calls[i].Wait().Want(0)
		f.back.Want(f.data)
		equal(t, "the number of recalls", s.Tape.Count(dmsim.Recalled, f.archived), 1)
	}
}

func TestARottenTapeFailsEveryCopier(t *testing.T) {
	s, lofar := startCopying(t, site.Options{})
	f := onTape(s, "a", 600*kiB)
	s.Tape.Rot(f.archived)
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		back := s.Pool.File("back/" + name)
		wantFailure(t, c.get(f.archived, back), site.Sum(f.data))
		if info, err := os.Stat(back.Path); err == nil && info.Size() == int64(len(f.data)) {
			t.Error("the client was left with a file of the right size")
		}
		equal(t, "the job's error", newest(lofar).Error.Code, "mismatch")
	})
}

func TestACopierThatWaitedTooLongKeepsItsPlace(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true, Config: "schedule.slots = 1\ngateway.attached_max_wait = '300ms'"})
	ops := s.As("ops")
	ops.Run("pause").Want(0)
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		f := inPool(s, name, kiB)
		wantFailure(t, c.put(f.source, f.archived), "try again later")
		f.archived.WantAbsent()
	})

	s.Configure("gateway.attached_max_wait = '9m'")
	s.DM.Restart()
	c, early, late := copier{t, "scp", s, lofar}, inPool(s, "scp", kiB), inPool(s, "late", kiB)
	newcomer := c.put(late.source, late.archived)
	awaitJobs(t, lofar, 1, "queued")
	retry := c.put(early.source, early.archived)
	awaitJobs(t, lofar, 2, "queued")
	ops.Run("unpause").Want(0)
	newcomer.Wait().Want(0)
	retry.Wait().Want(0)
	started := func(f sample) time.Time {
		return lofar.Run("jobs", "--json", "--state", "done", "--path", f.archived).Job().StartedAt
	}
	if !started(early).Before(started(late)) {
		t.Errorf("the retry lost its place: %+v", lofar.Jobs())
	}
}
