package mover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

var errClientGone = job.Errorf(job.ErrFailed, "the client has gone")

// A Session belongs to one old-style client (scp, SFTP, GridFTP), which carries the data
// itself. Its jobs are queued like any others, and share one slot.
type Session struct {
	mover   *Mover
	id      string
	maxWait time.Duration
	waiting chan struct{} // a lock: one call at a time waits for the session's slot
}

// Session returns a session whose calls wait at most maxWait for their start.
func (m *Mover) Session(maxWait time.Duration) *Session {
	return &Session{mover: m, id: rand.Text(), maxWait: maxWait, waiting: make(chan struct{}, 1)}
}

// A call connects an old-style client's request to the attempt that the queue starts for it.
// The attempt runs in its own goroutine, and is watched, stopped and reported like any other.
// The client's goroutine only reads or writes the data.
type call struct {
	// work is the attempt's body. Once it has what the client needs, it calls
	// handOver, which returns when the client has called finish or abandon.
	work func(context.Context, *attempt) (job.Result, error)

	ctx    context.Context //nolint:containedctx // it ends with the client or the attempt, whichever is first
	cancel context.CancelCauseFunc

	started  chan struct{} // closed when the client may move its data
	finished chan struct{} // receives a value when the client has moved its data
	ended    chan struct{} // closed when the job has ended, or the client has gone
	outcome  error         // the job's error; valid once ended is closed
}

