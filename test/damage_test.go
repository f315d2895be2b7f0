package test

import (
	"crypto/md5"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/test/site"
)

// A location is a line of "locate --json".
type location struct {
	Adler32, MD5 string
	Damaged      bool
}

func locate(c site.Client, f site.File) location {
	return site.JSON[location](c.Run("locate", "--json", f).Want(0))[0]
}

func md5Of(data []byte) string { return fmt.Sprintf("%x", md5.Sum(data)) }

// overwrite changes a file in place and keeps its mtime, as a failing disk would.
func overwrite(t *testing.T, path string, offset int64, data []byte) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(data, offset)
	must(t, err)
	must(t, file.Close())
	must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
}

// flipBit returns what the archived file holds afterwards.
func flipBit(t *testing.T, f sample) []byte {
	t.Helper()
	changed := append([]byte(nil), f.data...)
	changed[100] ^= 1
	overwrite(t, f.archived.Path, 100, changed[100:101])
	return changed
}

// wantDamaged checks that locate and status agree on whether a file is damaged.
func wantDamaged(t *testing.T, s *site.Site, f site.File, want bool) {
	t.Helper()
	equal(t, "whether locate calls "+f.Path+" damaged", locate(s.As("lofar"), f).Damaged, want)
	status := s.As("ops").Run("status")
	problem := false
	for line := range strings.Lines(status.Stdout) {
		problem = problem || strings.Contains(line, "PROBLEM") && strings.Contains(line, f.Path)
	}
	if problem != want {
		t.Fatalf("whether %v is a PROBLEM should be %t in %v", f, want, status)
	}
}

func TestStoringAGoodCopyRepairsARottenFile(t *testing.T) {
	for name, c := range map[string]struct {
		verified bool
		flags    []any
	}{
		"known, with every flag": {true, []any{"--replace", "--until", "tape", "--delete-source"}},
		"known, with no flag":    {true, nil},
		"unnoticed, replaced":    {false, []any{"--replace", "--delete-source"}},
		"unnoticed, moved":       {false, []any{"--delete-source"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, lofar := start(t, site.Options{})
			f := onTape(s, "a", miB)
			s.Tape.Rot(f.archived)
			if c.verified {
				lofar.Run("verify", f.archived).Want(4, f.archived.Path)
				s.Tape.Offline(f.archived)
			}
			lofar.Do(append([]any{"store", f.source, f.archived}, c.flags...)...)
			s.Tape.Offline(f.archived)
			lofar.Do("restore", f.archived, f.back)
			f.back.Want(f.data)
			wantDamaged(t, s, f.archived, false)
			lofar.Run("trash").Want(0, f.archived.Path)
			awaitAudit(t, auditOf(s.DM), "event", "removal", "path", f.archived.Path, "replaced", true)
		})
	}
}

func TestDCacheRepairsARottenFile(t *testing.T) {
	inBothModes(t, site.Options{}, func(t *testing.T, s *site.Site, p dcachePool) {
		f := p.precious("a", 300*kiB)
		p.flush(t.Context(), f).want(0)
		s.Tape.Offline(f.archived)
		s.Tape.Rot(f.archived)
		p.with("-replace").flush(t.Context(), f).want(0)
		s.Tape.Offline(f.archived)
		must(t, os.Remove(f.replica.Path))
		p.stage(t.Context(), f).want(0)
	})
}

func TestOnlyTheRecordedContentIsARepair(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	rotten := flipBit(t, f)
	for name, data := range map[string][]byte{"other": site.Data("other", 9000), "shorter": f.data[:10], "rotten too": rotten} {
		source := s.Pool.File(name).Write(data)
		lofar.Run("store", source, f.archived, "--delete-source").Want(5, "--replace")
		source.Want(data)
	}
	f.archived.Want(rotten)
	wantDamaged(t, s, f.archived, true)
	lofar.Do("store", f.source, f.archived)
	f.archived.Want(f.data)
	wantDamaged(t, s, f.archived, false)
}

