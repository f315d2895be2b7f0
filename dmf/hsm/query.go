package hsm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"gridms/etc"
)

const (
	// maxSingles bounds the unanswered files of a batch that askSingly queries again, one at a time.
	maxSingles = 32
	// maxSilent is the number of single queries after which askSingly gives up if the whole batch has no answer.
	maxSilent = 2

	// prefetchLife is how long a prefetched answer stays valid.
	prefetchLife = time.Second
	// maxCostlyPrefetch bounds the upcoming files that StateForReading queries if Traits.StatePerFile is set.
	maxCostlyPrefetch = 16
	// minReadTimeout is the least time that a transfer gives the HSM.
	minReadTimeout = 10 * time.Second
)

// States returns the state of each file, from a query that started after this call began. If a
// file exists and the HSM gave no answer, it is absent from the map and there is an error. A
// file that does not exist causes no error. The map is valid even with an error.
func (c *Client) States(ctx context.Context, paths []string) (map[string]State, error) {
	return onlyStates(c.getStatuses(ctx, paths, prompt))
}

// Statuses is like States, but also returns each file's volume and recall error, at no extra cost.
func (c *Client) Statuses(ctx context.Context, paths []string) (map[string]Status, error) {
	return c.getStatuses(ctx, paths, prompt)
}

// PollStates is like States, for users' commands, which scripts may repeat rapidly. It waits up
// to a second so that concurrent callers share one call to the HSM.
func (c *Client) PollStates(ctx context.Context, paths []string) (map[string]State, error) {
	return onlyStates(c.getStatuses(ctx, paths, polled))
}

// PollStatuses is like PollStates, but also returns each file's volume and recall error.
func (c *Client) PollStatuses(ctx context.Context, paths []string) (map[string]Status, error) {
	return c.getStatuses(ctx, paths, polled)
}

func onlyStates(statuses map[string]Status, err error) (map[string]State, error) {
	states := make(map[string]State, len(statuses))
	for p, status := range statuses {
		states[p] = status.State
	}
	return states, err
}

func (c *Client) getStatuses(ctx context.Context, paths []string, u urgency) (map[string]Status, error) {
	if !c.traits.HasTape {
		return c.driver.States(ctx, paths) // it costs nothing, so there is nothing to share
	}
	paths, refused := c.screen(paths)
	states, err := c.states.get(ctx, paths, u)
	return states, errors.Join(refused, err)
}

// PollAttributes is like PollStates, but returns all the attributes of each file. It returns ErrUnsupported
// if the driver is not an AttributeDriver. Callers share the returned Attributes, and must not change them.
func (c *Client) PollAttributes(ctx context.Context, paths []string) (map[string]Attributes, error) {
	if _, ok := c.driver.(AttributeDriver); !ok {
		return nil, ErrUnsupported
	}
	paths, refused := c.screen(paths)
	attributes, err := c.attributes.get(ctx, paths, polled)
	return attributes, errors.Join(refused, err)
}

// prefetched is what StateForReading last learned.
type prefetched struct {
	lock   slots // a mutex whose wait can be cancelled
	asked  time.Time
	states map[string]Status
}

// StateForReading returns the status of a file that a transfer is about to read. It
// asks about the upcoming files in the same call, so that a stream of small
// transfers does not cost a call each. An answer that the file is online may
// therefore be a second old; every other answer is fresh.
// Like StateForTransfer, it does not wait for an HSM that is failing.
func (c *Client) StateForReading(ctx context.Context, path string, upcoming func() []string) (Status, error) {
	if !c.traits.HasTape {
		return c.driver.State(ctx, path)
	}
	p := &c.prefetched
	select {
	case p.lock <- struct{}{}:
		defer func() { <-p.lock }()
	case <-ctx.Done():
		return Status{}, ctx.Err()
	}
	if status := p.states[path]; status.State.Online() && time.Since(p.asked) < prefetchLife {
		delete(p.states, path) // a second attempt must ask afresh
		return status, nil
	}
	p.asked = time.Now()
	others := upcoming()
	if c.traits.StatePerFile {
		others = others[:min(len(others), maxCostlyPrefetch)]
	}
	var err error
	p.states, err = c.statusesInTime(ctx, append(slices.Clip(others), path))
	status := p.states[path]
	delete(p.states, path)
	return status, err
}

// StateForTransfer returns the fresh status of a file, for a transfer, which holds a slot that a plain store could
// use. So it gives the HSM little time, and fails at once from then until another query, such as Probe, has worked.
func (c *Client) StateForTransfer(ctx context.Context, path string) (Status, error) {
	statuses, err := c.statusesInTime(ctx, []string{path})
	return statuses[path], err
}

