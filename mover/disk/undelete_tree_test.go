package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

var sftpClient = Remover{User: "bob", Client: true}

// plantTree makes the directory top, with files, empty directories, and a different mode and mtime for each directory.
func (s *site) plantTree(top string) {
	s.t.Helper()
	for _, name := range []string{"a", "b", "sub/c", "sub/deep/d", "private/e"} {
		s.store(top+"/"+name, name)
	}
	modes := map[string]fs.FileMode{
		".": 0o750, "sub": 0o775 | fs.ModeSetgid, "sub/deep": 0o711, "private": 0o700, "empty": 0o555, "only": 0o751, "only/empty": 0o770,
	}
	names := slices.Sorted(maps.Keys(modes))
	for _, name := range names {
		testutil.Must(s.t, os.MkdirAll(s.path(top+"/"+name), 0o755))
	}
	for i, name := range names {
		testutil.Must(s.t, os.Chmod(s.path(top+"/"+name), modes[name]))
		touchAt(s.t, s.path(top+"/"+name), time.Unix(1e9+int64(i), 123456789))
	}
}

// below returns the names at and below top, each directory after its contents.
func (s *site) below(top string) (names []string) {
	s.t.Helper()
	testutil.Must(s.t, missingOK(filepath.WalkDir(s.path(top), func(p string, _ fs.DirEntry, err error) error {
		if err == nil {
			names = append(names, strings.TrimPrefix(p, s.root+"/"))
		}
		return err
	})))
	slices.Reverse(names)
	return names
}

// picture describes every name at and below top, with its mode, mtime and content.
func (s *site) picture(top string) string {
	s.t.Helper()
	var lines []string
	for _, name := range s.below(top) {
		info, err := os.Lstat(s.path(name))
		testutil.Must(s.t, err)
		data, _ := os.ReadFile(s.path(name)) // a directory has none
		lines = append(lines, fmt.Sprintln(name, info.Mode(), info.ModTime().UnixNano(), string(data)))
	}
	return strings.Join(lines, "")
}

func (s *site) removeNames(by Remover, names ...string) {
	s.t.Helper()
	for _, name := range names {
		if s.stat(name).Mode.IsDir() {
			testutil.Must(s.t, s.Rmdir(s.path(name), by))
		} else {
			testutil.Must(s.t, s.Remove(s.path(name), s.attempt(), by, nil))
		}
	}
}

// recursively begins a recursive removal of the directory top.
func (s *site) recursively(top string) Remover {
	s.t.Helper()
	id, err := s.BeginRemoval(s.path(top), true)
	testutil.Must(s.t, err)
	return Remover{User: "bob", Removal: id}
}

func (s *site) removeTree(top string) { s.removeNames(s.recursively(top), s.below(top)...) }

// wait moves the disk's clock on.
func (s *site) wait(d time.Duration) {
	now := s.Now
	s.Now = func() time.Time { return now().Add(d) }
}

// undeleteTree does what a tree job does, but stops after the given number of files and directories, unless that is negative.
func (s *site) undeleteTree(top string, since time.Time, steps int) error {
	s.t.Helper()
	return s.undeleteTreeFor(Undeleter{Job: randomText(), Since: since}, top, steps)
}

func (s *site) undeleteTreeFor(by Undeleter, top string, steps int) (failures error) {
	s.t.Helper()
	ctx := s.t.Context()
	u, err := s.PlanUndelete(ctx, s.path(top), by)
	if err != nil {
		return err
	}
	var dirs []string
	testutil.Must(s.t, u.MakeDirectories(ctx, func(dir string, err error) error {
		dirs, failures = append(dirs, dir), errors.Join(failures, err)
		return nil
	}))
	step := func(do func() error) {
		if steps != 0 {
			steps, failures = steps-1, errors.Join(failures, do())
		}
	}
	unreadable, err := u.Files(ctx, func(e Entry) error {
		step(func() error { return s.undelete(strings.TrimPrefix(e.Path, s.root), e.ID) })
		return nil
	})
	testutil.Must(s.t, err)
	for _, dir := range slices.Backward(dirs) {
		step(func() error { return u.FinishDirectory(ctx, dir) })
	}
	return errors.Join(failures, unreadable)
}

