package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gridms/test/site"
)

// oddNames are what other programs have left in old archives.
var oddNames = []string{"r\xe9sum\xe9.dat", "Icon\r", "two\nlines", "\x1b[2Jclear", "caf\xe9/plain"}

// oddArchive returns files of those names, beside files whose names they could be
// mistaken for. All are on tape if the site has one.
func oddArchive(t *testing.T, s *site.Site) (odd []sample, wantOthersUntouched func()) {
	var all []sample
	for _, name := range slices.Concat(oddNames, []string{"r\ufffdsum\ufffd.dat", "r\xe8sum\xe8.dat", "Icon", "two"}) {
		data := site.Data(name, 1000)
		f := sample{data: data, archived: s.Archive("lofar/old/" + name).Write(data), back: s.Pool.File("back/" + name)}
		if all = append(all, f); s.Tape != nil {
			s.Tape.Offline(f.archived)
		}
	}
	return all[:len(oddNames)], func() {
		t.Helper()
		for _, f := range all[len(oddNames):] {
			if s.Tape == nil {
				f.archived.Want(f.data)
			} else {
				equal(t, "the state of "+f.archived.Path, s.Tape.State(f.archived), "OFL")
			}
		}
	}
}

func TestJobsWorkOnOddNames(t *testing.T) {
	for _, transport := range []string{"sftp", "direct"} {
		t.Run(transport, func(t *testing.T) {
			s, lofar := start(t, site.Options{Transport: transport})
			odd, wantOthersUntouched := oddArchive(t, s)
			for _, f := range odd {
				lofar.Run("locate", f.archived).Want(0, "OFL")
				lofar.Run("dmattr", "-a", "state,bfid", f.archived).Want(0, "OFL")
				lofar.Do("restore", f.archived, f.back)
				f.back.Want(f.data)
				s.Tape.Await(f.archived, "OFL")
				lofar.Do("remove", f.archived)
				f.archived.WantAbsent()
				lofar.Do("undelete", f.archived)
			}
			wantOthersUntouched()

			// JSON stays text, and names the same files when it is read again.
			list := lofar.Run("jobs", "--kind", "remove", "--json").Want(0, `r\u0000e9sum\u0000e9.dat`, `Icon\r`).Stdout
			lofar.Input(list).Run("remove", "--batch").Want(0)
			for _, f := range odd {
				f.archived.WantAbsent()
			}
			wantOthersUntouched()
			awaitAudit(t, auditOf(s.DM), "event", "removal", "path", s.Archive("lofar/old/r\x00e9sum\x00e9.dat").Path)
			if text := s.DM.Log() + lofar.Run("jobs").Stdout + lofar.Run("trash").Stdout; strings.ContainsAny(text, "\r\x1b") || text != strings.ToValidUTF8(text, "") {
				t.Errorf("a name did not stay text in\n%q", text)
			}
		})
	}
}

func TestTheShellListsRecallsMovesAndRemovesOddNames(t *testing.T) {
	s, lofar := start(t, site.Options{})
	odd, wantOthersUntouched := oddArchive(t, s)
	sh := func(line string) site.Result { return site.Spawn(t, lofar.Command(line)).Wait() }
	for _, line := range []string{"find old -type f", "dmfind old -state OFL", "ls -R old", "dmls -lR old"} {
		sh(line).Want(0, oddNames[:4]...)
	}
	equal(t, "the match of a pattern", sh("echo old/r\xe9*; find old -name 'r\xe9*'").Want(0).Stdout, strings.Repeat("old/"+oddNames[0]+"\n", 2))
	sh("dmfind old -name 'Icon?' -state OFL | dmget").Want(0)
	equal(t, "the state", s.Tape.State(odd[1].archived), "DUL")

	sh("mkdir new").Want(0)
	for i, f := range odd {
		lofar.Run("md5sum", f.archived).Want(0, md5Of(f.data))
		lofar.Run("mv", f.archived, "new/").Want(0)
		moved := s.Archive("lofar/new/" + filepath.Base(f.archived.Path))
		if i%2 == 0 {
			lofar.Run("mv", moved, fmt.Sprint("plain", i)).Want(0)
		} else {
			lofar.Run("rm", moved).Want(0)
		}
		moved.WantAbsent()
	}
	wantOthersUntouched()
}

func TestCopiersFetchOddNames(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	odd, _ := oddArchive(t, s)
	for _, program := range []string{"scp", "scp -O", "sftp"} {
		into := s.Pool.File("back/" + strings.ReplaceAll(program, " ", ""))
		copier{t, program, s, lofar}.get(s.Archive("lofar/old"), into, "-r").Wait().Want(0)
		for i, f := range odd {
			name := oddNames[i]
			if program == "scp -O" {
				name = strings.ReplaceAll(name, "\n", `\^J`) // as from OpenSSH's server
			}
			s.Pool.File("back/" + filepath.Base(into.Path) + "/" + name).Want(f.data)
		}
	}
}

func TestTheClientPassesOddNamesOn(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true})
	odd, wantOthersUntouched := oddArchive(t, s)
	for _, f := range odd {
		site.Spawn(t, exec.Command(site.Program(t, "gridms"), "--socket", s.DM.StateDir+"/gridms.sock", "remove", f.archived.Path)).Wait().Want(0)
		f.archived.WantAbsent()
	}
	wantOthersUntouched()
}

func TestNobodyCanMakeUpAnOddName(t *testing.T) {
	s, lofar := startCopying(t, site.Options{Plain: true})
	f := onDisk(s, "a", 10)
	for _, name := range oddNames {
		target := s.Archive("lofar/" + name)
		lofar.Run("store", f.source, target).Want(2)
		lofar.Run("restore", f.archived, s.Pool.File("back/"+name)).Want(2)
		lofar.Run("mkdir", "-p", target).Want(1)
		lofar.Run("mv", f.archived, target).Want(1)
		wantFailure(t, copier{t, "scp", s, lofar}.put(f.source, target))
	}
	site.Spawn(t, lofar.Command("remove a\r")).Wait().Want(2, "carriage return")
	lofar.Run("remove", "a\r").Want(2, "control character")
	for dir, want := range map[string]int{s.Archive("lofar").Path: 1, s.Pool.File("back").Path: 0} {
		found, err := os.ReadDir(dir)
		must(t, err)
		equal(t, "the number of names in "+dir, len(found), want)
	}
}
