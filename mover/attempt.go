package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"gridms/mover/fes"
	"gridms/mover/tape"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// stopGrace is how long a stopped attempt may take to clean up. At shutdown it is also the
// limit for sending the attempt's report.
const stopGrace = 2 * time.Second

// recheckTimeout is how long an attempt whose transfer broke off keeps its slot, to learn whether its FES node is down.
const recheckTimeout = 5 * time.Second

var errWithdrawn = job.Errorf(job.ErrUnavailable, "the job was cancelled or given to another DM")

// An attempt is one start of a job on this DM.
type attempt struct {
	*Mover
	job   job.Job // as it was when the attempt started
	began time.Time
	meter meter

	ctx  context.Context //nolint:containedctx // it is stopped from outside, before and while it runs
	stop context.CancelCauseFunc

	// tempFiles holds the numbers of the job's attempts, this one included, that may have a temporary file.
	tempFiles []int

	// saved says that the ledger has a checkpoint from which this attempt's
	// temporary file could be resumed.
	saved   bool
	savedAt time.Time

	// resuming is set from when the attempt begins to take over an earlier attempt's partial copy
	// until the ledger has a checkpoint with that copy's new name.
	resuming atomic.Bool
}

func (m *Mover) newAttempt(ctx context.Context, j job.Job) *attempt {
	a := &attempt{Mover: m, job: j, began: time.Now(), savedAt: time.Now(), tempFiles: slices.Clone(j.TempFiles)}
	a.meter.moved, a.meter.since = &m.moved, a.began
	a.meter.movedForFES = m.rates.counter(j.FES)
	a.ctx, a.stop = context.WithCancelCause(ctx)
	return a
}

// run does the job's work and reports the outcome to the queue. The context daemon ends at shutdown.
func (a *attempt) run(daemon context.Context) {
	defer a.stop(nil)
	done := make(chan *ledger.Report, 1)
	go func() { done <- a.try() }()

	var report *ledger.Report
	select {
	case report = <-done:
	case <-a.ctx.Done():
		select {
		case report = <-done:
		case <-time.After(stopGrace):
			// The work is stuck in a system call, which nothing can interrupt. If it returns later, the
			// next attempt's fence keeps it from doing harm.
			report = a.report(nil, a.ctx.Err(), append(slices.Clone(a.job.TempFiles), a.job.Attempts))
			report.Stuck = true
		}
	}
	a.meter.enter(elsewhere)

	// Even at shutdown, spend up to stopGrace on the report. If it is lost, the next
	// attempt finds the work done.
	ctx, cancel := context.WithCancel(context.WithoutCancel(daemon))
	defer cancel()
	defer context.AfterFunc(daemon, func() { time.AfterFunc(stopGrace, cancel) })()
	if err := a.cfg.Queue.ProposeRetry(ctx, report, nil); err != nil {
		a.cfg.Log.Warn("cannot report an attempt", "job", a.job.ID, "error", err)
	}
}

// try does the job's work and returns the report. A panic is reported as a failure.
func (a *attempt) try() (report *ledger.Report) {
	defer func() {
		if p := recover(); p != nil {
			a.cfg.Log.Error("an attempt panicked", "job", a.job.ID, "panic", p, "stack", string(debug.Stack()))
			report = a.report(nil, fmt.Errorf("%s: internal error: %v", a.job.Path, p), a.tempFiles)
		}
	}()
	result, err := a.work(a.ctx)
	if err == nil {
		err = a.step(string(a.job.Kind) + ".report")
	}
	return a.report(&result, a.unlessFESIsDown(err), a.tempFiles)
}

// unlessFESIsDown returns err, unless the transfer broke off and a new login fails too. Then it returns the
// login's error, which spends no retry. Otherwise the job's own file may have caused the break.
func (a *attempt) unlessFESIsDown(err error) error {
	if !errors.Is(err, fes.ErrUnreachable) || errors.Is(err, fes.ErrNoLogin) || job.AsError(err).Code.Final() || a.ctx.Err() != nil {
		return err
	}
	defer a.meter.during(onFES)()
	ctx, cancel := context.WithTimeout(a.ctx, recheckTimeout)
	defer cancel()
	if loginErr := a.cfg.FES.Login(ctx, a.job.FES); errors.Is(loginErr, fes.ErrNoLogin) {
		return loginErr
	}
	return err
}

