package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/etc"
	"gridms/test/site"
)

// breakDMF makes these commands fail until mend is called.
func breakDMF(s *site.Site, commands ...string) (mend func()) {
	s.Tape.Set(func(d *dmsim.Settings) { d.Fail = commands })
	return func() { s.Tape.Set(func(d *dmsim.Settings) { d.Fail = nil }) }
}

func TestStoresGoOnWhileDMFIsDownAndRecallsFinishAfterwards(t *testing.T) {
	all := []string{"dmget", "dmput", "dmattr"}
	for name, outage := range map[string]func(*dmsim.Settings){
		"failing": func(d *dmsim.Settings) { d.Fail = all },
		"hanging": func(d *dmsim.Settings) { d.Hang = all },
	} {
		t.Run(name, func(t *testing.T) {
			s, lofar := start(t, site.Options{Config: "dmf.timeout = '2s'\nqueue.retries = 0"})
			f := onTape(s, "a", kiB)
			s.Tape.Set(outage)
			id := lofar.Submit("restore", f.archived, f.back)
			site.Until(t, "status says since when DMF is down", func() bool {
				for line := range strings.Lines(s.As("watch").Run("status").Want(0).Stdout) {
					if strings.Contains(line, "DMF") && strings.Contains(line, "since") {
						return true
					}
				}
				return false
			})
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

func TestTenThousandRestoresTakeAHandfulOfDMFProcesses(t *testing.T) {
	const files = 10_000
	s, lofar := start(t, site.Options{Config: "dmf.poll = '2s'\nschedule.recall = {files = 10000, fes_files = 10000}"})
	var list strings.Builder
	var archived []site.File
	for i := range files {
		name := fmt.Sprintf("lofar/%d/%d", i/1000, i)
		archived = append(archived, s.Archive(name).Write([]byte(name)))
		fmt.Fprintln(&list, s.Archive(name), s.Pool.File(name))
	}
	s.Tape.Offline(archived...)
	s.Tape.Set(func(d *dmsim.Settings) { d.Speed, d.Mount = 1, etc.Duration(time.Hour) })

	lofar.Input(list.String()).Run("restore", "--batch", "--no-wait").Want(0)
	site.Until(t, "every job is recalling", func() bool { return lofar.Status().Jobs["recalling"] == files })
	site.Until(t, "DMF has every request", func() bool { return len(s.Tape.Events(dmsim.Queued)) == files })

	running, most := 0, 0
	for _, e := range s.Tape.Events("") {
		switch e.Kind {
		case dmsim.Started:
			running++
			most = max(most, running)
		case dmsim.Ended:
			running--
		}
	}
	if calls := s.Tape.Calls("dmget"); most > 4 || calls > files/200 {
		t.Errorf("dmget ran %d times, and up to %d DMF commands at once", calls, most)
	}
}
