package disk

import (
	"errors"
	"fmt"
	"hash/adler32"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"gridms/mover/internal/cache"
	"gridms/mover/internal/cachetest"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestPiecesComeInAnyOrderFromManyWriters(t *testing.T) {
	const piece = 4099
	for _, size := range []int{0, 1, piece, 50*piece + 7} {
		s := newSite(t)
		data := make([]byte, size)
		rand.NewChaCha8([32]byte{}).Read(data)
		u, err := s.Create(s.path("new/folders/a"), s.attempt())
		testutil.Must(t, err)
		var writers sync.WaitGroup
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(size/piece + 1) {
			writers.Go(func() {
				if _, err := u.WriteAt(data[i*piece:min(size, (i+1)*piece)], int64(i*piece)); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()

		var permitted Info
		testutil.Must(t, u.Commit(Commit{Size: int64(size), Permit: func(info Info, _ bool) error {
			permitted = info
			_, err := s.Stat(s.path("new/folders/a"))
			wantCode(t, "Stat before the permit", err, job.ErrNotFound)
			return nil
		}}))
		testutil.Must(t, u.Abort())
		if _, err := u.WriteAt([]byte("late"), int64(size)); !errors.Is(err, errEnded) {
			t.Errorf("a write after Commit gave %v", err)
		}

		s.wantContent("new/folders/a", string(data))
		if uint32(permitted.Record.Adler32) != adler32.Checksum(data) || !permitted.ModTime.Equal(s.stat("new/folders/a").ModTime) {
			t.Errorf("for %d bytes Permit saw %+v, %+v", size, permitted, permitted.Record)
		}
		s.wantTidy()
	}
}

func TestAFlawedUploadIsNeverPublished(t *testing.T) {
	for name, c := range map[string]struct {
		offsets []int64 // of pieces of two bytes
		size    int64
		code    job.Code
	}{
		"gap":        {[]int64{0, 4}, 6, job.ErrMismatch},
		"stray tail": {[]int64{0, 4}, 2, job.ErrMismatch},
		"short":      {[]int64{0}, 3, job.ErrMismatch},
		"long":       {[]int64{0, 2}, 3, job.ErrMismatch},
		"overlap":    {[]int64{0, 1, 2}, 4, job.ErrFailed},
		"negative":   {[]int64{0, -2}, 2, job.ErrFailed},
	} {
		s := newSite(t)
		u, err := s.Create(s.path("a"), s.attempt())
		testutil.Must(t, err)
		for _, off := range c.offsets {
			u.WriteAt([]byte("xy"), off)
		}
		wantCode(t, name, u.Commit(Commit{Size: c.size}), c.code)
		testutil.Must(t, u.Abort())
		s.wantContent("a", "")
		s.wantTidy()
	}
}

func TestAFailedFsyncIsNotTriedAgain(t *testing.T) {
	s := newSite(t)
	fault := error(unix.EIO)
	u, err := s.dm(at("upload.fsync", func() error { return fault })).Create(s.path("a"), s.attempt())
	testutil.Must(t, err)
	defer u.Abort()
	for range 2 {
		if err := u.Commit(Commit{}); !errors.Is(err, unix.EIO) {
			t.Fatalf("Commit gave %v", err)
		}
		fault = nil
	}
}

func TestAnAbortedUploadCannotBeCommitted(t *testing.T) {
	s := newSite(t)
	u, err := s.Create(s.path("a"), s.attempt())
	testutil.Must(t, err)
	testutil.Must(t, u.Abort())
	if err := u.Commit(Commit{}); !errors.Is(err, errEnded) {
		t.Errorf("Commit gave %v", err)
	}
	s.wantTidy()
}

func TestALeftoverTemporaryFileIsNotWrittenTo(t *testing.T) {
	s := newSite(t)
	s.store("precious", "data")
	a := s.attempt()
	testutil.Must(t, os.Link(s.path("precious"), s.path(a.TempName())))
	wantCode(t, "the store", upload(s.Disk, s.path("a"), "new", a, Commit{}), job.ErrFailed)
	s.wantContent("precious", "data")
}

func TestATakenNameIsRefusedBeforeThePermit(t *testing.T) {
	s := newSite(t)
	s.store("a", "old")
	c := Commit{Permit: func(Info, bool) error { return errors.New("asked") }}
	wantCode(t, "the store", upload(s.Disk, s.path("a"), "new", s.attempt(), c), job.ErrConflict)
	s.wantContent("a", "old")
	s.wantTidy()
}

// race uploads "0", "1" … to one name, and lets them all go once each has its permit.
func (s *site) race(name string, replace bool) []error {
	errs := make([]error, 8)
	var permitted, done sync.WaitGroup
	permitted.Add(len(errs))
	for i := range errs {
		a, arrive := s.attempt(), sync.OnceFunc(permitted.Done)
		done.Go(func() {
			defer arrive()
			errs[i] = upload(s.dm(nil), s.path(name), strconv.Itoa(i), a, Commit{Replace: replace, Permit: func(Info, bool) error {
				arrive()
				permitted.Wait()
				return nil
			}})
		})
	}
	done.Wait()
	return errs
}

func TestOfRacingStoresOneWins(t *testing.T) {
	onBothKinds(t, func(t *testing.T, newSite func(*testing.T) *site) {
		s := newSite(t)
		errs := s.race("new/folder/a", false)
		winner := slices.Index(errs, nil)
		s.wantContent("new/folder/a", strconv.Itoa(winner))
		for _, err := range slices.Delete(errs, winner, winner+1) {
			wantCode(t, "a loser", err, job.ErrConflict)
		}
		s.wantTidy()
	})
}

func TestRacingReplacesLoseNothing(t *testing.T) {
	s := newSite(t)
	s.store("a", "old")
	want := []string{"old"}
	for i, err := range s.race("a", true) {
		if err == nil {
			want = append(want, strconv.Itoa(i))
		}
	}
	kept := append(s.trashed(), s.content("a"))
	if len(want) == 1 || slices.ContainsFunc(want, func(c string) bool { return !slices.Contains(kept, c) }) {
		t.Errorf("%q were stored, and %q are kept", want, kept)
	}
}

// intrude puts a file under name, as a program that knows no trash would.
func (s *site) intrude(name string) error {
	return errors.Join(os.WriteFile(s.path("x"), []byte("intruder"), 0o644), os.Rename(s.path("x"), s.path(name)))
}

func TestReplaceSparesAFileThatIsNotInTheTrash(t *testing.T) {
	onBothKinds(t, func(t *testing.T, newSite func(*testing.T) *site) {
		s := newSite(t)
		s.store("taken", "old")
		for _, name := range []string{"taken", "free"} {
			d := s.dm(at("upload.rename", func() error { return s.intrude(name) }))
			wantCode(t, name, upload(d, s.path(name), "new", s.attempt(), Commit{Replace: true}), job.ErrFailed)
			s.wantContent(name, "intruder")
		}
	})
}

func TestReplaceKeepsAFileThatCameAtTheLastInstant(t *testing.T) {
	for _, fault := range []error{nil, unix.EIO} {
		s := newSite(t)
		s.store("a", "old")
		d := s.dm(at("upload.unlink", func() error { return fault }))
		d.renameat2 = func(fromDir int, from string, toDir int, to string, flags uint) error {
			testutil.Must(t, s.intrude("a"))
			return unix.Renameat2(fromDir, from, toDir, to, flags)
		}
		if err := upload(d, s.path("a"), "new", s.attempt(), Commit{Replace: true}); !errors.Is(err, fault) {
			t.Errorf("the store gave %v, want %v", err, fault)
		}
		s.wantContent("a", "new")
		s.wantTidy("intruder")
	}
}

func TestAStoreFailsIfItsDirectoryIsMovedAway(t *testing.T) {
	for step, moved := range map[string]string{"upload.rename": "", "upload.syncdirs": "data"} {
		s := newSite(t)
		d := s.dm(at(step, func() error {
			return errors.Join(os.Rename(s.path("dir"), s.path("moved")), os.Mkdir(s.path("dir"), 0o755))
		}))
		wantCode(t, step, upload(d, s.path("dir/a"), "data", s.attempt(), Commit{}), job.ErrFailed)
		s.wantContent("moved/a", moved)
	}
}

func TestAFullDiskLosesNothing(t *testing.T) {
	s := siteAt(t, mount(t, t.TempDir(), "tmpfs", "size=1m"))
	s.store("a", "old")
	u, err := s.Create(s.path("big"), s.attempt())
	testutil.Must(t, err)
	_, err = u.WriteAt(make([]byte, 2<<20), 0)
	wantCode(t, "the write", err, job.ErrUnavailable)
	if msg := fmt.Sprint(err); !strings.Contains(msg, "full") || !strings.Contains(msg, s.path("big")) {
		t.Errorf("the reason is %q", msg)
	}
	if free, total, err := s.Space(); free != 0 || total != 1<<20 || err != nil {
		t.Errorf("Space = %d, %d, %v", free, total, err)
	}
	wantCode(t, "Commit", u.Commit(Commit{Size: 2 << 20}), job.ErrUnavailable)
	wantCode(t, "Remove", s.Remove(s.path("a"), s.attempt(), bob, nil), job.ErrUnavailable)
	wantCode(t, "a replace", upload(s.Disk, s.path("a"), "", s.attempt(), Commit{Replace: true}), job.ErrUnavailable)
	testutil.Must(t, u.Abort())
	s.wantContent("a", "old")
	s.wantTidy()

	s.store("a", "new")
	s.wantTidy("old")
}

func TestTransfersDoNotFloodThePageCache(t *testing.T) {
	testutil.Slow(t)
	s := newSite(t)
	var fs unix.Statfs_t
	testutil.Must(t, unix.Statfs(s.root, &fs))
	if fs.Type != unix.EXT4_SUPER_MAGIC && fs.Type != unix.XFS_SUPER_MAGIC {
		t.Skip("needs the temporary directory on ext4 or XFS")
	}
	const size, most = 3 * cache.Lag, cache.Lag + 2*cache.Window
	a := s.attempt()
	u, err := s.Create(s.path("a"), a)
	testutil.Must(t, err)
	defer u.Abort()
	piece := make([]byte, size/96)
	for i := range 96 {
		_, err := u.WriteAt(piece, int64((i^3)*len(piece)))
		testutil.Must(t, err)
	}
	if n := cachetest.Cached(t, s.path(a.TempName()), size); n > most {
		t.Errorf("writing left %d of %d bytes in the cache", n, size)
	}
	testutil.Must(t, u.Commit(Commit{Size: size}))

	f, err := s.Open(s.path("a"))
	testutil.Must(t, err)
	defer f.Close()
	if n, err := io.Copy(io.Discard, io.NewSectionReader(f, 0, size+1)); n != size || err != nil {
		t.Fatalf("read %d bytes, %v", n, err)
	}
	if n := cachetest.Cached(t, s.path("a"), size); n > most {
		t.Errorf("reading left %d of %d bytes in the cache", n, size)
	}
}
