package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
)

// breakDMF makes these commands fail until mend is called.
func breakDMF(s *site.Site, commands ...string) (mend func()) {
	s.Tape.Set(func(d *dmsim.Settings) { d.Fail = commands })
	return func() { s.Tape.Set(func(d *dmsim.Settings) { d.Fail = nil }) }
}

var downSince = regexp.MustCompile(`DMF .* since (\S+ \S+)`)

func TestStoresGoOnWhileDMFIsDownAndRecallsFinishAfterwards(t *testing.T) {
	all := []string{"dmget", "dmput", "dmattr"}
	for name, outage := range map[string]func(*dmsim.Settings){
		"failing": func(d *dmsim.Settings) { d.Fail = all },
		"hanging": func(d *dmsim.Settings) { d.Hang = all },
	} {
		t.Run(name, func(t *testing.T) {
			began := time.Now().Truncate(time.Second)
			s, lofar := start(t, site.Options{Config: "dmf.timeout = '2s'\nqueue.retries = 0"})
			f := onTape(s, "a", kiB)
			s.Tape.Set(outage)
			id := lofar.Submit("restore", f.archived, f.back)
			var said []string
			site.Until(t, "status says since when DMF is down", func() bool {
				said = downSince.FindStringSubmatch(s.As("watch").Run("status").Want(0).Stdout)
				return said != nil
			})
			if since, err := time.ParseInLocation(time.DateTime, said[1], time.Local); err != nil || since.Before(began) || since.After(time.Now()) {
				t.Errorf("status says %q, and the test began at %v", said[0], began)
			}
			stored := onDisk(s, "b", kiB)
			stored.archived.Want(stored.data)

			s.Tape.Set(func(d *dmsim.Settings) { d.Fail, d.Hang = nil, nil })
			lofar.Do("wait", id)
			f.back.Want(f.data)
		})
	}
}

func TestARecallThatDMFForgetsIsAskedForAgain(t *testing.T) {
	s, lofar := start(t, site.Options{Config: "queue.retries = 0"})
	f := onTape(s, "a", kiB)
	s.Tape.Set(func(d *dmsim.Settings) { d.Speed = 1 })
	id := lofar.Submit("restore", f.archived, f.back)
	site.Until(t, "DMF has the request", func() bool { return s.Tape.Count(dmsim.Queued, f.archived) > 0 })
	s.Tape.Set(func(d *dmsim.Settings) { d.Speed = 0 })
	s.Tape.Restart()
	lofar.Do("wait", id)
	f.back.Want(f.data)
	equal(t, "the number of forgotten recalls", s.Tape.Count(dmsim.Lost, f.archived), 1)
}

func TestARecallThatNeverEndsFailsItsJob(t *testing.T) {
	s, lofar := start(t, site.Options{Config: "dmf.recall_timeout = '1s'"})
	f := onTape(s, "a", kiB)
	s.Tape.Stall()
	lofar.Run("restore", f.archived, f.back).Want(1, "has not recalled", f.archived.Path)
	s.Settle()
}

// slowDMF is DMF in a few lines of shell, light enough for any number of files:
// all are offline, and a recall never ends.
const slowDMF = `cd "$(dirname "$0")"
echo "start $1" >>calls
case $1 in
dmget) cat >asked.$$ ;;
dmattr) awk 'FILENAME != "-" { asked[$0]; next } { print $0, ($0 in asked ? "UNM" : "OFL") }' asked.* - ;;
esac
echo "end $1" >>calls
`

func TestTenThousandRestoresTakeAHandfulOfDMFProcesses(t *testing.T) {
	const files = 10_000
	t.Parallel()
	s := site.New(t, site.Options{Plain: true, Config: `
		schedule.recall = {files = 10000, fes_files = 10000}
		[dmf]
		poll = "5s"
		dmget = ["sh", "$SITE/dmf", "dmget"]
		dmput = ["sh", "$SITE/dmf", "dmput"]
		dmattr = ["sh", "$SITE/dmf", "dmattr"]`})
	must(t, os.WriteFile(s.Path("dmf"), []byte(slowDMF), 0o600))
	must(t, os.WriteFile(s.Path("asked.none"), nil, 0o600))
	var list strings.Builder
	for i := range files {
		name := fmt.Sprintf("lofar/%d/%d", i/1000, i)
		fmt.Fprintln(&list, s.Archive(name).Write([]byte(name)), s.Pool.File(name))
	}
	s.DM.LaunchShipped()
	s.DM.Ready()
	lofar := s.As("lofar")
	lofar.Input(list.String()).Run("restore", "--batch", "--no-wait").Want(0)

	lines := func(pattern string) []string {
		paths, err := filepath.Glob(s.Path(pattern))
		must(t, err)
		var all []string
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			all = slices.AppendSeq(all, strings.Lines(string(text)))
		}
		return all
	}
	site.Until(t, "DMF has every request", func() bool { return len(lines("asked.*")) >= files })
	equal(t, "the number of jobs that are recalling", lofar.Status().Jobs["recalling"], files)

	running, most, dmgets := 0, 0, 0
	for _, line := range lines("calls") {
		if strings.HasPrefix(line, "end") {
			running--
			continue
		}
		running++
		most = max(most, running)
		if line == "start dmget\n" {
			dmgets++
		}
	}
	if most > 4 || dmgets > files/200 {
		t.Errorf("dmget ran %d times, and up to %d DMF commands at once", dmgets, most)
	}
}
