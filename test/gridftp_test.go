package test

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"gridms/test/site"
)

func TestGlobusCopiesAFileThereAndBack(t *testing.T) {
	s, lofar, g := startGlobus(t, site.Options{Plain: true})
	for i, flags := range []string{
		"", "-p 4 -vb", "-p 3 -bs 10000 -tcp-bs 100000", "-fast", "-pp", "-cd", "-stripe -p 2", "-ipv6 -nodcau",
		"-verify-checksum", "-p 4 -verify-checksum -checksum-alg SHA1", "-verify-checksum -checksum-alg SHA256",
	} {
		name := fmt.Sprint("run ", i)
		if flags == "-cd" {
			name = "not/there/yet"
		}
		f := inPool(s, name, 3*miB+i)
		g.copy(flags, fileURL(f.source), sshftpURL(f.archived)).Want(0)
		f.archived.Want(f.data)
		g.copy(flags, sshftpURL(f.archived), fileURL(f.back)).Want(0)
		f.back.Want(f.data)
	}

	for _, kind := range []string{"store", "restore"} {
		jobs := lofar.Jobs("--kind", kind, "--state", "done")
		equal(t, "the number of "+kind+" jobs", len(jobs), 11)
		equal(t, "the first one's checksum", jobs[0].Adler32, site.Sum(site.Data("run 0", 3*miB)))
	}
	equal(t, "the number of checksums read under a slot", len(lofar.Jobs("--kind", "verify", "--state", "done")), 6)
	s.Settle()
}

func TestGlobusSendsFromAPipe(t *testing.T) {
	s, _, g := startGlobus(t, site.Options{Plain: true})
	for i, flags := range []string{"", "-fast"} {
		f := inPool(s, fmt.Sprint(i), 20*miB)
		g.pipe(flags, f.source, f.archived).Want(0)
		f.archived.Want(f.data)
	}
}

func TestGlobusCopiesATreeThereAndBack(t *testing.T) {
	s, _, g := startGlobus(t, site.Options{Plain: true, Config: "schedule.slots = 2"})
	tree := map[string][]byte{"empty": {}, "a b": []byte("x"), "ré/sub/deep": site.Data("deep", 2*miB+1), "ré/c": site.Data("c", 5*kiB)}
	for name, data := range tree {
		s.Pool.File("tree/" + name).Write(data)
	}
	for i, flags := range []string{"-r -cd", "-r -cd -fast -p 2", "-r -cd -pp -p 4", "-r -cd -cc 3 -fast"} {
		there, back := fmt.Sprint("lofar/tree", i, "/"), fmt.Sprint("back/tree", i, "/")
		g.copy(flags, fileURL(s.Pool.File("tree"))+"/", sshftpURL(s.Archive(there))+"/").Want(0)
		g.copy(flags, sshftpURL(s.Archive(there))+"/", fileURL(s.Pool.File(back))+"/").Want(0)
		for name, data := range tree {
			s.Archive(there + name).Want(data)
			s.Pool.File(back + name).Want(data)
		}
	}

	s.Pool.File("tree/a b").Write([]byte("longer"))
	r := g.copy("-v -r -sync -sync-level 1", fileURL(s.Pool.File("tree"))+"/", "sshftp://dm/~/tree0/").Want(0)
	s.Archive("lofar/tree0/a b").Want([]byte("longer"))
	equal(t, "whether -sync sent an unchanged file", strings.Contains(r.Stdout, "deep"), false)
}

func TestGlobusWorksOverIPv6(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		site.Skip(t, "loopback has no IPv6 address")
	}
	s := site.New(t, site.Options{Plain: true})
	host, port, _ := net.SplitHostPort(s.DM.SSH)
	s.DM.SSH = free.Addr().String()
	s.Configure(fmt.Sprintf("[[node]]\nname = 'dm1'\nssh = %q", s.DM.SSH))
	lofar := s.As("lofar").From("::1").With(fmt.Sprintf("-oHostKeyAlias=[%s]:%s", host, port))
	g := newGlobus(t, lofar)
	g.ip = "::1"
	free.Close()
	s.DM.Launch()
	site.Until(t, "the DM takes files", func() bool { return lofar.Run("mkdir", s.Archive("lofar")).Exit == 0 })

	for i, flags := range []string{"-ipv6 -cd", "-ipv6 -cd -p 2"} {
		f := inPool(s, fmt.Sprint(i), 2*miB)
		g.copy(flags, fileURL(f.source), sshftpURL(f.archived)).Want(0)
		g.copy(flags, sshftpURL(f.archived), fileURL(f.back)).Want(0)
		f.back.Want(f.data)
	}
}

