package disk

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/checksum"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func siteWithRecords(t *testing.T) *site {
	s := newSite(t)
	if err := unix.Setxattr(s.root, recordAttr, []byte("?"), 0); err != nil {
		t.Skipf("needs extended attributes in the temporary directory: %v", err)
	}
	return s
}

func (s *site) open(d *Disk, name string) *File {
	s.t.Helper()
	f, err := d.Open(s.path(name))
	testutil.Must(s.t, err)
	s.t.Cleanup(func() { f.Close() })
	return f
}

func checksums(content string) checksum.Set {
	hasher := checksum.NewHasher(false)
	hasher.Write([]byte(content))
	return hasher.Set()
}

func TestTheChecksumsAreRecordedHoweverLongTheSource(t *testing.T) {
	s := siteWithRecords(t)
	source := job.Source{FES: "pool01", Path: "/pool/a", ModTime: time.Unix(1e9, 0).UTC(), CRC32C: 7, Fresh: true}
	long := job.Source{FES: "pool01", Path: strings.Repeat("/<", 2047)}
	for given, want := range map[job.Source]job.Source{source: source, long: {}} {
		testutil.Must(t, upload(s.Disk, s.path("a"), "hello", s.attempt(), Commit{Source: given, Replace: true}))
		if got := s.stat("a").Record; got == nil || got.CRC32C == nil || !got.Matches(checksums("hello")) || got.Source != want {
			t.Errorf("the record is %+v, want the source %+v", got, want)
		}
	}
}

func TestARecordHoldsWhateverBecomesOfTheFile(t *testing.T) {
	const good = `{"format":1,"adler32":"062c0215","size":5,"mtime":"2001-09-09T01:46:40Z"}`
	edited := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	s := siteWithRecords(t)
	s.store("a", "hello")
	touchAt(t, s.path("a"), time.Unix(1e9, 0))
	type verdict struct{ read, untouched, damaged, checkable bool }
	garbled, newer := verdict{damaged: true, checkable: true}, verdict{}
	for record, want := range map[string]verdict{
		good:                                   {read: true, untouched: true, checkable: true},
		edited(`40Z`, `40.000000001Z`):         {read: true, checkable: true},
		edited(`"size":5`, `"size":6`):         {read: true, damaged: true, checkable: true},
		edited(`}`, `,"damaged":"it is bad"}`): {read: true, damaged: true, checkable: true},
		edited(`"format":1`, `"format":2`):     newer,
		strings.Repeat("x", maxRecord+1):       newer,
		edited(`"format":1,`, ``):              garbled,
		edited(`"adler32":"062c0215",`, ``):    garbled,
		edited(`062c0215`, `062c02!5`):         garbled,
		edited(`"size":5,`, ``):                garbled,
		good[:40]:                              garbled,
		"":                                     garbled,
		"null":                                 garbled,
	} {
		testutil.Must(t, unix.Setxattr(s.path("a"), recordAttr, []byte(record), 0))
		f := s.open(s.Disk, "a")
		if got := (verdict{f.Record != nil, f.Untouched(), f.Damaged(), f.Checkable() == nil}); got != want {
			t.Errorf("%.100s gave %+v, want %+v", record, got, want)
		}
	}
}

func TestAnOldFileGetsARecordUnlessItChangesOrHasANewerOne(t *testing.T) {
	s := siteWithRecords(t)
	testutil.Must(t, os.WriteFile(s.path("a"), []byte("hello"), 0o444))
	f := s.open(s.Disk, "a")
	record := Record{Set: checksums("hello"), ModTime: f.ModTime}
	testutil.Must(t, errors.Join(f.SetRecord(record), f.Sync(), f.Unchanged()))
	if got := s.stat("a"); !got.Untouched() || got.Mismatch(checksums("hello")) != "" || got.Mode != 0o444 {
		t.Errorf("the file is now %+v, with the record %+v", got, got.Record)
	}

	testutil.Must(t, unix.Setxattr(s.path("a"), recordAttr, []byte(`{"format":2}`), 0))
	testutil.Must(t, f.RereadRecord())
	wantCode(t, "SetRecord over a newer format", f.SetRecord(record), job.ErrImpossible)

	touchAt(t, s.path("a"), f.ModTime.Add(time.Second))
	for call, err := range map[string]error{"SetRecord": f.SetRecord(record), "Sync": f.Sync(), "Unchanged": f.Unchanged()} {
		wantCode(t, call+" of a changed file", err, job.ErrFailed)
	}
}

func TestADiskWithoutExtendedAttributesTakesFilesOnlyIfItIsToKeepNoRecords(t *testing.T) {
	s := siteAt(t, mount(t, t.TempDir(), "ramfs", ""))
	if err := upload(s.Disk, s.path("a"), "hello", s.attempt(), Commit{}); err == nil {
		t.Error("a file was stored without its record")
	}
	s.records = false
	s.store("a", "hello")
	testutil.Must(t, s.open(s.Disk, "a").SetRecord(Record{Set: checksums("hello")}))
	if info := s.stat("a"); info.Size != 5 || info.Record != nil {
		t.Errorf("Stat = %+v", info)
	}
}

func TestSyncFailsForAFileThatHasLostItsName(t *testing.T) {
	s := newSite(t)
	s.store("a", "old")
	f := s.open(s.Disk, "a")
	s.store("a", "new")
	wantCode(t, "Sync", f.Sync(), job.ErrFailed)
}

func TestFailuresOfAnOpenFileAreReported(t *testing.T) {
	s := newSite(t)
	s.store("a", "data")
	for step, call := range map[string]func(*File) error{
		"file.read":   func(f *File) error { _, err := f.ReadAt(make([]byte, 1), 0); return err },
		"file.record": func(f *File) error { return f.SetRecord(Record{}) },
		"file.sync":   (*File).Sync,
	} {
		err := call(s.open(s.dm(at(step, func() error { return unix.EIO })), "a"))
		if !errors.Is(err, unix.EIO) || !strings.Contains(err.Error(), s.path("a")) {
			t.Errorf("%s gave %v", step, err)
		}
	}
}
