package command

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

const (
	redraw   = 250 * time.Millisecond
	barWidth = 20
)

// A bar is the progress bar for a set of jobs.
type bar struct {
	set   archive.Set
	first job.ID

	mu              sync.Mutex
	settled, failed int
	bytes           int64 // total size of the jobs that are done

	jobSpeed, byteSpeed speedometer
}

func newBar(set archive.Set) *bar {
	b := &bar{set: set}
	for b.first = range set.IDs() {
		break
	}
	return b
}

func (b *bar) settle(j job.Job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settled++
	if j.State != job.Done {
		b.failed++
	} else if j.Kind.Transfers() {
		b.bytes += j.Bytes()
	}
}

func (b *bar) run(ctx context.Context, s *session) {
	for ctx.Err() == nil {
		v, err := s.caller.LocalView()
		if err != nil {
			return
		}
		if b.set.Len() > 1 {
			s.draw(b.ofSet(v.Progress(ctx), time.Now()))
		} else if j, err := v.Job(b.first); err == nil && !j.Settled() {
			if p := describer(ctx, v)(j); p.Recursive {
				s.draw(b.ofTree(p, time.Now(), s.width()))
			} else {
				s.draw(b.ofJob(p, time.Now()))
			}
		}
		etc.Sleep(ctx, redraw)
	}
}

func (b *bar) ofJob(j client.Job, now time.Time) string {
	if j.State != job.Running || j.BytesDone == nil || j.Size == nil || *j.Size == 0 {
		b.byteSpeed = nil
		return stateLine(j)
	}
	done, size := *j.BytesDone, *j.Size
	line := fmt.Sprintf("job %d %s %s of %s", j.ID, gauge(done, size), etc.FormatBytes(done), etc.FormatBytes(size))
	if speed := b.byteSpeed.note(now, done); speed > 0 {
		line += fmt.Sprintf(", %s, ETA %s", rate(speed), eta(size-done, speed))
	}
	return line
}

// ofTree returns the progress of a tree job. It adds the rate only if the line then fits into columns.
func (b *bar) ofTree(j client.Job, now time.Time, columns int) string {
	t := *j.Tree
	if t.Files == 0 || j.State == job.Held {
		return stateLine(j)
	}
	line := treeProgress(j)
	byteSpeed, fileSpeed := b.byteSpeed.note(now, t.DoneBytes), b.jobSpeed.note(now, int64(t.DoneFiles))
	switch {
	case !t.Listed:
	case byteSpeed > 0:
		line += ", ETA " + eta(t.Bytes-t.DoneBytes-t.FailedBytes, byteSpeed)
	case fileSpeed > 0:
		line += ", ETA " + eta(int64(t.Files-t.DoneFiles-t.FailedFiles), fileSpeed)
	}
	if longer := line + ", " + rate(byteSpeed); byteSpeed > 0 && j.Kind.Transfers() && len(longer) < columns {
		return longer
	}
	return line
}

func (b *bar) ofSet(progress map[job.ID]int64, now time.Time) string {
	b.mu.Lock()
	settled, failed, bytes := int64(b.settled), b.failed, b.bytes
	b.mu.Unlock()
	for id, n := range progress {
		if b.set.Has(id) {
			bytes += n
		}
	}
	all := int64(b.set.Len())
	line := fmt.Sprintf("%s %d of %d jobs", gauge(settled, all), settled, all)
	if failed > 0 {
		line += fmt.Sprintf(", %d failed", failed)
	}
	if speed := b.byteSpeed.note(now, bytes); speed > 0 {
		line += ", " + rate(speed)
	}
	if speed := b.jobSpeed.note(now, settled); speed > 0 {
		line += ", ETA " + eta(all-settled, speed)
	}
	return line
}

func gauge(done, all int64) string {
	percent := int(min(100, 100*float64(done)/float64(max(all, 1))))
	return fmt.Sprintf("[%-*s] %3d%%", barWidth, strings.Repeat("#", percent*barWidth/100), percent)
}

func eta(left int64, perSecond float64) string {
	return etc.FormatDuration(timeFor(float64(max(left, 0)), perSecond))
}

func timeFor(left, perSecond float64) time.Duration {
	const longest = 999 * 24 * 3600
	return time.Duration(min(math.Ceil(left/perSecond), longest)) * time.Second
}

// A speedometer holds the readings of a counter over the last half minute.
type speedometer []reading

type reading struct {
	at time.Time
	n  int64
}

// note adds a reading, and returns the counter's rise per second. It is 0 until the readings span a second.
func (s *speedometer) note(now time.Time, n int64) float64 {
	*s = append(*s, reading{now, n})
	for now.Sub((*s)[0].at) > 30*time.Second {
		*s = (*s)[1:]
	}
	if span := now.Sub((*s)[0].at); span >= time.Second {
		return float64(n-(*s)[0].n) / span.Seconds()
	}
	return 0
}