func TestTwentyGlobusClientsShareOneSlot(t *testing.T) {
	s, lofar, g := startGlobus(t, site.Options{Plain: true, Config: "schedule.slots = 1"})
	var clients []*site.Process
	var files []sample
	s.DM.Arm("upload.write", site.Pause)
	for i := range 20 {
		f, flags := inPool(s, fmt.Sprint(i), miB), []string{"", "-p 4", "-fast"}[i%3]
		if files = append(files, f); i%4 < 3 {
			clients = append(clients, g.start(flags, fileURL(f.source), sshftpURL(f.archived)))
		} else {
			clients = append(clients, g.start(flags, sshftpURL(f.archived.Write(f.data)), fileURL(f.back)))
		}
		s.DM.Reach("upload.write")
	}
	site.Until(t, "one runs and the others wait", func() bool {
		jobs := lofar.Status().Jobs
		return jobs["running"] == 1 && jobs["queued"] == 19
	})
	equal(t, "the number of files being written", len(s.Temporaries()), 1)
	s.DM.Release("upload.write")

	for i, f := range files {
		clients[i].Wait().Want(0)
		if f.archived.Want(f.data); i%4 == 3 {
			f.back.Want(f.data)
		}
	}
	steps := slices.DeleteFunc(s.DM.Trace(), func(step string) bool { return step != "upload.create" && step != "upload.syncdirs" })
	equal(t, "what the disk saw", strings.Join(steps, " ")+" ", strings.Repeat("upload.create upload.syncdirs ", 15))
	jobs := lofar.Jobs()
	slices.SortFunc(jobs, func(a, b site.Job) int { return a.StartedAt.Compare(b.StartedAt) })
	for i, j := range jobs[1:] {
		if j.StartedAt.Before(jobs[i].FinishedAt) {
			t.Fatalf("these ran at once:\n%+v\n%+v", jobs[i], j)
		}
	}
}

func TestGlobusGetsATemporaryErrorAfterTooLongAWait(t *testing.T) {
	s, lofar, g := startGlobus(t, site.Options{Plain: true, Config: "gateway.attached_max_wait = '300ms'"})
	f := inPool(s, "late", 8*miB)
	s.As("ops").Run("pause").Want(0)
	for _, flags := range []string{"", "-p 4"} {
		g.copy(flags, fileURL(f.source), sshftpURL(f.archived)).Want(1, "451 ", "try again later")
	}
	f.archived.WantAbsent()
	equal(t, "the number of jobs left waiting", lofar.Status().Jobs["queued"], 0)
}

func TestGlobusRecallsAnOfflineFileAndNeverDeliversARottenOne(t *testing.T) {
	s, _, g := startGlobus(t, site.Options{})
	good, bad := onTape(s, "good", 2*miB), onTape(s, "bad", 2*miB)
	s.Tape.Rot(bad.archived)
	for _, flags := range []string{"", "-p 4"} {
		g.copy(flags, sshftpURL(good.archived), fileURL(good.back)).Want(0)
		good.back.Want(good.data)
		g.copy(flags, sshftpURL(bad.archived), fileURL(bad.back)).Want(1, "550 ")
	}
}

