package test

import (
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
)

var cancelledRestores = flag.Int("restores", 600, "how many restores are cancelled at once")

func TestCancelledRestoresAreNotRecalled(t *testing.T) {
	t.Parallel()
	s := site.StartShipped(t, site.Options{})
	lofar, n := s.As("lofar"), *cancelledRestores
	wanted := s.Archive("lofar/wanted").Write([]byte("x"))
	files := []site.File{wanted}
	var list strings.Builder
	for i := range n {
		files = append(files, s.Archive(fmt.Sprint("lofar/", i)).Write([]byte("x")))
		fmt.Fprintf(&list, "%v\t%v\n", files[i+1], s.Pool.File(fmt.Sprint(i)))
	}
	s.Tape.Offline(files...)
	resume := s.Tape.Stall()
	lofar.Input(list.String()).Run("restore", "--batch", "--no-wait", "--name", "mistake").Want(0)
	site.Until(t, "DMF is asked", func() bool { return s.Tape.Calls("dmget") > 0 })

	lofar.Run("cancel", "--name", "mistake").Want(0)
	equal(t, "cancelled jobs", lofar.Status().Jobs["cancelled"], n)

	// One dmget may have been on its way. It has ended when the second after it begins.
	calls, id := s.Tape.Calls("dmget"), lofar.Submit("stage", wanted)
	site.Until(t, "DMF is asked for the wanted file", func() bool { return s.Tape.Calls("dmget") >= calls+2 })
	resume()
	lofar.Do("wait", id)
	site.Until(t, "the recalls' space is given back", func() bool { return lofar.Status().Disk.Reserved == 0 })
	equal(t, "files recalled", len(s.Tape.Events(dmsim.Recalled)), 1)
}

// The bytes that the daemon reads stand for its work: after any change, SQLite
// reads again each page that it needs.
func TestStatusAndMetricsReadNoMoreOfALongQueue(t *testing.T) {
	t.Parallel()
	s := site.StartShipped(t, site.Options{Plain: true})
	ops, queued := s.As("ops"), 0
	cost := func(jobs int) int {
		ops.Run("pause").Want(0)
		var list strings.Builder
		for ; queued < jobs; queued++ {
			fmt.Fprintf(&list, "%v\t%d\t00000001\t0\n", s.Pool.File(fmt.Sprint(queued)), queued)
		}
		s.As("lofar").Input(list.String()).Run("store", "--batch", "--no-wait").Want(0)
		least := math.MaxInt
		for range 3 {
			before := bytesRead(t, s.DM.PID()) // pause asks for the status itself, and fills the cache
			ops.Run("pause").Want(0)
			equal(t, "queued jobs", ops.Status().Jobs["queued"], jobs)
			ops.Run("status").Want(0)
			scrape, err := http.Get("http://" + s.DM.HTTP + "/metrics") //nolint:noctx // the daemon ends with the test
			must(t, err)
			_, err = io.Copy(io.Discard, scrape.Body)
			must(t, err)
			must(t, scrape.Body.Close())
			equal(t, "the status of /metrics", scrape.StatusCode, http.StatusOK)
			least = min(least, bytesRead(t, s.DM.PID())-before)
		}
		return least
	}
	// The smallest index of 50,000 jobs has 800 KiB.
	if few, many := cost(10), cost(50_000); many > few+300<<10 {
		t.Errorf("the daemon read %d KiB with 10 jobs, and %d KiB with 50,000", few>>10, many>>10)
	}
}

func bytesRead(t *testing.T, pid int) (n int) {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if os.IsNotExist(err) {
		site.Skip(t, "this kernel does not count what a process reads")
	}
	must(t, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d", &n)
	must(t, err)
	return n
}
