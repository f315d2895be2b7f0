package dmf

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// gather is the longest that a batch waits for the one before it, taking
	// in other callers' paths meanwhile.
	gather = 200 * time.Millisecond
	// maxSingles bounds the files of one batch that are asked about alone.
	maxSingles = 32
	// maxSilent is how many of them it takes to call a silent dmattr broken.
	maxSilent = 2
)

// query is a batch of paths that concurrent callers share. The last of them to
// leave stops its goroutine and waits for it.
type query struct {
	cancel context.CancelFunc
	done   chan struct{}

	// Guarded by Client.mu.
	paths   []string
	callers int
	sealed  bool // set before dmattr starts, so that nobody joins an old answer

	// Set when done is closed.
	states map[string]State
	owed   map[string]bool // files that exist and got no answer
	err    error           // dmattr itself is in trouble
}

// States returns the state of each file, from processes that started after this
// call did. A missing file is absent from the map and is no error; a file that
// exists and got no answer is absent too, with an error. The map is valid
// either way.
func (c *Client) States(ctx context.Context, paths []string) (map[string]State, error) {
	paths, refused := screen(paths)
	states := make(map[string]State, len(paths))
	var owed []string
	// One batch at a time, so that a long list does not hold up other callers.
	for batch := range slices.Chunk(paths, c.batch) {
		q := c.join(ctx, batch)
		if err := c.await(ctx, q); err != nil {
			return states, errors.Join(refused, err)
		}
		for _, p := range batch {
			if state, ok := q.states[p]; ok {
				states[p] = state
			} else if q.owed[p] {
				owed = append(owed, p)
			}
		}
		if q.err != nil && len(states) < len(paths) {
			return states, errors.Join(refused, q.err)
		}
	}
	if len(owed) > 0 {
		return states, errors.Join(refused, fmt.Errorf("dmattr gave no state for %s", some(owed)))
	}
	return states, refused
}

// Probe tries dmattr on a file that is known to exist, and so keeps Trouble
// current while there is no other work. It also fails, though that is no Trouble,
// if the state is one in which no file could be read.
func (c *Client) Probe(ctx context.Context, path string) error {
	started := time.Now()
	states, err := c.States(ctx, []string{path})
	state, answered := states[path]
	if answered && !state.Online() && !state.OnTape() {
		return fmt.Errorf("dmattr gives %s the state %s, in which no file can be restored", path, state)
	}
	if answered || ctx.Err() != nil {
		return err
	}
	if err == nil {
		err = fmt.Errorf("dmattr gave no state for %s; is the file system mounted?", path)
	}
	c.dmattr.health.failed(started, err)
	return err
}

// join adds paths to the batch that has yet to start, or opens a new one.
func (c *Client) join(ctx context.Context, paths []string) *query {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.latest
	if q == nil || q.sealed || len(q.paths)+len(paths) > c.batch {
		var before <-chan struct{}
		if q != nil && len(paths) < c.batch {
			before = q.done
		}
		// The batch may outlive the caller that opened it.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		q = &query{cancel: cancel, done: make(chan struct{})}
		c.latest = q
		go c.serve(ctx, q, before)
	}
	q.paths = append(q.paths, paths...)
	q.callers++
	return q
}

// await waits for q's answer and leaves it.
func (c *Client) await(ctx context.Context, q *query) (err error) {
	select {
	case <-q.done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	q.callers--
	last := q.callers == 0
	q.sealed = q.sealed || last
	c.mu.Unlock()
	if last {
		q.cancel()
		<-q.done
	}
	return err
}

func (c *Client) serve(ctx context.Context, q *query, before <-chan struct{}) {
	defer close(q.done)
	if before != nil {
		select {
		case <-before:
		case <-time.After(gather):
		case <-ctx.Done():
		}
	}
	q.err = c.dmattr.acquire(ctx)
	c.mu.Lock()
	q.sealed = true
	c.mu.Unlock()
	if q.err != nil {
		return
	}

	paths, _ := screen(q.paths) // callers may have named the same file
	together := slices.DeleteFunc(slices.Clone(paths), spansLines)
	out := output{started: time.Now()}
	if len(together) == 0 {
		release(c.dmattr.limits)
	} else if out, q.err = c.dmattr.runAcquired(ctx, []string{"-a", "path,state"}, together); q.err != nil {
		return
	}
	q.states = parseBatch(out.stdout, together, resolver())
	if q.err = c.askSingly(ctx, q, paths); q.err != nil {
		return
	}
	switch {
	case len(q.states) > 0:
		c.dmattr.health.worked()
	case len(q.owed) > 0:
		q.err = fmt.Errorf("dmattr gave no state for %s: %s", some(paths), out.complaint())
		c.dmattr.health.failed(out.started, q.err)
	}
}

// askSingly fills the gaps in a batch's answer with "-a state", the one form
// that works everywhere and needs no matching.
func (c *Client) askSingly(ctx context.Context, q *query, paths []string) error {
	var gaps, neverAsked []string
	q.owed = map[string]bool{}
	for _, p := range paths {
		switch {
		case q.states[p] != "" || !isFile(p):
		case spansLines(p):
			neverAsked, q.owed[p] = append(neverAsked, p), true
		default:
			gaps, q.owed[p] = append(gaps, p), true
		}
	}
	// Shuffled, so that the bound does not pass over the same files every time.
	rand.Shuffle(len(gaps), func(i, j int) { gaps[i], gaps[j] = gaps[j], gaps[i] })
	for i, p := range append(neverAsked, gaps[:min(len(gaps), maxSingles)]...) {
		if i == maxSilent && len(q.states) == 0 {
			break
		}
		out, err := c.dmattr.run(ctx, []string{"-a", "state"}, []string{p})
		if err != nil {
			return err
		}
		state, ok := parseSingle(out.stdout)
		if ok {
			q.states[p] = state
		}
		if ok || !isFile(p) {
			delete(q.owed, p)
		}
	}
	return nil
}