func TestAGlobusClientThatDiesLeavesTheOlderFileWhole(t *testing.T) {
	s, _, g := startGlobus(t, site.Options{Plain: true})
	old := []byte("older")
	f := inPool(s, "f", 64*miB) // more than the sockets hold
	f.archived.Write(old)
	for _, flags := range []string{"", "-p 4"} {
		s.DM.Arm("upload.write", site.Pause)
		client := g.start(flags, fileURL(f.source), sshftpURL(f.archived))
		s.DM.Reach("upload.write")
		client.Kill()
		s.DM.Release("upload.write")
		s.Settle()
		f.archived.Want(old)
	}

	// From a pipe there is no ALLO, and this client's ssh outlives it.
	r, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	cmd := g.command("globus-url-copy", "-bs", "1000", "-", sshftpURL(f.archived))
	cmd.Stdin = r
	client := site.Spawn(t, cmd)
	r.Close()
	w.Write(f.data[:4*miB])
	site.Until(t, "the upload is under way", func() bool { return len(s.Temporaries()) > 0 })
	client.Signal(os.Kill)
	client.Wait()
	s.Settle()
	f.archived.Want(old)
}

func TestAGlobusUploadThatFillsTheDiskLeavesTheOlderFileWhole(t *testing.T) {
	s, lofar, g := startGlobus(t, site.Options{Plain: true, DiskSize: 32 * miB})
	wantNoSpace := func() {
		t.Helper()
		s.Settle()
		if j := newest(lofar); j.Error.Code != "unavailable" || !strings.Contains(j.Error.Message, "space") {
			t.Fatalf("the job is %+v", j)
		}
	}
	old := []byte("older")
	f := inPool(s, "f", 16*miB)
	f.archived.Write(old)
	for _, flags := range []string{"", "-p 4"} {
		s.DM.Arm("upload.write", site.Pause)
		client := g.start(flags, fileURL(f.source), sshftpURL(f.archived))
		s.DM.Reach("upload.write")
		free := site.Fill(t, s.Root)
		s.DM.Release("upload.write")
		client.Wait().Want(1)
		free()
		wantNoSpace()
		f.archived.Want(old)
	}

	huge := inPool(s, "huge", 40*miB)
	g.copy("", fileURL(huge.source), sshftpURL(f.archived)).Want(1, "552 ")
	g.pipe("", huge.source, f.archived).Want(1)
	wantNoSpace()
	f.archived.Want(old)
}

func TestGlobusIsToldWhyItIsRefused(t *testing.T) {
	s, _, g := startGlobus(t, site.Options{Plain: true})
	f := inPool(s, "f", 8*miB)
	f.archived.Write([]byte("older than ten bytes"))
	g.copy("-off 5 -len 5", fileURL(f.source), sshftpURL(f.archived)).Want(1, "Only whole files")
	g.copy("-off 5 -len 5", sshftpURL(f.archived), fileURL(f.back)).Want(1, "Only whole files")
	g.copy("", fileURL(f.source), sshftpURL(s.Archive("lofar/no/folder"))).Want(1, "550 ")
	g.copy("-p 2", fileURL(f.source), sshftpURL(s.Archive("atlas/f"))).Want(1, "550 ")
	g.copy("", sshftpURL(s.Archive("lofar/missing")), fileURL(f.back)).Want(1, "550 ")
	g.ip = s.IP(200)
	g.copy("-p 2", sshftpURL(f.archived), fileURL(f.back)).Want(1, "Data goes only to "+globusHost)
	f.archived.Want([]byte("older than ten bytes"))
}

func TestGlobusEndsWhenAnUploadFailsAndRetriesOneThatNeverBegan(t *testing.T) {
	s, _, g := startGlobus(t, site.Options{Plain: true})
	f := inPool(s, "f", 32*miB) // more than the sockets hold
	for _, flags := range []string{"", "-p 2"} {
		f.archived.Write([]byte("older"))
		s.DM.Arm("upload.write", site.Fail)
		g.copy(flags, fileURL(f.source), sshftpURL(f.archived)).Want(1)
		f.archived.Want([]byte("older"))

		s.DM.Arm("upload.create", site.Fail)
		g.copy("-rst "+flags, fileURL(f.source), sshftpURL(f.archived)).Want(0)
		s.DM.Reach("upload.create")
		f.archived.Want(f.data)
	}
}
