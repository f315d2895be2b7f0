package test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"gridms/test/site"
)

func TestAFileAbove4GiBSurvivesTheRoundTripInLittleMemory(t *testing.T) {
	if testing.Short() {
		site.Skip(t, "moving 8 GiB is not short")
	}
	t.Parallel()
	s := site.StartShipped(t, site.Options{Plain: true})
	lofar := s.As("lofar")
	const size = 4<<30 + 12345
	f := inPool(s, "large", 1)
	source, err := os.OpenFile(f.source.Path, os.O_WRONLY, 0)
	must(t, err)
	for _, at := range []int64{0, 2<<30 - 50, 4<<30 - 50, size - 100} {
		_, err := source.WriteAt(site.Data(fmt.Sprint(at), 100), at)
		must(t, err)
	}
	must(t, source.Close())

	stored := lofar.Submit("store", f.source, f.archived)
	equal(t, "the size", awaitWhileItMoves(t, lofar, stored).Size, size)
	awaitWhileItMoves(t, lofar, lofar.Submit("restore", f.archived, f.back))
	site.Spawn(t, exec.Command("cmp", f.source.Path, f.back.Path)).Wait().Want(0)
	if peak := peakMemory(t, s.DM.PID()); peak > 100*miB {
		t.Errorf("the daemon grew to %d MiB", peak/miB)
	}
}

// awaitWhileItMoves waits for a job to be done, however long it keeps making progress.
func awaitWhileItMoves(t *testing.T, c site.Client, id int64) (j site.Job) {
	t.Helper()
	for j.FinishedAt.IsZero() {
		before := j.BytesDone
		site.Until(t, "the job moves on", func() bool {
			j = c.Job(id)
			return j.BytesDone > before+512*miB || !j.FinishedAt.IsZero()
		})
	}
	return c.Do("wait", id)
}

// peakMemory returns the most that a process has had resident, in bytes.
func peakMemory(t testing.TB, pid int) int64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	peak, err := strconv.ParseInt(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	must(t, err)
	return peak * kiB
}

var benchMiB = flag.Int64("mib", 1024, "the size of the benchmark's file, in MiB")

// BenchmarkStoreBesideScp pulls one file from one sshd in turn with a store and
// with scp at its defaults, all on tmpfs.
func BenchmarkStoreBesideScp(b *testing.B) {
	s := site.StartShipped(b, site.Options{Plain: true, Parent: "/dev/shm"})
	size, block := *benchMiB*miB, make([]byte, miB)
	rand.Read(block)
	source := s.Pool.File("a")
	file, err := os.Create(source.Path)
	must(b, err)
	for range *benchMiB {
		_, err := file.Write(block)
		must(b, err)
	}
	must(b, file.Close())

	// timed returns how long it takes to deliver the file, which it then removes.
	timed := func(dest site.File, cmd *exec.Cmd) time.Duration {
		began := time.Now()
		site.Spawn(b, cmd).Wait().Want(0)
		took := time.Since(began)
		site.Spawn(b, exec.Command("cmp", source.Path, dest.Path)).Wait().Want(0)
		must(b, os.Remove(dest.Path))
		return took
	}
	var store, scp time.Duration
	for b.Loop() {
		dest := s.Archive("lofar/" + rand.Text())
		store += timed(dest, s.As("lofar").Command(fmt.Sprintf("store %s %s", source, dest)))
		scp += timed(dest, exec.Command(site.Need(b, "scp"), "-F", s.Path("ssh_config"), "-i", s.Path("mover_key"),
			fmt.Sprintf("scp://%s@%s/%s", s.Pool.Login, s.Pool.Address, source.Path), dest.Path))
	}
	megabytes := float64(size) * float64(b.N) / 1e6
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes/store.Seconds(), "store-MB/s")
	b.ReportMetric(megabytes/scp.Seconds(), "scp-MB/s")
	b.ReportMetric(scp.Seconds()/store.Seconds(), "times-scp")
	b.ReportMetric(float64(peakMemory(b, s.DM.PID()))/miB, "peak-MiB")
}