func (s *site) wantUndone(top, want string) {
	s.t.Helper()
	testutil.Must(s.t, s.undeleteTree(top, time.Time{}, -1))
	if got := s.picture(top); got != want {
		s.t.Fatalf("after the undelete, %s is\n%swant\n%s", top, got, want)
	}
}

// The removal and the undelete are each interrupted at random places, and repeated.
func TestAnUndeleteUndoesTheNewestRemovalAndNoOther(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, s := rand.New(rand.NewPCG(seed, 0)), newSite(t)
			byClient := seed%3 == 0
			by := func() Remover {
				if byClient {
					return sftpClient
				}
				return s.recursively("d")
			}
			s.store("d/earlier", "earlier")
			s.store("d/a", "earlier a")
			s.removeNames(by(), s.below("d")...)
			s.store("d/on-purpose", "on purpose")
			s.store("d/b", "replaced")
			s.store("d/old/f", "old")
			s.remove("d/on-purpose")
			s.removeTree("d/old")
			s.plantTree("d")
			s.store("d2/a", "beside")
			want := s.picture("d")

			names := s.below("d")
			cut := random.IntN(len(names))
			s.removeNames(by(), names[:cut]...)
			s.removeNames(by(), "d2/a")
			if !byClient {
				s.wait(48 * time.Hour)
			}
			s.removeNames(by(), names[cut:]...)

			for range random.IntN(3) {
				testutil.Must(t, s.undeleteTree("d", time.Time{}, random.IntN(len(names))))
			}
			s.wantUndone("d", want)
			s.wantUndone("d", want)
			s.wantUndone("d/sub", s.picture("d/sub"))
			testutil.Equal(t, "the trash", strings.Join(s.trashed(), ","), "beside,earlier,earlier a,old,on purpose,replaced")
		})
	}
}

func TestAnInterruptedRemovalIsUndone(t *testing.T) {
	s := newSite(t)
	s.store("d/on-purpose", "data")
	s.remove("d/on-purpose")
	s.plantTree("d")
	want := s.picture("d")
	s.removeNames(s.recursively("d"), s.below("d")[:3]...)
	s.wantUndone("d", want)
	s.wantUndone("d", want)

	s.remove("d/a") // the undelete has finished the first removal, so the next one is not a repeat of that
	want = s.picture("d")
	s.removeTree("d")
	s.wantUndone("d", want)
}

func TestASubdirectoryCanComeBackFirst(t *testing.T) {
	for _, byClient := range []bool{false, true} {
		s := newSite(t)
		s.plantTree("d")
		want, sub, by := s.picture("d"), s.picture("d/sub"), sftpClient
		if !byClient {
			by = s.recursively("d")
		}
		for _, name := range s.below("d") {
			s.wait(maxPause * 3 / 4)
			s.removeNames(by, name)
		}
		s.wantUndone("d/sub", sub)
		testutil.Equal(t, "d/a", s.content("d/a"), "")
		s.wantUndone("d", want)
	}
}

func TestAPauseOrAnotherUserEndsAFileByFileRemoval(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"d/before", "d/anns", "d/a", "d/b"} {
		s.store(name, name)
	}
	s.removeNames(sftpClient, "d/before")
	s.wait(maxPause + time.Second)
	s.removeNames(Remover{User: "ann", Client: true}, "d/anns")
	s.removeNames(sftpClient, "d/a", "d/b")
	for range 2 {
		testutil.Must(t, s.undeleteTree("d", time.Time{}, -1))
		testutil.Equal(t, "the trash", strings.Join(s.trashed(), ","), "d/anns,d/before")
	}
}

func TestSinceWidensAnUndeleteToTheNewestVersionOfEachPath(t *testing.T) {
	s := newSite(t)
	s.store("d/too-old", "too old")
	s.remove("d/too-old")
	s.wait(time.Hour)
	since := s.Now()
	for _, file := range [][2]string{{"d/a", "a1"}, {"d/b", "b1"}, {"d/b", "b2"}} {
		s.store(file[0], file[1])
		s.remove(file[0])
	}
	s.store("d/a", "a2")
	s.removeTree("d")
	testutil.Must(t, s.undeleteTree("d", time.Time{}, -1))
	for range 2 {
		testutil.Must(t, s.undeleteTree("d", since, -1))
		s.wantContent("d/a", "a2")
		s.wantContent("d/b", "b2")
		testutil.Equal(t, "the trash", strings.Join(s.trashed(), ","), "a1,b1,too old")
	}
}

