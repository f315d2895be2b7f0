package jobs

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/test/site"
	"gridms/test/testutil"
)

// A location is a line of "locate --json".
type location struct {
	Adler32, MD5 string
	Damaged      bool
}

func locate(c site.Client, f site.File) location {
	return site.JSON[location](c.Run("locate", "--json", f).Want(0))[0]
}

// flipBit returns what the archived file holds afterwards.
func flipBit(t *testing.T, f site.Sample) []byte {
	t.Helper()
	changed := append([]byte(nil), f.Data...)
	changed[100] ^= 1
	site.Overwrite(t, f.Archived.Path, 100, changed[100:101])
	return changed
}

// wantDamaged checks that locate and status agree on whether a file is damaged.
func wantDamaged(t *testing.T, s *site.Site, f site.File, want bool) {
	t.Helper()
	testutil.Equal(t, "whether locate calls "+f.Path+" damaged", locate(s.As("lofar"), f).Damaged, want)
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
			s, lofar := site.StartParallel(t, site.Options{})
			f := s.OnTape("a", miB)
			s.Tape.Rot(f.Archived)
			if c.verified {
				lofar.Run("verify", f.Archived).Want(4, f.Archived.Path)
				s.Tape.Offline(f.Archived)
			}
			lofar.Do(append([]any{"store", f.Source, f.Archived}, c.flags...)...)
			s.Tape.Offline(f.Archived)
			lofar.Do("restore", f.Archived, f.Back)
			f.Back.Want(f.Data)
			wantDamaged(t, s, f.Archived, false)
			lofar.Run("trash").Want(0, f.Archived.Path)
			site.AwaitAudit(t, s.DM.AuditLog(), "event", "removal", "path", f.Archived.Path, "replaced", true)
		})
	}
}

func TestOnlyTheRecordedContentIsARepair(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.OnDisk("a", 9000)
	rotten := flipBit(t, f)
	for name, data := range map[string][]byte{"other": testutil.Data("other", 9000), "shorter": f.Data[:10], "rotten too": rotten} {
		source := s.Pool.File(name).Write(data)
		lofar.Run("store", source, f.Archived, "--delete-source").Want(5, "--replace")
		source.Want(data)
	}
	f.Archived.Want(rotten)
	wantDamaged(t, s, f.Archived, true)
	lofar.Do("store", f.Source, f.Archived)
	f.Archived.Want(f.Data)
	wantDamaged(t, s, f.Archived, false)
}

func TestATruncatedFileFailsAndKeepsItsRecord(t *testing.T) {
	s, lofar := site.StartForCopying(t, site.Options{Plain: true})
	for _, size := range []int64{4096, 0} {
		f := s.OnDisk(fmt.Sprint("cut-to-", size), 9000)
		testutil.Must(t, os.Truncate(f.Archived.Path, size))
		lofar.Run("restore", f.Archived, f.Back).Want(4, "another program")
		lofar.Run("restore", f.Archived, f.Back, "--adler32", site.Sum(f.Data), "--size", 9000).Want(4)
		lofar.Run("verify", f.Archived).Want(4)
		lofar.Run("md5sum", f.Archived).Want(1)
		f.Back.WantAbsent()
		site.WithEachCopier(t, lofar, func(t *testing.T, c site.Copier, _ string) { site.WantFailure(t, c.Get(f.Archived, f.Back)) })
		testutil.Equal(t, "the recorded checksum", locate(lofar, f.Archived).Adler32, site.Sum(f.Data))
		wantDamaged(t, s, f.Archived, true)
		lofar.Do("remove", f.Archived)
		testutil.Equal(t, "whether a PROBLEM is left", strings.Contains(s.As("ops").Run("status").Stdout, "PROBLEM"), false)
	}
}

func TestARecordOutlivesTheMtime(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	sound, rotten := s.OnDisk("sound", 9000), s.OnDisk("rotten", 9000)
	flipBit(t, rotten)
	for _, f := range []site.Sample{sound, rotten} { // as xfsrestore leaves them
		info, err := os.Stat(f.Archived.Path)
		testutil.Must(t, err)
		testutil.Must(t, os.Chtimes(f.Archived.Path, time.Time{}, info.ModTime().Truncate(time.Second)))
	}
	lofar.Run("restore", rotten.Archived, rotten.Back).Want(4)
	rotten.Back.WantAbsent()
	testutil.Equal(t, "the recorded checksum", locate(lofar, sound.Archived).Adler32, site.Sum(sound.Data))
	testutil.Equal(t, "the remark", lofar.Do("restore", sound.Archived, sound.Back).Reason, "")
}

