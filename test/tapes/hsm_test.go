package tapes

import (
	"os/exec"
	"strings"
	"testing"

	"gridms/dmf/dmsim/front"
	"gridms/test/site"
	"gridms/test/testutil"
)

// onEachHSM runs a test on a site of each HSM.
func onEachHSM(t *testing.T, test func(t *testing.T, s *site.Site, lofar site.Client, hsm string)) {
	t.Parallel()
	for _, hsm := range site.HSMs {
		t.Run(hsm, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{HSM: hsm})
			test(t, s, lofar, hsm)
		})
	}
}

func TestEachHSMSpeaksInDMFsWords(t *testing.T) {
	onEachHSM(t, func(t *testing.T, s *site.Site, lofar site.Client, _ string) {
		f := s.InPool("a", 100*kiB)
		path := f.Archived.Path
		expect := func(state string) {
			t.Helper()
			line := "dmattr -a state $f; dmls -l $f | awk '{print $8}'; dmfind $f -state " + state
			got := site.Spawn(t, lofar.Command(strings.ReplaceAll(line, "$f", path))).Wait().Want(0).Stdout
			testutil.Equal(t, "what the old commands print", got, state+"\n("+state+")\n"+path+"\n")
			lofar.Run("locate", "--json", f.Archived).Want(0, `"state":"`+state+`"`)
		}
		lofar.Do("store", f.Source, f.Archived)
		expect("REG")
		site.Spawn(t, lofar.Command("dmput -w "+path)).Wait().Want(0)
		expect("DUL")
		site.Spawn(t, lofar.Command("dmput -r -w "+path)).Wait().Want(0)
		expect("OFL")

		resume := s.Tape.Stall()
		site.Spawn(t, lofar.Command("dmget -q "+path)).Wait().Want(0)
		expect("UNM")
		resume()
		site.Spawn(t, lofar.Command("dmget "+path)).Wait().Want(0)
		expect("DUL")
		f.Archived.Want(f.Data)
	})
}

func TestCheckTriesEachHSM(t *testing.T) {
	onEachHSM(t, func(t *testing.T, s *site.Site, lofar site.Client, hsm string) {
		check := func() site.Result {
			return site.Spawn(t, exec.Command(site.Program(t, "gridmsd"), "check", "--config", s.ConfigFile())).Wait()
		}
		f := s.InPool("a", kiB)
		lofar.Do("store", f.Source, f.Archived, "--until", "tape") // by now the disk has its marker
		check().Want(0, " answers; ")

		s.Tape.Fail("dmattr")
		check().Want(1, "not available", "not ready: see "+hsm)
		s.Configure("dmf.hints = 'no-hints'")
		check().Want(1, hsm+".hints")
	})
}

func TestALostFileOnLustreIsDamagedUntilItIsStoredAgain(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{HSM: "lustre", Config: "queue.retries = 0"})
	tried, untried, other := s.InPool("tried", kiB), s.InPool("untried", kiB), s.InPool("other", kiB)
	for _, f := range []site.Sample{tried, untried} {
		lofar.Do("store", f.Source, f.Archived)
		s.Tape.Offline(f.Archived)
		testutil.Must(t, front.SetLustreFlag(f.Archived.Path, "--lost"))
	}

	lofar.Run("restore", tried.Archived, tried.Back).Want(1, "lost")
	lofar.Run("damaged").Want(0, tried.Archived.Path, "lost")
	lofar.Run("store", other.Source, untried.Archived).Want(5)
	for _, f := range []site.Sample{tried, untried} {
		lofar.Do("store", f.Source, f.Archived, "--until", "tape")
		lofar.Do("restore", f.Archived, f.Back)
		f.Back.Want(f.Data)
	}
	testutil.Equal(t, "the damaged files", lofar.Run("damaged", "--json").Want(0).Stdout, "")
}
