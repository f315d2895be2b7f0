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
)

func siteWithRecords(t *testing.T) *site {
	s := newSite(t)
	if err := unix.Setxattr(s.root, recordAttr, []byte("?"), 0); err != nil {
		t.Skipf("needs extended attributes in the temporary folder: %v", err)
	}
	return s
}

func (s *site) open(d *Disk, name string) *File {
	s.t.Helper()
	f, err := d.Open(s.path(name))
	must(s.t, err)
	s.t.Cleanup(func() { f.Close() })
	return f
}

func TestTheSumIsRecordedHoweverLongTheSource(t *testing.T) {
	s := siteWithRecords(t)
	source := job.Source{FES: "pool01", Path: "/pool/a", ModTime: time.Unix(1e9, 0).UTC(), CRC32C: 7, Fresh: true}
	long := job.Source{FES: "pool01", Path: strings.Repeat("/<", 2047)}
	for given, want := range map[job.Source]job.Source{source: source, long: {}} {
		must(t, upload(s.Disk, s.path("a"), "hello", s.attempt(), Commit{Source: given, Replace: true}))
		if got := s.stat("a").Record; got == nil || *got != (Record{0x062c0215, want}) {
			t.Errorf("the record is %+v, want the source %+v", got, want)
		}
	}
}

func TestOnlyARecordThatFitsIsTrusted(t *testing.T) {
	const good = `{"format":1,"adler32":"062c0215","size":5,"mtime":"2001-09-09T01:46:40Z"}`
	s := siteWithRecords(t)
	s.store("a", "hello")
	setModTime(t, s.path("a"), time.Unix(1e9, 0))
	for _, record := range []string{
		good,
		strings.Replace(good, `"size":5`, `"size":6`, 1),
		strings.Replace(good, `40Z`, `40.000000001Z`, 1),
		strings.Replace(good, `"format":1`, `"format":2`, 1),
		strings.Replace(good, `"format":1,`, ``, 1),
		strings.Replace(good, `"adler32":"062c0215",`, ``, 1),
		strings.Replace(good, `062c0215`, `062c02!5`, 1),
		strings.Replace(good, `"size":5,`, ``, 1),
		good[:40], "", "null", strings.Repeat("x", maxRecord+1),
	} {
		must(t, unix.Setxattr(s.path("a"), recordAttr, []byte(record), 0))
		if got := s.stat("a").Record; (got != nil) != (record == good) {
			t.Errorf("%.100s was read as %+v", record, got)
		}
	}
}

func TestAnOldFileGetsARecordUnlessItChangesOrHasANewerOne(t *testing.T) {
	s := siteWithRecords(t)
	must(t, os.WriteFile(s.path("a"), []byte("hello"), 0o644))
	record := Record{Sum: checksum.Of([]byte("hello"))}
	f := s.open(s.Disk, "a")
	must(t, errors.Join(f.SetRecord(record), f.Sync(), f.Unchanged()))
	if got := s.stat("a").Record; f.Record != nil || got == nil || *got != record {
		t.Errorf("the record was %+v and is %+v", f.Record, got)
	}

	must(t, unix.Setxattr(s.path("a"), recordAttr, []byte(`{"format":2}`), 0))
	must(t, f.SetRecord(record))
	if s.stat("a").Record != nil {
		t.Error("a record of a newer format was overwritten")
	}

	setModTime(t, s.path("a"), f.ModTime.Add(time.Second))
	for call, err := range map[string]error{"SetRecord": f.SetRecord(record), "Sync": f.Sync(), "Unchanged": f.Unchanged()} {
		wantCode(t, call+" of a changed file", err, job.ErrFailed)
	}
}

func TestADiskWithoutExtendedAttributesKeepsNoRecords(t *testing.T) {
	s := siteAt(t, mount(t, t.TempDir(), "ramfs", ""))
	s.store("a", "hello")
	must(t, s.open(s.Disk, "a").SetRecord(Record{Sum: 1}))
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