func TestAnUndeleteOverwritesNothing(t *testing.T) {
	s := newSite(t)
	s.plantTree("d")
	s.removeTree("d")
	s.store("d/a", "new")
	s.store("d/empty", "a file")
	testutil.Must(t, os.Chmod(s.path("d"), 0o701))
	if err := s.undeleteTree("d", time.Time{}, -1); !errors.Is(err, job.ErrConflict) {
		t.Fatalf("the undelete gave %v", err)
	}
	s.wantContent("d/a", "new")
	s.wantContent("d/empty", "a file")
	s.wantContent("d/sub/c", "sub/c")
	testutil.Equal(t, "the mode of d", s.stat("d").Mode.Perm(), 0o701)
	testutil.Equal(t, "the trash", strings.Join(s.trashed(), ","), "a")
}

func TestARepeatedUndeleteLeavesLaterChangesAlone(t *testing.T) {
	s := newSite(t)
	s.plantTree("d")
	want := s.picture("d")
	s.removeTree("d")
	s.wantUndone("d", want)
	s.removeNames(bob, "d/empty", "d/sub/c")
	s.wantUndone("d", s.picture("d"))
}

func TestAReadOnlyDirectoryComesBackReadOnly(t *testing.T) {
	s := newSite(t)
	s.store("d/a", "data")
	testutil.Must(t, os.Chmod(s.path("d"), 0o550))
	want, by := s.picture("d"), s.recursively("d")
	testutil.Must(t, s.OpenForRemoval(s.path("d"), by))
	testutil.Equal(t, "the mode for the removal", s.stat("d").Mode.Perm(), 0o750)
	s.removeNames(by, "d/a", "d")
	s.wantUndone("d", want)
	testutil.Must(t, os.Chmod(s.path("d"), 0o700)) // for the test's clean-up
}

// writeOldEntry puts a file into the trash as the first release did: with no tags, and none of the newer fields.
func (s *site) writeOldEntry(name, content string) {
	s.t.Helper()
	key := keyOf(name)
	dir := s.path(filepath.Join(filepath.Join(bucketOf(key)...), key+"-7-1-abcdefgh"))
	text := fmt.Sprintf(`{"format":1,"path":%q,"user":"bob","removed":%q}`, name, time.Now().Format(time.RFC3339Nano))
	testutil.Must(s.t, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+labelSuffix, []byte(text), 0o600),
		os.WriteFile(dir+"/"+dataName, []byte(content), 0o600)))
}

func TestEntriesOfTheFirstReleaseAreUndeleted(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"d/a", "d/sub/b", "other/c"} {
		s.writeOldEntry(name, name)
	}
	testutil.Must(t, s.undeleteTree("d", time.Time{}, -1))
	s.wantContent("d/a", "d/a")
	s.wantContent("d/sub/b", "d/sub/b")
	testutil.Equal(t, "the trash", strings.Join(s.trashed(), ","), "other/c")
}

func TestADamagedLabelFailsAnUndeleteAfterTheRestIsDone(t *testing.T) {
	s := newSite(t)
	s.store("d/a", "a")
	s.store("d/b", "b")
	s.removeTree("d")
	testutil.Must(t, os.WriteFile(s.inTrash(keyOf("d/a") + "*.json")[0], nil, 0o600))
	if err := s.undeleteTree("d", time.Time{}, -1); !errors.Is(err, errDamaged) {
		t.Errorf("the undelete gave %v", err)
	}
	s.wantContent("d/b", "b")
}

func TestMemosExpireAndArePurged(t *testing.T) {
	s := newSite(t)
	for _, top := range []string{"purged", "expired", "undone"} {
		testutil.Must(t, os.MkdirAll(s.path(top+"/empty"), 0o755))
		s.removeTree(top)
	}
	s.recursively("interrupted")
	testutil.Must(t, s.undeleteTree("undone", time.Time{}, -1))
	testutil.Must(t, s.PurgeDirectories(t.Context(), s.path("purged"), s.Now()))
	wantCode(t, "an undelete after the purge", s.undeleteTree("purged", time.Time{}, -1), job.ErrNotFound)

	s.wantExpired(time.Now().Add(s.keep-time.Minute), 0)
	testutil.Equal(t, "the names in the trash", len(s.inTrash("*")), 9)
	s.wantExpired(time.Now().Add(s.keep+time.Minute), 0)
	s.wantTidy()
}