func TestDamageThatAdler32MissesIsFound(t *testing.T) {
	s, lofar := site.StartForCopying(t, site.Options{Plain: true})
	data := []byte("run_121")
	source := s.Pool.File("a").Write(data)
	spoilAndCheck := func(t *testing.T, archived site.File) {
		site.Overwrite(t, archived.Path, 0, []byte("run_202"))
		lofar.Run("verify", archived).Want(4, "CRC-32C")
		lofar.Run("restore", archived, s.Pool.File("back/a"), "--adler32", site.Sum(data)).Want(4)
	}
	lofar.Do("store", source, s.Archive("lofar/a"))
	spoilAndCheck(t, s.Archive("lofar/a"))
	site.WithEachCopier(t, lofar, func(t *testing.T, c site.Copier, name string) {
		c.Put(source, s.Archive("lofar/"+name)).Wait().Want(0)
		spoilAndCheck(t, s.Archive("lofar/"+name))
	})
}

func TestDamageStaysInSightUntilACleanRead(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.OnDisk("a", 9000)
	flipBit(t, f)
	lofar.Run("verify", f.Archived).Want(4)
	s.DM.Stop()
	s.DM.Restart()
	moved := s.Archive("lofar/moved")
	lofar.Run("mv", f.Archived, moved).Want(0)
	wantDamaged(t, s, moved, true)
	lofar.Run("locate", moved).Want(0, "PROBLEM", "damaged")

	site.Overwrite(t, moved.Path, 0, f.Data) // the disk was only misread
	lofar.Do("verify", moved)
	wantDamaged(t, s, moved, false)
}

func TestAChangedFileIsDeliveredOnlyToWhoAsksForTheChange(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f, changed := s.OnDisk("a", 9000), testutil.Data("changed", 500)
	testutil.Must(t, os.WriteFile(f.Archived.Path, changed, 0o644))
	lofar.Run("restore", f.Archived, f.Back, "--adler32", site.Sum(changed), "--json").Want(0, `"damaged":true`)
	f.Back.Want(changed)
	wantDamaged(t, s, f.Archived, true)

	lofar.Run("verify", f.Archived, "--accept", "--adler32", "1").Want(4)
	wantDamaged(t, s, f.Archived, true)
	lofar.Do("verify", f.Archived, "--accept")
	wantDamaged(t, s, f.Archived, false)
	testutil.Equal(t, "the recorded checksum", locate(lofar, f.Archived).Adler32, site.Sum(changed))
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "accept", "user", "lofar", "path", f.Archived.Path, "was", site.Sum(f.Data))
}

func TestAGarbledRecordIsDamage(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.OnDisk("a", 9000)
	testutil.Must(t, unix.Setxattr(f.Archived.Path, "user.gridms", []byte(`{"format":1,"adl`), 0))
	lofar.Run("restore", f.Archived, f.Back).Want(4, "garbled")
	wantDamaged(t, s, f.Archived, true)
	lofar.Do("verify", f.Archived, "--accept", "--adler32", site.Sum(f.Data))
	lofar.Do("restore", f.Archived, f.Back)
}

func TestAFileWithNoRecordIsUnverifiedOnceAndThenRecorded(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.InPool("a", 9000)
	f.Archived.Write(f.Data)
	lofar.Run("restore", f.Archived, f.Back, "--json").Want(0, `"unverified":true`)
	flipBit(t, f)
	lofar.Run("restore", f.Archived, s.Pool.File("again")).Want(4)
}

func TestAnMD5IsCheckedAndRecorded(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f, wrong := s.InPool("a", 300*kiB), site.MD5(nil)
	lofar.Run("store", f.Source, f.Archived, "--md5", wrong).Want(4, "MD5")
	f.Archived.WantAbsent()
	lofar.Input(fmt.Sprintf("source,destination,md5\n%s,%s,%s\n", f.Source, f.Archived, site.MD5(f.Data))).Run("store", "--batch").Want(0)
	testutil.Equal(t, "the recorded MD5", locate(lofar, f.Archived).MD5, site.MD5(f.Data))
	lofar.Run("verify", f.Archived, "--md5", wrong).Want(4)
	s.Tape.Offline(f.Archived)
	lofar.Run("restore", f.Archived, f.Back, "--md5", wrong).Want(4)
	testutil.Equal(t, "the state after a refusal by the record", s.Tape.State(f.Archived), "OFL")
	lofar.Do("restore", f.Archived, f.Back, "--md5", site.MD5(f.Data))
	wantDamaged(t, s, f.Archived, false)
}

