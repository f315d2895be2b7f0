package test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"gridms/test/site"
)

// failedJob runs a command whose job must fail, and returns the job's id.
func failedJob(c site.Client, exit int, words ...any) int64 {
	return c.Run(append(words, "--json")...).Want(exit).Job().ID
}

func wantSkipped(t *testing.T, c site.Client, id int64, filter ...any) {
	t.Helper()
	before := c.Job(id).State
	c.Run(append([]any{"retry"}, filter...)...).Want(0, fmt.Sprintf("job %d is skipped", id), "newer than the job", "1 skipped")
	equal(t, "the state of the skipped job", c.Job(id).State, before)
}

func TestARetryByAFilterRemovesNoNewerFile(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	longAgo := time.Now().Add(-24 * time.Hour)
	for name, arrive := range map[string]func(f sample){
		"stored": func(f sample) {
			must(t, os.Chtimes(f.source.Path, longAgo, longAgo))
			lofar.Do("store", f.source, f.archived)
		},
		"written": func(f sample) {
			must(t, os.Chtimes(f.archived.Write(f.data).Path, longAgo, longAgo))
		},
		"verified": func(f sample) {
			must(t, os.Chtimes(f.archived.Write(f.data).Path, longAgo, longAgo))
			lofar.Do("verify", f.archived, "--adler32", site.Sum(f.data))
		},
		"moved/a": func(sample) { lofar.Run("mv", "early", "moved").Want(0) },
	} {
		f := inPool(s, name, 100)
		if name == "moved/a" {
			lofar.Do("store", f.source, "early/a")
		}
		id := failedJob(lofar, 3, "remove", f.archived)
		arrive(f)
		wantSkipped(t, lofar, id, "--state", "failed", "--path", f.archived.Path)
		f.archived.Want(f.data)

		lofar.Run("retry", id).Want(0)
		lofar.Await(id, "done")
		f.archived.WantAbsent()
	}
}

func TestARetryByAFilterRemovesNoFileThatALaterStoreVouchesFor(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 100)
	id := lofar.Submit("remove", f.archived, "--hold")
	lofar.Run("cancel", id).Want(0)
	store := lofar.Submit("store", s.Pool.File("copy").Write(f.data), f.archived, "--hold")
	wantSkipped(t, lofar, id, "--state", "cancelled")
	lofar.Run("resume", store).Want(0)
	lofar.Await(store, "done")
	wantSkipped(t, lofar, id, "--state", "cancelled")
	f.archived.Want(f.data)
}

func TestARetryByAFilterReplacesNoNewerFile(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	late := s.Pool.File("late")
	id := failedJob(lofar, 3, "store", late, "a", "--replace")
	f := onDisk(s, "a", 100)
	late.Write([]byte("outdated"))
	wantSkipped(t, lofar, id, "--state", "failed", "--kind", "store")
	f.archived.Want(f.data)

	id = failedJob(lofar, 3, "restore", "b", f.back, "--replace")
	onDisk(s, "b", 200)
	f.back.Write(f.data)
	wantSkipped(t, lofar, id, "--state", "failed", "--kind", "restore")
	f.back.Want(f.data)
}

func TestARetryByAFilterTakesWhatIsNotOutdatedAndCancelledJobsOnlyIfAsked(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	removed, replaced, restored := onDisk(s, "a", 100), onDisk(s, "b", 100), onDisk(s, "c", 100)
	for _, words := range [][]any{
		{"remove", removed.archived},
		{"store", removed.source, replaced.archived, "--replace"},
		{"restore", restored.archived, restored.back, "--replace"},
	} {
		lofar.Submit(append(words, "--hold", "--name", "night")...)
	}
	lofar.Run("cancel", "--name", "night").Want(0)
	lofar.Run("retry", "--name", "night").Want(0, "0 jobs queued again", "add --state cancelled")
	removed.archived.Want(removed.data)

	lofar.Run("retry", "--name", "night", "--state", "cancelled").Want(0, "3 jobs queued again")
	lofar.Run("wait", "--name", "night").Want(0)
	removed.archived.WantAbsent()
	replaced.archived.Want(removed.data)
	restored.back.Want(restored.data)
}
