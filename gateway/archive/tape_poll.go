package archive

import (
	"context"
	"sync"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
)

// The time between two questions to DMF is minGap for each caller that shared
// the last one, up to maxGap. A lone script is hardly slowed, and a crowd costs
// one process a second.
const (
	minGap = 200 * time.Millisecond
	maxGap = time.Second
)

// polls are the two questions that old clients keep asking.
type polls struct{ states, attributes poll }

// A poll lets callers share questions to DMF. It remembers no answer, since a
// caller may just have changed a file's state through another DM.
type poll struct {
	mu   sync.Mutex
	next *round    // the question that has yet to be asked
	due  time.Time // when it may be
}

// A round is one question. The last of its callers to leave stops its goroutine
// and waits for it.
type round struct {
	cancel context.CancelFunc
	done   chan struct{}
	answer map[string]hsm.Attributes // set when done is closed

	// Guarded by poll.mu.
	paths   []string
	callers int
}

type question func(ctx context.Context, paths []string) map[string]hsm.Attributes

// ask returns an answer about paths, and perhaps others, to a question that was
// put after the call began. It is nil if ctx ends first.
func (p *poll) ask(ctx context.Context, paths []string, put question) map[string]hsm.Attributes {
	if len(paths) >= queue.Chunk/2 {
		return put(ctx, paths) // it is a batch already
	}
	r := p.join(ctx, paths, put)
	defer p.leave(r)
	select {
	case <-r.done:
		return r.answer
	case <-ctx.Done():
		return nil
	}
}

func (p *poll) join(ctx context.Context, paths []string, put question) *round {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == nil {
		// The round may outlive the caller that opened it.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		p.next = &round{cancel: cancel, done: make(chan struct{})}
		go p.run(ctx, p.next, time.Until(p.due), put)
	}
	p.next.paths = append(p.next.paths, paths...)
	p.next.callers++
	return p.next
}

func (p *poll) run(ctx context.Context, r *round, wait time.Duration, put question) {
	defer close(r.done)
	defer func() { // without an answer, each caller reports that DMF gave none
		if p := recover(); p != nil {
			LogPanic(ctx, "a question to DMF panicked", p)
		}
	}()
	if sleep(ctx, wait) != nil {
		return
	}
	p.mu.Lock()
	p.close(r)
	p.due = time.Now().Add(min(time.Duration(r.callers)*minGap, maxGap))
	p.mu.Unlock()
	r.answer = put(ctx, r.paths)
}

// close keeps further callers out of r.
func (p *poll) close(r *round) {
	if p.next == r {
		p.next = nil
	}
}

func (p *poll) leave(r *round) {
	p.mu.Lock()
	r.callers--
	last := r.callers == 0
	if last {
		p.close(r)
	}
	p.mu.Unlock()
	if last {
		r.cancel()
		<-r.done
	}
}