func TestATruncatedFileFailsAndKeepsItsRecord(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	for _, size := range []int64{4096, 0} {
		f := onDisk(s, fmt.Sprint("cut-to-", size), 9000)
		must(t, os.Truncate(f.archived.Path, size))
		lofar.Run("restore", f.archived, f.back).Want(4, "another program")
		lofar.Run("restore", f.archived, f.back, "--adler32", site.Sum(f.data), "--size", 9000).Want(4)
		lofar.Run("verify", f.archived).Want(4)
		lofar.Run("md5sum", f.archived).Want(1)
		f.back.WantAbsent()
		withEachCopier(t, s, lofar, func(t *testing.T, c copier, _ string) { wantFailure(t, c.get(f.archived, f.back)) })
		equal(t, "the recorded checksum", locate(lofar, f.archived).Adler32, site.Sum(f.data))
		wantDamaged(t, s, f.archived, true)
		lofar.Do("remove", f.archived)
		equal(t, "whether a PROBLEM is left", strings.Contains(s.As("ops").Run("status").Stdout, "PROBLEM"), false)
	}
}

func TestARecordOutlivesTheMtime(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	sound, rotten := onDisk(s, "sound", 9000), onDisk(s, "rotten", 9000)
	flipBit(t, rotten)
	for _, f := range []sample{sound, rotten} { // as xfsrestore leaves them
		info, err := os.Stat(f.archived.Path)
		must(t, err)
		must(t, os.Chtimes(f.archived.Path, time.Time{}, info.ModTime().Truncate(time.Second)))
	}
	lofar.Run("restore", rotten.archived, rotten.back).Want(4)
	rotten.back.WantAbsent()
	equal(t, "the recorded checksum", locate(lofar, sound.archived).Adler32, site.Sum(sound.data))
	equal(t, "the remark", lofar.Do("restore", sound.archived, sound.back).Reason, "")
}

func TestDamageThatAdler32MissesIsFound(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	data := []byte("run_121")
	source := s.Pool.File("a").Write(data)
	spoilAndCheck := func(t *testing.T, archived site.File) {
		overwrite(t, archived.Path, 0, []byte("run_202"))
		lofar.Run("verify", archived).Want(4, "CRC-32C")
		lofar.Run("restore", archived, s.Pool.File("back/a"), "--adler32", site.Sum(data)).Want(4)
	}
	lofar.Do("store", source, s.Archive("lofar/a"))
	spoilAndCheck(t, s.Archive("lofar/a"))
	withEachCopier(t, s, lofar, func(t *testing.T, c copier, name string) {
		c.put(source, s.Archive("lofar/"+name)).Wait().Want(0)
		spoilAndCheck(t, s.Archive("lofar/"+name))
	})
}

func TestDamageStaysInSightUntilACleanRead(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	flipBit(t, f)
	lofar.Run("verify", f.archived).Want(4)
	s.DM.Stop()
	s.DM.Restart()
	moved := s.Archive("lofar/moved")
	lofar.Run("mv", f.archived, moved).Want(0)
	wantDamaged(t, s, moved, true)
	lofar.Run("locate", moved).Want(0, "PROBLEM", "damaged")

	overwrite(t, moved.Path, 0, f.data) // the disk was only misread
	lofar.Do("verify", moved)
	wantDamaged(t, s, moved, false)
}

func TestAChangedFileIsDeliveredOnlyToWhoAsksForTheChange(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f, changed := onDisk(s, "a", 9000), site.Data("changed", 500)
	must(t, os.WriteFile(f.archived.Path, changed, 0o644))
	lofar.Run("restore", f.archived, f.back, "--adler32", site.Sum(changed), "--json").Want(0, `"damaged":true`)
	f.back.Want(changed)
	wantDamaged(t, s, f.archived, true)

	lofar.Run("verify", f.archived, "--accept", "--adler32", "1").Want(4)
	wantDamaged(t, s, f.archived, true)
	lofar.Do("verify", f.archived, "--accept")
	wantDamaged(t, s, f.archived, false)
	equal(t, "the recorded checksum", locate(lofar, f.archived).Adler32, site.Sum(changed))
	awaitAudit(t, auditOf(s.DM), "event", "accept", "user", "lofar", "path", f.archived.Path, "was", site.Sum(f.data))
}

func TestAGarbledRecordIsDamage(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	must(t, unix.Setxattr(f.archived.Path, "user.gridms", []byte(`{"format":1,"adl`), 0))
	lofar.Run("restore", f.archived, f.back).Want(4, "garbled")
	wantDamaged(t, s, f.archived, true)
	lofar.Do("verify", f.archived, "--accept", "--adler32", site.Sum(f.data))
	lofar.Do("restore", f.archived, f.back)
}