func TestAPurgeAtAnyStepOfAnUndeleteGivesNoFalseSuccess(t *testing.T) {
	for _, step := range []string{"undelete.link", "undelete.rename", "undelete.syncdirs", "undelete.drop"} {
		s := newSite(t)
		s.store("a", "data")
		s.remove("a")
		listed := s.entries()[0]
		s.hook = at(step, func() error {
			_, err := s.Purge(listed)
			return err
		})
		err := s.undelete("a", "")
		if (err == nil) != (s.content("a") == "data") || (err == nil) == (step == "undelete.link") {
			t.Errorf("with a purge before %s, the undelete gave %v and the file holds %q", step, err, s.content("a"))
		}
		testutil.Must(t, os.Remove(s.inTrash(purgedMemo + "-*")[0]))
		s.wantTidy()
		if purged, err := s.Purge(listed); purged || err != nil {
			t.Errorf("a second purge gave %v, %v", purged, err)
		}
	}
}

func TestAJobKeepsItsChoiceOfRemoval(t *testing.T) {
	for _, since := range []time.Time{{}, time.Now().Add(-time.Hour)} {
		s, by := newSite(t), Undeleter{Job: "7", Since: since}
		s.store("d/a", "a")
		s.removeTree("d")
		testutil.Must(t, s.undeleteTreeFor(by, "d", 0))
		s.wait(time.Minute)
		s.store("d/b", "on purpose")
		s.removeTree("d")

		by.HasChosen = true
		testutil.Must(t, s.undeleteTreeFor(by, "d", -1))
		s.wantContent("d/a", "a")
		testutil.Equal(t, "the trash", strings.Join(s.trashed(), ","), "on purpose")
		wantCode(t, "a job whose choice has gone", s.undeleteTreeFor(Undeleter{Job: "8", HasChosen: true}, "d", -1), job.ErrNotFound)
	}
}

func TestAnUndeleteBringsBackTheRestOfAPartlyLostRemovalAndFails(t *testing.T) {
	for says, lose := range map[string]func(*site){
		"purged": func(s *site) {
			for e, err := range s.Trash(t.Context(), s.path("d/sub")) {
				testutil.Must(t, err)
				testutil.Equal(t, "purged", testutil.Value(s.Purge(e)), true)
			}
		},
		"d/empty": func(s *site) { testutil.Must(t, s.PurgeDirectories(t.Context(), s.path("d/empty"), s.Now())) },
		"expired": func(s *site) {
			s.wait(s.keep - maxPause/4)
			s.wantExpired(s.Now(), 1)
		},
	} {
		for _, byClient := range []bool{false, true} {
			s, by := newSite(t), sftpClient
			s.store("d/sub/first", "first")
			s.store("d/last", "last")
			testutil.Must(t, os.Mkdir(s.path("d/empty"), 0o755))
			if !byClient {
				by = s.recursively("d")
			}
			s.removeNames(by, "d/sub/first")
			s.wait(maxPause / 2)
			s.removeNames(by, "d/last", "d/sub", "d/empty", "d")
			lose(s)
			for range 2 {
				if err := s.undeleteTree("d", time.Time{}, -1); !errors.Is(err, job.ErrNotFound) || !strings.Contains(err.Error(), says) {
					t.Errorf("got %v, want an error that says %q", err, says)
				}
				s.wantContent("d/last", "last")
			}
		}
	}
}

func TestAPurgedRemovalDoesNotFailTheUndeleteOfALaterOne(t *testing.T) {
	s := newSite(t)
	s.store("d/a", "purged")
	s.removeTree("d")
	testutil.Value(s.Purge(s.entries()[0]))
	testutil.Must(t, s.PurgeDirectories(t.Context(), s.path("d"), s.Now()))
	s.store("d/b", "b")
	want := s.picture("d")
	s.remove("d/b")
	s.wantUndone("d", want)
}
