package disk

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

func (s *site) undelete(name, id string) error { return s.Undelete(s.path(name), id, s.attempt(), nil) }

func (s *site) expire(ctx context.Context, now time.Time) (gone []Entry, err error) {
	err = s.Expire(ctx, now, func(due []Entry) error {
		gone = append(gone, due...)
		return nil
	})
	return gone, err
}

func (s *site) wantExpired(now time.Time, want int) {
	s.t.Helper()
	if gone, err := s.expire(s.t.Context(), now); err != nil || len(gone) != want {
		s.t.Fatalf("Expire = %v, %v; want %d entries", gone, err, want)
	}
}

func TestEveryVersionCanBeBroughtBack(t *testing.T) {
	s := newSite(t)
	s.store("dir/a", "first")
	before := s.stat("dir/a")
	s.store("dir/a", "second")
	s.remove("dir/a")
	wantCode(t, "a second Remove", s.Remove(s.path("dir/a"), s.attempt(), bob, nil), job.ErrNotFound)
	testutil.Must(t, os.Remove(s.path("dir")))

	entries := s.entries()
	for i, want := range []Entry{{User: "ann", Size: 5, Replaced: true}, {User: "bob", Size: 6}} {
		got := entries[i]
		want.ID, want.Path, want.Removed, want.Expires = got.ID, s.path("dir/a"), got.Removed, got.Removed.Add(14*24*time.Hour)
		want.File = s.inTrash("*-" + got.ID + "/data")[0]
		if want.label = got.label; got != want {
			t.Errorf("entry %d is %+v, want %+v", i, got, want)
		}
	}

	testutil.Must(t, s.undelete("dir/a", ""))
	s.wantContent("dir/a", "second")
	wantCode(t, "Undelete to a taken name", s.undelete("dir/a", ""), job.ErrConflict)
	s.remove("dir/a")
	testutil.Must(t, s.undelete("dir/a", entries[0].ID))
	s.wantContent("dir/a", "first")
	if after := s.stat("dir/a"); !after.ModTime.Equal(before.ModTime) || (after.Record == nil) != (before.Record == nil) {
		t.Errorf("the file was %+v and is %+v", before, after)
	}
	s.wantTidy("second")
}

func TestAnEntryBelongsToItsPath(t *testing.T) {
	s := newSite(t)
	s.store("theirs/a", "data")
	s.remove("theirs/a")
	id := s.entries()[0].ID
	for _, c := range [][2]string{{"mine/a", ""}, {"mine/a", id}, {"theirs/a", id[:len(id)-1]}, {"theirs/a", "../" + id}} {
		wantCode(t, "Undelete of "+c[0]+" "+c[1], s.undelete(c[0], c[1]), job.ErrNotFound)
	}
	_, err := s.Stat(s.path("mine"))
	wantCode(t, "Stat of a directory that nothing needed", err, job.ErrNotFound)
	s.wantTidy("data")
}

func TestUndeleteNeverOverwrites(t *testing.T) {
	onBothKinds(t, func(t *testing.T, newSite func(*testing.T) *site) {
		s := newSite(t)
		s.store("a", "old")
		s.remove("a")
		err := s.Undelete(s.path("a"), "", s.attempt(), func(int64) error { return s.intrude("a") })
		wantCode(t, "Undelete", err, job.ErrConflict)
		s.wantContent("a", "intruder")
		s.wantTidy("old")
	})
}

func TestEntriesStayApartWhenJobIDsAreReused(t *testing.T) {
	s := newSite(t)
	for _, content := range []string{"first", "second"} {
		s.jobs = 0
		s.store("a", content)
		s.remove("a")
	}
	s.wantTidy("first", "second")
}

func TestALinkThatTakesTheNameIsNotTrashed(t *testing.T) {
	s := newSite(t)
	s.store("a", "data")
	err := s.Remove(s.path("a"), s.attempt(), bob, func() error {
		return errors.Join(os.Rename(s.path("a"), s.path("b")), os.Symlink("b", s.path("a")))
	})
	wantCode(t, "Remove", err, job.ErrFailed)
	s.wantTidy()
}