func (a *attempt) work(ctx context.Context) (job.Result, error) {
	if ctx.Err() != nil {
		return job.Result{}, ctx.Err()
	}
	if err := a.step(string(a.job.Kind) + ".start"); err != nil {
		return job.Result{}, err
	}
	if a.job.Attached {
		return a.serve(ctx)
	}
	switch a.job.Kind {
	case job.Store:
		return a.store(ctx)
	case job.Restore:
		return a.restore(ctx)
	case job.Verify:
		if a.job.FromTape {
			return a.verifyFromTape(ctx)
		}
		return a.verify(ctx)
	case job.Remove:
		return a.remove(ctx)
	case job.Undelete:
		return a.undelete(ctx)
	default:
		return job.Result{}, job.Errorf(job.ErrImpossible, "%s cannot run jobs of the kind %q", a.job.Node, a.job.Kind)
	}
}

func (a *attempt) report(result *job.Result, err error, tempFiles []int) *ledger.Report {
	r := &ledger.Report{Attempt: a.job.Attempt(), TempFiles: tempFiles, Retry: a.cfg.Queue.Retry()}
	if err == nil {
		r.Result = result
		return r
	}
	// Whatever error an interrupted step gave, the interruption is the cause.
	if a.ctx.Err() != nil {
		err = a.interruption()
	}
	err = fes.NameDM(err, a.job.Node)
	r.Err, r.Offline, r.Unreachable = job.AsError(err), errors.Is(err, tape.ErrOffline), errors.Is(err, fes.ErrUnreachable)
	if errors.Is(err, fes.ErrNoLogin) {
		r.NoLogin = a.cfg.Queue.NoLogin()
	}
	if !r.Offline && !r.Err.Code.Final() && !errors.Is(err, errWithdrawn) {
		a.cfg.Log.Warn("an attempt failed", "job", a.job.ID, "attempt", a.job.Attempts, "error", err)
	}
	return r
}

// interruption returns why the attempt was stopped.
func (a *attempt) interruption() error {
	if err := context.Cause(a.ctx); errors.As(err, new(job.Code)) {
		return err
	}
	return job.Errorf(job.ErrUnavailable, "%s is shutting down", a.job.Node)
}

// permit asks the queue for the right to publish. Once that is granted, the job cannot be cancelled.
// An attempt that is about to add, replace or remove archived files must name them in changes.
func (a *attempt) permit(ctx context.Context, result job.Result, changes ...ledger.Change) error {
	if err := a.step(string(a.job.Kind) + ".permit"); err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	a.saved = false
	c := &ledger.Publish{Attempt: a.job.Attempt(), Result: result, Changes: changes}
	if len(changes) > 0 {
		return a.publishChanges(ctx, c)
	}
	return a.ask(ctx, c)
}

// ask commits command to the ledger. It returns errWithdrawn unless this is the job's current attempt.
func (a *attempt) ask(ctx context.Context, command ledger.Command) error {
	defer a.meter.during(elsewhere)()
	var granted bool
	if err := a.cfg.Queue.ProposeRetry(ctx, command, &granted); err != nil {
		return err
	}
	if !granted {
		return errWithdrawn
	}
	return nil
}

// fence calls remove for each attempt in a.tempFiles, to delete its temporary file. Without
// that file, an earlier attempt that is only paused cannot publish when it wakes.
func (a *attempt) fence(remove func(job.Attempt) error) error {
	for len(a.tempFiles) > 0 {
		if err := remove(job.Attempt{Job: a.job.ID, N: a.tempFiles[0]}); err != nil {
			return err
		}
		a.tempFiles = a.tempFiles[1:]
	}
	return nil
}

// noteTempFile notes that this attempt is about to make a temporary file.
func (a *attempt) noteTempFile() { a.tempFiles = append(a.tempFiles, a.job.Attempts) }

// forgetTempFile notes that this attempt's temporary file is gone.
func (a *attempt) forgetTempFile() {
	a.tempFiles = slices.DeleteFunc(a.tempFiles, func(n int) bool { return n == a.job.Attempts })
}