func TestAFileWithNoRecordIsUnverifiedOnceAndThenRecorded(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 9000)
	f.archived.Write(f.data)
	lofar.Run("restore", f.archived, f.back, "--json").Want(0, `"unverified":true`)
	flipBit(t, f)
	lofar.Run("restore", f.archived, s.Pool.File("again")).Want(4)
}

func TestAnMD5IsCheckedAndRecorded(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f, wrong := inPool(s, "a", 300*kiB), md5Of(nil)
	lofar.Run("store", f.source, f.archived, "--md5", wrong).Want(4, "MD5")
	f.archived.WantAbsent()
	lofar.Input(fmt.Sprintf("source,destination,md5\n%s,%s,%s\n", f.source, f.archived, md5Of(f.data))).Run("store", "--batch").Want(0)
	equal(t, "the recorded MD5", locate(lofar, f.archived).MD5, md5Of(f.data))
	lofar.Run("verify", f.archived, "--md5", wrong).Want(4)
	s.Tape.Offline(f.archived)
	lofar.Run("restore", f.archived, f.back, "--md5", wrong).Want(4)
	equal(t, "the state after a refusal by the record", s.Tape.State(f.archived), "OFL")
	lofar.Do("restore", f.archived, f.back, "--md5", md5Of(f.data))
	wantDamaged(t, s, f.archived, false)
}

func TestWithoutRecordsAVerifyNeedsAChecksum(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Config: "disk.records = false"})
	f := onDisk(s, "a", 9000)
	flipBit(t, f)
	lofar.Run("verify", f.archived).Want(7, "--adler32")
	lofar.Run("restore", f.archived, f.back).Want(0, "unverified")
	lofar.Run("verify", f.archived, "--adler32", site.Sum(f.data)).Want(4)
}

func TestADownloadThatSkipsAheadGetsNoPartOfADamagedFile(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	f := onDisk(s, "a", miB)
	flipBit(t, f)
	f.back.Write(f.data[:4*kiB])
	wantFailure(t, copier{t, "sftp", s, lofar}.batch(fmt.Sprintf("reget %q %q", f.archived.Path, f.back.Path)), "damaged")
	f.back.Want(f.data[:4*kiB])
	wantDamaged(t, s, f.archived, true)
}

func TestDamageThatTheRecordCannotBeToldOfCountsAllTheSame(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := onTape(s, "a", miB)
	s.Tape.Rot(f.archived)
	s.DM.Arm("file.record", site.Fail)
	lofar.Run("verify", f.archived).Want(4)
	s.DM.Reach("file.record")
	wantDamaged(t, s, f.archived, true)
	s.Tape.Offline(f.archived)

	lofar.Do("store", f.source, f.archived)
	f.archived.Want(f.data)
	wantDamaged(t, s, f.archived, false)
}

func TestAFileWithNoRecordThatContradictsARequestIsNotRecorded(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 9000)
	f.archived.Write(f.data)
	flipBit(t, f)
	lofar.Run("verify", f.archived, "--adler32", site.Sum(f.data)).Want(4)
	wantDamaged(t, s, f.archived, true)
	lofar.Run("md5sum", f.archived).Want(1)
	lofar.Run("verify", f.archived).Want(4)

	f.archived.Write(f.data)
	lofar.Do("verify", f.archived, "--adler32", site.Sum(f.data))
	wantDamaged(t, s, f.archived, false)
}

func TestWaitingForAStoreFailsOnceItsFileIsDamaged(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 9000)
	id := lofar.Do("store", f.source, f.archived).ID
	flipBit(t, f)
	lofar.Run("verify", f.archived).Want(4)
	lofar.Run("wait", id).Want(4, "keep the source")
}

func TestAGoodTapeCopyMendsTheDisk(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := inPool(s, "a", 9000)
	lofar.Do("store", f.source, f.archived, "--until", "tape")
	flipBit(t, f)
	lofar.Run("verify", f.archived).Want(4)
	lofar.Run("dmput", "-r", "-w", f.archived).Want(0)
	lofar.Do("verify", f.archived)
	wantDamaged(t, s, f.archived, false)
}

func TestReplacingOrRepairingAFileKeepsItPrivate(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	lofar.Run("chmod", "600", f.archived).Want(0)
	flipBit(t, f)
	for _, line := range []string{fmt.Sprint("store ", f.source, " a"), "echo x > a"} {
		site.Spawn(t, lofar.Command(line)).Wait().Want(0)
		info, err := os.Stat(f.archived.Path)
		must(t, err)
		equal(t, "the mode after "+line, info.Mode(), 0o600)
	}
}
