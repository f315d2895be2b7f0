package disk

import (
	"errors"
	"io/fs"
	"os"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestAMoveKeepsTheRecordAndTrashesWhatItReplaces(t *testing.T) {
	onBothKinds(t, func(t *testing.T, newSite func(*testing.T) *site) {
		s := newSite(t)
		s.store("a", "moved")
		s.store("dir/b", "old")
		wantCode(t, "a move to a taken name", s.Move(s.path("a"), s.path("dir/b"), s.attempt(), "ann", false, nil), job.ErrConflict)
		wantCode(t, "a move to a missing directory", s.Move(s.path("a"), s.path("no/b"), s.attempt(), "ann", true, nil), job.ErrNotFound)
		refuse := func() error { return job.ErrCancelled }
		wantCode(t, "a move that is not permitted", s.Move(s.path("a"), s.path("dir/b"), s.attempt(), "ann", true, refuse), job.ErrCancelled)
		s.wantContent("dir/b", "old")
		s.wantTidy()

		testutil.Must(t, s.Move(s.path("a"), s.path("c"), s.attempt(), "ann", false, nil))
		testutil.Must(t, s.Move(s.path("c"), s.path("dir/b"), s.attempt(), "ann", true, nil))
		s.wantContent("a", "")
		s.wantContent("c", "")
		s.wantContent("dir/b", "moved")
		s.wantTidy("old")
		if info := s.stat("dir/b"); info.Record == nil || info.Links != 1 {
			t.Errorf("the file is now %+v", info)
		}
	})
}

var moveSteps = []string{"move.link", "upload.entry", "upload.trash", "upload.rename", "move.syncdirs", "move.unlink"}

func TestAMoveThatFailsLosesNothingAndCanBeRepeated(t *testing.T) {
	for _, step := range moveSteps {
		s := newSite(t)
		s.store("a", "moved")
		s.store("b", "old")
		if s.dm(at(step, func() error { return errors.New("boom") })).Move(s.path("a"), s.path("b"), s.attempt(), "ann", true, nil) == nil {
			t.Fatalf("%s was never reached", step)
		}
		s.wantContent("a", "moved")
		testutil.Must(t, s.Move(s.path("a"), s.path("b"), s.attempt(), "ann", true, nil))
		s.wantContent("a", "")
		s.wantContent("b", "moved")
		s.wantTidy("old")
	}
}

func TestAFencedMoveChangesNoName(t *testing.T) {
	for _, step := range moveSteps[2:] { // those after the permission
		s := newSite(t)
		s.store("a", "moved")
		s.store("b", "old")
		a, b := s.attempt(), ""
		err := s.dm(at(step, func() error {
			_, fromErr := s.Fence(s.path("a"), a)
			_, toErr := s.Fence(s.path("b"), a)
			b = s.content("b")
			return errors.Join(fromErr, toErr)
		})).Move(s.path("a"), s.path("b"), a, "ann", true, nil)
		if !errors.Is(err, errFenced) {
			t.Errorf("at %s: %v", step, err)
		}
		s.wantContent("a", "moved")
		s.wantContent("b", b)
	}
}

func TestAnUploadIntoADirectoryThatMovesDoesNotSucceed(t *testing.T) {
	for _, step := range []string{"upload.write", "upload.rename", "upload.syncdirs"} {
		s := newSite(t)
		d := s.dm(at(step, func() error {
			testutil.Must(t, s.Move(s.path("dir"), s.path("elsewhere"), s.attempt(), "bob", false, nil))
			return os.MkdirAll(s.path("dir/sub"), 0o755)
		}))
		if err := upload(d, s.path("dir/sub/a"), "new", s.attempt(), Commit{}); !errors.Is(err, errChanged) {
			t.Errorf("after a move at %s: %v", step, err)
		}
		s.wantTidy()
	}
}

func TestLinksAreNeitherMovedNorChanged(t *testing.T) {
	s := newSite(t)
	s.store("dir/sub/a", "a")
	testutil.Must(t, os.Symlink("a", s.path("dir/sub/link")))
	link := s.path("dir/sub/link")
	for what, err := range map[string]error{
		"moving it":            s.Move(link, s.path("b"), s.attempt(), "ann", true, nil),
		"moving onto it":       s.Move(s.path("dir/sub/a"), link, s.attempt(), "ann", true, nil),
		"moving its directory": s.Move(s.path("dir"), s.path("b"), s.attempt(), "ann", true, nil),
		"Chmod":                s.Chmod(link, 0o777), "Chtimes": s.Chtimes(link, time.Now()), "Touch": s.Touch(link),
		"Mkdir": s.Mkdir(link, nil, true), "Rmdir": s.Rmdir(link, bob),
	} {
		wantCode(t, what, err, job.ErrDenied)
	}
}

func TestModesAndTimesLeaveTheRecordValid(t *testing.T) {
	s := newSite(t)
	when := time.Date(2020, 3, 28, 0, 44, 0, 5, time.UTC)
	testutil.Must(t, upload(s.Disk, s.path("a"), "a", s.attempt(), Commit{Mode: new(fs.ModeSetuid | 0o440), ModTime: when}))
	if info := s.stat("a"); info.Mode != 0o440 || !info.ModTime.Equal(when) || info.Record == nil {
		t.Errorf("after Commit: %+v", info)
	}
	testutil.Must(t, s.Chtimes(s.path("a"), when.Add(time.Hour)))
	testutil.Must(t, s.Touch(s.path("a")))
	if info := s.stat("a"); info.Mode != 0o440 || !info.ModTime.Equal(when.Add(time.Hour)) || !info.Untouched() {
		t.Errorf("after Chtimes: %+v", info)
	}

	touchAt(t, s.path("a"), when)
	testutil.Must(t, s.Chtimes(s.path("a"), when.Add(2*time.Hour)))
	if s.stat("a").Untouched() {
		t.Error("Chtimes hid that another program has touched the file")
	}
}