func (c *Client) statusesInTime(ctx context.Context, paths []string) (map[string]Status, error) {
	cmd := c.stateCommand
	if _, err := cmd.health.trouble(); err != nil {
		return nil, err
	}
	began, timeout := time.Now(), max(3*c.cfg.Poll.D(), minReadTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	statuses, err := c.Statuses(limited, paths)
	if err != nil && len(statuses) == 0 && ctx.Err() == nil && limited.Err() != nil {
		cmd.health.failed(began, fmt.Errorf("%s hangs: no reply within %s about %s", cmd.name, etc.FormatDuration(timeout), some(paths)))
	}
	return statuses, err
}

// askStates answers one batch of the states batcher.
func (c *Client) askStates(ctx context.Context, paths []string) (a answer[Status]) {
	cmd := c.stateCommand
	paths, _ = c.screen(paths) // several callers may have named the same file
	together := slices.DeleteFunc(slices.Clone(paths), SpansLines)
	a.values = make(map[string]Status, len(paths))
	r := reply{started: time.Now()}
	if len(together) == 0 {
		release(cmd.limits)
	} else {
		var states map[string]Status
		states, r, a.err = callAcquired(ctx, cmd, together, func(ctx context.Context) (map[string]Status, error) {
			return c.driver.States(ctx, together)
		})
		for p, status := range states {
			a.values[p] = status.printable()
		}
	}
	var faults map[string]string
	var works bool
	if a.err == nil {
		faults, works, a.err = c.askSingly(ctx, &a, paths)
	}
	switch {
	case a.err != nil:
	case works:
		cmd.health.worked()
		c.unanswered.record(a.values, faults)
		if len(faults) > 0 {
			c.logUnanswered(faults, r.complaint)
		}
	case len(a.unanswered) > 0:
		a.err = fmt.Errorf("%s gave no state for %s", cmd.name, some(paths))
		if r.complaint != nil {
			a.err = fmt.Errorf("%w: %w", a.err, r.complaint)
		}
		cmd.health.failed(r.started, a.err)
	}
	return a
}

// logUnanswered tells the operator why some files of a batch got no state, at most once a minute.
// complaint is about the whole batch, and may be nil.
func (c *Client) logUnanswered(faults map[string]string, complaint *Complaint) {
	if last := c.unansweredLogged.Load(); last != nil && time.Since(*last) < time.Minute {
		return
	}
	c.unansweredLogged.Store(new(time.Now()))
	paths := slices.Sorted(maps.Keys(faults))
	why := faults[paths[0]]
	if complaint != nil && complaint.Text != why {
		why += "; for the whole batch: " + complaint.Text
	}
	c.stateCommand.health.log.Warn(c.traits.Name+" gave no state for some files", "files", some(paths), "error", why)
}

// askSingly queries, one at a time, the existing files of paths that have no state in a yet. It returns what was
// wrong with the answer about each file that still got none, and whether the HSM has given any file a state.
func (c *Client) askSingly(ctx context.Context, a *answer[Status], paths []string) (faults map[string]string, works bool, _ error) {
	var gaps, neverAsked []string
	a.unanswered = map[string]bool{}
	for _, p := range paths {
		if a.values[p].State != "" || !isFile(p) {
			continue
		}
		a.unanswered[p] = true
		if SpansLines(p) {
			neverAsked = append(neverAsked, p)
		} else {
			gaps = append(gaps, p)
		}
	}
	// Shuffled, so that the limit of maxSingles does not skip the same files every time.
	rand.Shuffle(len(gaps), func(i, j int) { gaps[i], gaps[j] = gaps[j], gaps[i] })
	singles := slices.Concat(neverAsked, gaps[:min(len(gaps), maxSingles)])
	faults, works = map[string]string{}, len(a.values) > 0
	for i, p := range singles {
		status, r, err := c.askOne(ctx, p)
		switch {
		case err != nil:
			return nil, false, err
		case status.State != "":
			a.values[p], works = status.printable(), true
			delete(a.unanswered, p)
		case !isFile(p):
			delete(a.unanswered, p)
		case r.complaint != nil:
			faults[p] = etc.Printable(r.complaint.Text)
		default:
			faults[p] = "its answer leaves the file out"
		}
		if !works && i+1 == min(maxSilent, len(singles)) {
			if works = c.answersForProbe(ctx, a.unanswered); !works {
				break
			}
		}
	}
	return faults, works, ctx.Err()
}

func (c *Client) askOne(ctx context.Context, path string) (Status, reply, error) {
	return call(ctx, c.stateCommand, []string{path}, func(ctx context.Context) (Status, error) {
		return c.driver.State(ctx, path)
	})
}

// askAttributes answers one batch of the attributes batcher. A site's look-alike of dmattr may
// know fewer columns, so a missing answer does not show in Trouble.
func (c *Client) askAttributes(ctx context.Context, paths []string) (a answer[Attributes]) {
	release(c.stateCommand.limits) // each of the calls below takes its own
	paths, _ = c.screen(paths)
	a.values = make(map[string]Attributes, len(paths))
	for _, part := range divide(paths, c.cfg.Batch) {
		var found map[string]Attributes
		found, _, a.err = call(ctx, c.stateCommand, part, func(ctx context.Context) (map[string]Attributes, error) {
			return c.driver.(AttributeDriver).Attributes(ctx, part)
		})
		if a.err != nil {
			break
		}
		maps.Copy(a.values, found)
	}
	return a
}