func TestAFileOnAnotherFileSystemThanTheTrashStays(t *testing.T) {
	s := newSite(t)
	testutil.Must(t, os.Mkdir(s.path("sub"), 0o755))
	mount(t, s.path("sub"), "tmpfs", "size=1m")
	s.store("sub/a", "old")
	wantCode(t, "Remove", s.Remove(s.path("sub/a"), s.attempt(), bob, nil), job.ErrImpossible)
	wantCode(t, "a replace", upload(s.Disk, s.path("sub/a"), "new", s.attempt(), Commit{Replace: true}), job.ErrImpossible)
	s.wantContent("sub/a", "old")
	s.wantTidy()
}

func TestEntriesExpireByTimeOfRemoval(t *testing.T) {
	s := newSite(t)
	s.wantExpired(time.Now(), 0)
	s.store("a", "data")
	touchAt(t, s.path("a"), time.Unix(1e9, 0))
	start := time.Now()
	s.remove("a")
	directory := strings.TrimSuffix(s.inTrash("*.json")[0], labelSuffix)

	// The disk's clock is behind ours.
	touchAt(t, directory, start.Add(-time.Hour))
	s.wantExpired(start.Add(s.keep-time.Nanosecond), 0)

	// The DM slept for an hour between writing the label and moving the file.
	touchAt(t, directory, start.Add(time.Hour).Truncate(time.Second))
	s.wantExpired(start.Add(s.keep+time.Minute), 0)

	expires := s.entries()[0].Expires
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := s.expire(stopped, expires); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Expire gave %v", err)
	}
	s.wantExpired(expires.Add(-time.Nanosecond), 0)
	s.wantExpired(expires, 1)
	s.wantTidy()
}

func TestAbandonedEntriesAreSweptAfterADay(t *testing.T) {
	s := newSite(t)
	for _, lost := range []string{"nothing", "label", "folder"} {
		e, err := s.newEntry(s.path(lost), s.attempt(), label{User: "bob"})
		testutil.Must(t, err)
		e.close()
		if suffix, ok := map[string]string{"label": labelSuffix, "folder": ""}[lost]; ok {
			testutil.Must(t, os.Remove(s.inTrash(e.name + suffix)[0]))
		}
	}
	s.wantExpired(time.Now().Add(time.Hour), 0)
	if parts := s.inTrash("*"); len(parts) != 4 || len(s.entries()) != 0 {
		t.Fatalf("the trash has the parts %q and lists %v", parts, s.entries())
	}
	s.wantExpired(time.Now().Add(25*time.Hour), 0)
	s.wantTidy()
}

func TestAnEntryThatCannotBeReadIsKeptAndHidesNoOther(t *testing.T) {
	for label, want := range map[string]error{`{"format":2}`: errNewer, `{"format":1}`: errDamaged, "": errDamaged} {
		s := newSite(t)
		s.store("odd", "odd")
		s.remove("odd")
		testutil.Must(t, os.WriteFile(s.inTrash("*.json")[0], []byte(label), 0o600))
		s.store("plain", "plain")
		s.remove("plain")

		var errs []error
		for _, err := range s.Trash(t.Context(), s.root) {
			errs = append(errs, err)
		}
		if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], want) {
			t.Errorf("with the label %q, Trash gave %v", label, errs)
		}
		if err := s.undelete("odd", ""); !errors.Is(err, want) {
			t.Errorf("with the label %q, Undelete gave %v", label, err)
		}
		gone, err := s.expire(t.Context(), time.Now().Add(2*s.keep))
		if len(gone) != 1 || (err == nil) != errors.Is(want, errNewer) || strings.Join(s.trashed(), " ") != "odd" {
			t.Errorf("with the label %q, Expire gave %v, %v and left %q", label, gone, err, s.trashed())
		}
	}
}

func TestANewerEntryIsNotTakenForAnEmptyOne(t *testing.T) {
	s := newSite(t)
	e, err := s.newEntry(s.path("a"), s.attempt(), label{User: "bob"})
	testutil.Must(t, err)
	e.close()
	testutil.Must(t, os.WriteFile(s.inTrash("*.json")[0], []byte(`{"format":2}`), 0o600))
	s.wantExpired(time.Now().Add(2*s.keep), 0)
	if parts := s.inTrash("*"); len(parts) != 2 {
		t.Errorf("the trash has the parts %q", parts)
	}
}
