package command

import (
	"context"
	"strings"
	"sync"
	"time"

	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

type top struct {
	Interval period  `default:"1s" placeholder:"TIME" help:"The time between two updates, 100ms or more. Default: 1s."`
	Count    *number `placeholder:"N" help:"Leave after N updates; 0 for never. Default: never on a terminal, and else 1."`
}

// Help adds to what --help prints.
func (*top) Help() string {
	return "q or Ctrl-C leaves. Without a terminal, or with --json, it prints each update below the last."
}

const minInterval = 100 * time.Millisecond

// A sample is the state of the site at one update of top.
type sample struct {
	At time.Time `json:"at"`
	overview
	Running []runningJSON `json:"running"`
	Trees   []client.Job  `json:"trees,omitempty"` // the tree jobs that have not finished

	status archive.Status
}

type runningJSON struct {
	client.Job
	Rate int64 `json:"bytes_per_second,omitempty"`
}

// A watch takes top's samples, and keeps the earlier readings from which it computes transfer rates.
type watch struct {
	speeds map[job.ID]speedometer
	rates  []int64 // the site's total rate in bytes/s at each sample, for the sparkline
}

func (w *watch) sample(ctx context.Context, c *archive.Caller) (sample, error) {
	v, err := c.LocalView()
	if err != nil {
		return sample{}, err
	}
	st, health, err := v.StatusAndHealth(ctx)
	if err != nil {
		return sample{}, err
	}
	trees, err := v.Trees()
	if err != nil {
		return sample{}, err
	}
	jobs, err := v.Running()
	l := sample{At: time.Now(), overview: newOverview(st, health, v.HasDMF()), Running: []runningJSON{}, status: st}
	describe, speeds := describer(ctx, v), map[job.ID]speedometer{}
	for _, j := range jobs {
		r, speed := runningJSON{Job: describe(j)}, w.speeds[j.ID]
		if r.BytesDone != nil {
			r.Rate = int64(max(speed.note(l.At, *r.BytesDone), 0))
		}
		l.Running = append(l.Running, r)
		speeds[j.ID] = speed
	}
	for _, j := range trees {
		l.Trees = append(l.Trees, describe(j))
	}
	w.speeds = speeds
	w.rates = append(w.rates[max(len(w.rates)-maxSide, 0):], st.Rate)
	return l, err
}

func (c *top) run(ctx context.Context, s *session) error {
	live := s.onScreen() && !s.io.Screen.Dumb && s.io.Keys != nil && !s.json
	samples := 1
	switch {
	case time.Duration(c.Interval) < minInterval:
		return usage("--interval must be %v or more", minInterval)
	case c.Count != nil && *c.Count < 0:
		return usage("--count must be 0, for no end, or more")
	case c.Count != nil:
		samples = int(*c.Count)
		live = live && samples != 1 // a single live update would vanish at once
	case live:
		samples = 0
	}
	if live {
		return c.live(ctx, s, samples)
	}
	if _, err := s.caller.View(ctx); err != nil { // catch up with the leader, so that the first sample is current
		return err
	}
	return c.repeat(ctx, s, samples, nil, func(w *watch, l sample) {
		if s.json {
			s.emit(l)
			return
		}
		if len(w.rates) > 1 {
			s.write("\n")
		}
		s.write(strings.Join(w.frame(l, frame{columns: s.width(), colour: s.colour()}), "\n") + "\n")
	})
}

// repeat takes a sample every --interval, and passes it to show. It stops after the given number of
// samples, or if that is 0, when ctx ends. After a resize it shows the last sample again.
func (c *top) repeat(ctx context.Context, s *session, samples int, resized <-chan struct{}, show func(*watch, sample)) error {
	tick := time.NewTicker(time.Duration(c.Interval))
	defer tick.Stop()
	var w watch
	for n := 1; ; n++ {
		l, err := w.sample(ctx, s.caller)
		if err != nil {
			return err
		}
		for again := true; again; {
			show(&w, l)
			s.flush()
			if s.broken != nil || n == samples {
				return s.broken
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-tick.C:
				again = false
			case <-resized:
			}
		}
	}
}

// live runs top on the terminal's alternate screen, so that the earlier content comes back when top exits.
func (c *top) live(ctx context.Context, s *session, samples int) error {
	const ctrlC, ctrlD = 3, 4
	watching, leave := context.WithCancel(ctx)
	var keys sync.WaitGroup
	defer keys.Wait()
	defer leave()
	keys.Go(func() {
		defer leave()
		for {
			if key, err := s.io.Keys.ReadKey(watching); err != nil || key == 'q' || key == 'Q' || key == ctrlC || key == ctrlD {
				return
			}
		}
	})

	s.write(client.EnterScreen)
	defer s.write(client.LeaveScreen)
	err := c.repeat(watching, s, samples, s.io.Screen.Resized(), func(w *watch, l sample) {
		columns, rows := s.io.Screen.Size()
		lines := w.frame(l, frame{columns, rows, s.colour()})
		// Clear each row as it is drawn. Clearing the whole screen first would flicker.
		lines = append(lines, make([]string, rows-len(lines))...)
		s.write("\x1b[H\x1b[K" + strings.Join(lines, "\n\x1b[K"))
	})
	if watching.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}
