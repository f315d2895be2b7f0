package bench

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"gridms/test/site"
	"gridms/test/testutil"
)

func mostMemory(dms ...*site.DM) string {
	var most int64
	for _, dm := range dms {
		most = max(most, peakMemory(dm.PID()))
	}
	return fmt.Sprint(most/miB, " MiB")
}

// BenchmarkMillion compares a site that has a million paused stores with an empty one.
func BenchmarkMillion(b *testing.B) {
	const jobs = 1_000_000
	empty, full := startQueue(b, site.Options{Plain: true}), startQueue(b, site.Options{Plain: true})
	full.As("ops").Run("pause", "--group", "lofar").Want(0)
	list := stores(full.Pool, 0, jobs, inOrder)
	intake := timed(func() { full.As("lofar").Input(list).Run("store", "--batch", "--no-wait").Want(0) })
	wantJobs(b, full, "queued", jobs)

	// Connections stay open, since a login would hide the rest.
	probes := func(s *site.Site) []func() {
		ops, source, n := connect(b, s.DM, login(b, s, "ops")), s.Pool.File("urgent").Write(testutil.Data("urgent", miB)), 0
		return []func(){
			func() { testutil.Must(b, ops.run(1, 1, func(int) []string { return []string{"status"} })) },
			func() { scrape(b, s.DM) },
			func() {
				n++
				testutil.Must(b, ops.run(1, 1, func(int) []string { return []string{"store", source.String(), fmt.Sprint("urgent", n)} }))
			},
		}
	}
	none, million := probes(empty), probes(full)
	heading(b, "1,000,000 jobs queued", "empty queue", "full queue", "full ÷ empty")
	for i, name := range []string{"`status`", "`/metrics`", "an urgent store of 1 MiB"} {
		var before, after []time.Duration
		for range 51 {
			before, after = append(before, timed(none[i])), append(after, timed(million[i]))
		}
		row(name, median(before).Round(10*time.Microsecond), median(after).Round(10*time.Microsecond), times(median(before), median(after)))
	}
	row("taking them as one batch", "", intake.Round(time.Second/10), "")
	for _, dm := range full.DMs {
		testutil.Until(b, dm.Name+" has taken a snapshot", func() bool { return hasSnapshot(b, dm) })
	}
	row("peak memory of a daemon", mostMemory(empty.DMs...), mostMemory(full.DMs...), "")

	restart := func(s *site.Site, dms ...*site.DM) time.Duration {
		for _, dm := range dms {
			dm.Kill()
		}
		return timed(func() {
			for _, dm := range dms {
				dm.LaunchShipped()
			}
			dms[0].Ready()
			s.As("ops").Do("store", s.Pool.File("urgent"), fmt.Sprint("restart", len(dms)))
		}).Round(time.Second / 10)
	}
	row("`kill -9` of one DM, until a store through it is done", restart(empty, empty.DM), restart(full, full.DM), "")
	row("the same for all three", restart(empty, empty.DMs...), restart(full, full.DMs...), "")
	wantJobs(b, full, "queued", jobs)
	row("peak memory after that", mostMemory(empty.DMs...), mostMemory(full.DMs...), "")
}

func hasSnapshot(b *testing.B, dm *site.DM) bool {
	whole, err := filepath.Glob(filepath.Join(dm.StateDir, "snapshots", "*[0-9]"))
	testutil.Must(b, err)
	return len(whole) > 0
}

// BenchmarkWaiters has 5,000 clients connect to one DM in the same instant. Each
// runs a store and waits for it, and the stores start only when all are queued.
func BenchmarkWaiters(b *testing.B) {
	const clients = 5000
	s := startQueue(b, site.Options{Plain: true, Parent: memory, Transport: "direct-clear"})
	s.As("ops").Run("pause").Want(0)
	as, source := login(b, s, "lofar"), s.Pool.File("empty").Write(nil)
	var (
		g      errgroup.Group
		failed atomic.Pointer[error]
	)
	wait := func(i int) error {
		conn, err := ssh.Dial("tcp", s.DM.SSH, as)
		if err != nil {
			return err
		}
		defer conn.Close()
		session, err := conn.NewSession()
		if err != nil {
			return err
		}
		if out, err := session.CombinedOutput(fmt.Sprint("store ", source, " ", i)); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	arriving := timed(func() {
		for i := range clients {
			g.Go(func() error {
				err := wait(i)
				if err != nil {
					failed.CompareAndSwap(nil, &err)
				}
				return err
			})
		}
		testutil.Until(b, "all wait", func() bool {
			if err := failed.Load(); err != nil {
				b.Fatal(*err)
			}
			return s.As("ops").On(s.DMs[1]).Status().Jobs["queued"] == clients
		})
	})
	answering := timed(func() {
		s.As("ops").Run("unpause").Want(0)
		testutil.Must(b, g.Wait())
	})
	wantJobs(b, s, "done", clients)
	heading(b, "clients waiting on one DM", "all had submitted after", "all had exit 0 after another", "peak memory of the daemon")
	row(clients, arriving.Round(time.Second/10), answering.Round(time.Second/10), mostMemory(s.DM))
}

// BenchmarkCancel cancels restores while DMF is being asked for their files.
func BenchmarkCancel(b *testing.B) {
	const restores, onTape = 100_000, 1000 // the stand-in DMF is slow with more, so each file is wanted often
	s := startQueue(b, site.Options{})
	lofar := s.As("lofar")
	var files []site.File
	for i := range onTape {
		files = append(files, s.Archive("lofar/"+strconv.Itoa(i)).Write([]byte("x")))
	}
	s.Tape.Offline(files...)
	s.Tape.Stall()
	var list strings.Builder
	for i := range restores {
		fmt.Fprintf(&list, "%v\t%v\n", files[i%onTape], s.Pool.File(strconv.Itoa(i)))
	}
	lofar.Input(list.String()).Run("restore", "--batch", "--no-wait", "--name", "mistake").Want(0)
	testutil.Until(b, "DMF is asked", func() bool { return s.Tape.Calls("dmget") > 0 })

	took := timed(func() { lofar.Run("cancel", "--name", "mistake").Want(0) })
	calls := s.Tape.Calls("dmget")
	wantJobs(b, s, "cancelled", restores)
	testutil.Until(b, "the recalls are given up", func() bool { return lofar.Status().Disk.Reserved == 0 })
	heading(b, "restores cancelled", "took", "`dmget` calls afterwards")
	row(restores, took.Round(time.Second/10), s.Tape.Calls("dmget")-calls)
}
