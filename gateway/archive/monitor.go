package archive

import (
	"context"
	"iter"
	"time"

	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/sched"
)

type (
	// Tally is the number and size of the jobs in a lane.
	Tally = queue.Tally
	// Share is the fair-share use and target of a group or a user.
	Share = sched.Share
)

// MaxSkew is how far a DM's clock may differ from the cluster's time before it is reported.
const MaxSkew = queue.MaxSkew

// A Monitor reads the whole site for the metrics and the dashboard. It acts for no user, so it
// checks no rights and hides nothing. It cannot change anything.
type Monitor struct {
	queueReader
	archive *Archive
	tapes   *tape.Manager
}

// queueReader is the part of the queue that a Monitor exposes.
type queueReader interface {
	Node() string
	Now() time.Time
	Settings() queue.Settings
	Summary() queue.Summary
	Shares(context.Context) ([]Share, error)
	Jobs(job.Filter) iter.Seq2[job.Job, error]
	Job(job.ID) (job.Job, error)
	Explainer(context.Context) func(job.Job) string
	LongestWaits(fes string, n int) ([]queue.LaneHead, error)
	Damaged(after string, n int) ([]Damage, error)
	DamageOf(path string) (Damage, error)
	Active() ([]job.Job, error)
	Trees() ([]job.Job, error)
	Progress(context.Context) map[job.ID]int64
	Ages() queue.Ages
	OldestRecall() (time.Time, error)
	Lead(ctx context.Context, work func(term context.Context))
}

// Monitor returns a Monitor of this archive.
func (a *Archive) Monitor() *Monitor { return &Monitor{a.queue, a, a.mover.Tape()} }

// Status returns a summary of the whole site, for Judge among others.
func (m *Monitor) Status(ctx context.Context) (Status, error) { return m.archive.status(ctx) }

// RecallCounts counts the recalls that have ended while this DM was the leader.
func (m *Monitor) RecallCounts() *tape.RecallCounts { return m.tapes.RecallCounts() }

// HintsTrouble returns why this DM cannot use the hint file in its current state, or nil.
func (m *Monitor) HintsTrouble() error { return m.tapes.HintsTrouble() }