// attach queues r as an attached job, and waits up to s.maxWait until its attempt calls c.handOver.
func (s *Session) attach(ctx context.Context, r job.Request, c *call) error {
	m := s.mover
	deadline, stop := context.WithTimeout(ctx, s.maxWait)
	defer stop()
	select {
	case s.waiting <- struct{}{}:
		defer func() { <-s.waiting }()
	case <-deadline.Done():
		return job.Errorf(job.ErrUnavailable, "%s: the archive is busy; try again later", r.Path)
	}

	r.Client = job.Client{Session: s.id, Handle: rand.Text()}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.started, c.finished, c.ended = make(chan struct{}), make(chan struct{}, 1), make(chan struct{})
	m.calls.Store(r.Client.Handle, c)
	defer m.calls.Delete(r.Client.Handle)
	// Wait for the job's id even if the client leaves now, since withdrawing the job needs it.
	id, err := m.cfg.Queue.Attach(context.WithoutCancel(ctx), r)
	if err != nil {
		c.cancel(err)
		return err
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	go func() { // ends with the job, or with the client
		defer close(c.ended)
		defer stopWaiting()
		var j job.Job
		c.outcome = m.cfg.Queue.Wait(waiting, []job.ID{id}, func(end []job.Job) { j = end[0] })
		if j.Error != nil {
			c.outcome = j.Error
		}
		c.cancel(c.outcome)
	}()

	select {
	case <-c.started:
		return nil
	case <-c.ended:
		if ctx.Err() == nil {
			return c.outcome
		}
	case <-deadline.Done():
	}
	err = s.giveUp(ctx, id, r, c)
	stopWaiting()
	<-c.ended
	return err
}

func (s *Session) giveUp(ctx context.Context, id job.ID, r job.Request, c *call) error {
	q, why := s.mover.cfg.Queue, "the client stopped waiting"
	if j, err := q.Job(id); err == nil && ctx.Err() == nil {
		why = fmt.Sprintf("not started within %s (%s); try again later", etc.FormatDuration(s.maxWait), q.Explainer(ctx)(j))
	}
	err := job.Errorf(job.ErrUnavailable, "%s: %s", r.Path, why)
	c.cancel(err)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	_ = q.Propose(last, &ledger.Detach{ID: id, Handle: r.Client.Handle, Why: err.Error()}, nil) // otherwise its lease ends it
	return err
}

// serve runs the attempt of an attached job.
func (a *attempt) serve(ctx context.Context) (job.Result, error) {
	found, _ := a.calls.Load(a.job.Client.Handle)
	c, _ := found.(*call)
	if c == nil || c.ctx.Err() != nil {
		return job.Result{}, errClientGone
	}
	return c.work(ctx, a)
}

// handOver lets attach return to the client, and waits until the client finishes or the call is cancelled.
func (c *call) handOver(ctx context.Context, a *attempt) error {
	a.meter.enter(onClient)
	defer a.meter.enter(onDisk)
	close(c.started)
	select {
	case <-c.finished:
		// If the client leaves before the right to publish is won, the job fails.
		context.AfterFunc(c.ctx, func() { a.stop(job.AsError(c.Err())) })
	case <-c.ctx.Done():
	case <-ctx.Done():
		c.cancel(a.interruption())
	}
	return c.Err()
}

// Err returns nil while the transfer may go on, and afterwards the reason why it stopped.
func (c *call) Err() error {
	err := context.Cause(c.ctx)
	if errors.Is(err, context.Canceled) {
		return errClientGone
	}
	return err
}

// finish lets the attempt return from handOver, waits for the job to end, and returns its outcome.
func (c *call) finish() error {
	select {
	case c.finished <- struct{}{}:
	default:
	}
	<-c.ended
	return c.outcome
}

// abandon fails the job with cause, unless it has ended. It waits briefly for the job to give
// back its slot, so that the session's next call queues for a new slot.
func (c *call) abandon(cause error) {
	c.cancel(cause)
	select {
	case <-c.ended:
	case <-time.After(2 * stopGrace):
	}
}

// OnEnd arranges for f to run in a new goroutine when the transfer fails or ends. stop cancels that.
func (c *call) OnEnd(f func()) (stop func() bool) { return context.AfterFunc(c.ctx, f) }

// Move renames r.Path to r.To, after earlier jobs on either path have ended.
func (s *Session) Move(ctx context.Context, r job.Request) error {
	r.Kind = job.Move
	return s.do(ctx, r, func(ctx context.Context, a *attempt) (job.Result, error) {
		a.noteTempFile()
		return job.Result{}, a.cfg.Disk.Move(r.Path, r.To, a.job.Attempt(), r.User, r.Replace, func() error {
			if err := a.permitMove(ctx, r.Path, r.To); err != nil {
				return err
			}
			if err := a.checkNoUploadBelow(r.Path); err != nil {
				return err
			}
			if _, err := a.cfg.Disk.StatWithoutRecord(r.To); errors.Is(err, job.ErrNotFound) || r.To == r.Path {
				return nil
			}
			return a.auditJob(&a.job, Auditor.Removal, "path", r.To, "replaced", true)
		})
	})
}

// checkNoUploadBelow refuses to move a directory into which a client is writing. That
// upload would fail, and unlike a store from a FES node it cannot be started again.
func (m *Mover) checkNoUploadBelow(dir string) error {
	for j, err := range m.cfg.Queue.Jobs(job.Filter{Path: dir, Kinds: []job.Kind{job.Store}, States: []job.State{job.Running}}) {
		if err != nil {
			return err
		}
		if j.Attached {
			return job.Errorf(job.ErrUnavailable, "%s is busy: job %d is uploading a file into it; try again when that has ended", dir, j.ID)
		}
	}
	return nil
}

// Remove moves r.Path to the trash, after earlier jobs on that path have ended.
func (s *Session) Remove(ctx context.Context, r job.Request) error {
	r.Kind = job.Remove
	return s.do(ctx, r, func(ctx context.Context, a *attempt) (job.Result, error) { return a.remove(ctx) })
}

// do runs work as an attached job that transfers no data. Attached jobs are never retried: the
// client gets the error, and may ask again.
func (s *Session) do(ctx context.Context, r job.Request, work func(context.Context, *attempt) (job.Result, error)) error {
	c := new(call)
	c.work = func(ctx context.Context, a *attempt) (job.Result, error) {
		if err := c.handOver(ctx, a); err != nil {
			return job.Result{}, err
		}
		return work(ctx, a)
	}
	if err := s.attach(ctx, r, c); err != nil {
		return err
	}
	return c.finish()
}