func TestWithoutRecordsAVerifyNeedsAChecksum(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: "disk.records = false"})
	f := s.OnDisk("a", 9000)
	flipBit(t, f)
	lofar.Run("verify", f.Archived).Want(7, "--adler32")
	lofar.Run("restore", f.Archived, f.Back).Want(0, "unverified")
	lofar.Run("verify", f.Archived, "--adler32", site.Sum(f.Data)).Want(4)
}

func TestADownloadThatSkipsAheadGetsNoPartOfADamagedFile(t *testing.T) {
	s, lofar := site.StartForCopying(t, site.Options{Plain: true})
	f := s.OnDisk("a", miB)
	flipBit(t, f)
	f.Back.Write(f.Data[:4*kiB])
	site.WantFailure(t, site.NewCopier(t, "sftp", lofar).Batch(fmt.Sprintf("reget %q %q", f.Archived.Path, f.Back.Path)), "damaged")
	f.Back.Want(f.Data[:4*kiB])
	wantDamaged(t, s, f.Archived, true)
}

func TestDamageThatTheRecordCannotBeToldOfCountsAllTheSame(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f := s.OnTape("a", miB)
	s.Tape.Rot(f.Archived)
	s.DM.Arm("file.record", site.Fail)
	lofar.Run("verify", f.Archived).Want(4)
	s.DM.Reach("file.record")
	wantDamaged(t, s, f.Archived, true)
	s.Tape.Offline(f.Archived)

	lofar.Do("store", f.Source, f.Archived)
	f.Archived.Want(f.Data)
	wantDamaged(t, s, f.Archived, false)
}

func TestAStoreRepairsTheDamageThatItFindsButCannotMark(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.OnDisk("a", 9000)
	flipBit(t, f)
	good := s.Pool.File("good").Write(f.Data)
	s.DM.Arm("file.record", site.Fail)
	lofar.Do("store", good, f.Archived)
	s.DM.Reach("file.record")
	f.Archived.Want(f.Data)
	wantDamaged(t, s, f.Archived, false)
}

func TestAFileWithNoRecordThatContradictsARequestIsNotRecorded(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.InPool("a", 9000)
	f.Archived.Write(f.Data)
	flipBit(t, f)
	lofar.Run("verify", f.Archived, "--adler32", site.Sum(f.Data)).Want(4)
	wantDamaged(t, s, f.Archived, true)
	lofar.Run("md5sum", f.Archived).Want(1)
	lofar.Run("verify", f.Archived).Want(4)

	f.Archived.Write(f.Data)
	lofar.Do("verify", f.Archived, "--adler32", site.Sum(f.Data))
	wantDamaged(t, s, f.Archived, false)
}

func TestWaitingForAStoreFailsOnceItsFileIsDamaged(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.InPool("a", 9000)
	id := lofar.Do("store", f.Source, f.Archived).ID
	flipBit(t, f)
	lofar.Run("verify", f.Archived).Want(4)
	lofar.Run("wait", id).Want(4, "keep the source")
}

func TestAGoodTapeCopyMendsTheDisk(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f := s.InPool("a", 9000)
	lofar.Do("store", f.Source, f.Archived, "--until", "tape")
	flipBit(t, f)
	lofar.Run("verify", f.Archived).Want(4)
	lofar.Run("dmput", "-r", "-w", f.Archived).Want(0)
	lofar.Do("verify", f.Archived)
	wantDamaged(t, s, f.Archived, false)
}

func TestReplacingOrRepairingAFileKeepsItPrivate(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.OnDisk("a", 9000)
	lofar.Run("chmod", "600", f.Archived).Want(0)
	flipBit(t, f)
	for _, line := range []string{fmt.Sprint("store ", f.Source, " a"), "echo x > a"} {
		site.Spawn(t, lofar.Command(line)).Wait().Want(0)
		info, err := os.Stat(f.Archived.Path)
		testutil.Must(t, err)
		testutil.Equal(t, "the mode after "+line, info.Mode(), 0o600)
	}
}
