package bench

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/test/site"
	"gridms/test/testutil"
)

var inventoryFiles = flag.Int("inventory", 1_000_000, "how many files BenchmarkInventory lists")

// BenchmarkInventory compares "locate -r" over ssh with find on the DM itself, on a warm cache in $TMPDIR. The
// site has no HSM, so the HSM's time is left out. Every file has a record of its own, which find does not read.
func BenchmarkInventory(b *testing.B) {
	const perDirectory, mostTimes, mostGrowth = 1000, 3, 64 * miB
	s := site.StartShipped(b, site.Options{Plain: true})
	lofar, top := s.As("lofar"), s.Archive("lofar/tree").Path
	nested := func(i int) string { return fmt.Sprintf("%s/run%04d/L%07d_SB000_uv.MS", top, i/perDirectory, i) }
	plantRecorded(b, s, *inventoryFiles, nested)

	lister := func(name string, command func() *exec.Cmd) side {
		return side{name: name, run: func() {
			var lines lineCounter
			cmd := command()
			cmd.Stdout, cmd.Stderr = &lines, os.Stderr
			testutil.Must(b, cmd.Run())
			testutil.Equal(b, "the lines of "+name, int(lines), *inventoryFiles)
		}}
	}
	find := lister("find", func() *exec.Cmd { return exec.Command("find", top, "-type", "f", "-printf", `%s\n`) })
	text := lister("locate", func() *exec.Cmd { return lofar.Command("locate -r tree") })
	json := lister("locate --json", func() *exec.Cmd { return lofar.Command("locate -r --json tree") })

	heading(b, "files", "find", "locate -r", "times find", "with --json, once", "the daemon's peak memory grew by")
	before := peakMemory(s.DM.PID())
	measure := func(layout string) {
		outcomes := compare(b, find, text)
		theirs, ours, asJSON := outcomes[0].took, outcomes[1].took, timed(json.run)
		growth := peakMemory(s.DM.PID()) - before
		row(fmt.Sprint(*inventoryFiles, " ", layout), theirs.Round(time.Millisecond), ours.Round(time.Millisecond),
			times(theirs, ours), asJSON.Round(time.Millisecond), fmt.Sprintf("%d MiB", growth/miB))
		if ours > mostTimes*theirs || growth > mostGrowth {
			b.Errorf("%s: want at most %d times the time of find, and %d MiB", layout, mostTimes, mostGrowth/miB)
		}
	}
	measure(fmt.Sprint("in directories of ", perDirectory))
	for i := range *inventoryFiles {
		testutil.Must(b, unix.Rename(nested(i), filepath.Join(top, filepath.Base(nested(i)))))
	}
	measure("in one directory")
}

// plantRecorded makes n sparse files. Each gets the record of a file that was really stored, but with a
// source path of its own, since ext4 would keep equal records in one shared block.
func plantRecorded(b *testing.B, s *site.Site, n int, path func(i int) string) {
	const attribute, modelName = "user.gridms", "model_of_the_record"
	model := s.OnDisk(modelName, kiB)
	record := make([]byte, 4*kiB)
	record = record[:testutil.Value(unix.Getxattr(model.Archived.Path, attribute, record))]
	for i, dir := 0, ""; i < n; i++ {
		p := path(i)
		if filepath.Dir(p) != dir {
			dir = filepath.Dir(p)
			testutil.Must(b, os.MkdirAll(dir, 0o755))
		}
		fd := testutil.Value(unix.Open(p, unix.O_WRONLY|unix.O_CREAT, 0o644))
		testutil.Must(b, unix.Ftruncate(fd, kiB))
		testutil.Must(b, unix.Fsetxattr(fd, attribute, bytes.Replace(record, []byte(modelName), []byte(filepath.Base(p)), 1), 0))
		testutil.Must(b, unix.Close(fd))
	}
	top := testutil.Value(os.Open(s.Root))
	defer top.Close()
	testutil.Must(b, unix.Syncfs(int(top.Fd()))) // so that no write-back runs beside the listings
}

type lineCounter int

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
