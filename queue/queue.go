// Package queue is one DM's handle on the replicated queue: it submits, looks up
// and waits for jobs, and while this DM leads it keeps the leases and runs the
// scheduler. It never touches the shared disk, DMF or a FES node.
package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"gridms/etc"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

const (
	// A call to the cluster checks every leaderWait, which is longer than an election, and fails
	// if there is no leader. It fails after busyWait in any case.
	leaderWait = 4 * time.Second
	busyWait   = time.Minute

	ledgerFile = "queue.db"
)

// A Queue is safe for concurrent use.
type Queue struct {
	node, version string
	hsm           string
	log           *slog.Logger
	ledger        *ledger.Ledger
	cluster       *cluster.Cluster
	finished      func([]job.Job)
	wall          func() time.Time
	diskWasInUse  bool

	steady   steadyClock
	opened   atomic.Pointer[time.Time] // when Open returned
	settings atomic.Pointer[Settings]
	term     atomic.Pointer[term]     // while this DM leads
	overview atomic.Pointer[overview] // the leader's answer to the last heartbeat
	sample   atomic.Pointer[sample]   // this DM's last reading of the free space
	backlog  backlog
}

// Open opens the state directory, making it if need be, and joins the cluster. It
// does not wait for a leader.
func Open(cfg Config) (*Queue, error) {
	q := &Queue{
		node: cfg.Cluster.Node, version: cfg.Version, hsm: cmp.Or(cfg.HSM, "the HSM"), log: cfg.Cluster.Log,
		finished: cfg.Finished, wall: cfg.Clock, diskWasInUse: cfg.DiskWasInUse,
	}
	if q.wall == nil {
		q.wall = time.Now
	}
	q.Reload(cfg.Settings)
	q.overview.Store(&overview{received: time.Now()})
	q.sample.Store(&sample{})
	cfg.Cluster.Answer, cfg.Cluster.Stamp, cfg.Cluster.Clock = q.answer, q.stamp, q.wall

	path, err := ledgerPath(cfg.Cluster)
	if err != nil {
		return nil, err
	}
	if q.ledger, err = ledger.OpenQuickly(path, q.log, q.logOutcomes); err != nil {
		return nil, err
	}
	if q.cluster, err = cluster.Open(cfg.Cluster, q.ledger); err != nil {
		return nil, errors.Join(err, q.ledger.Close())
	}
	q.opened.Store(new(time.Now()))
	return q, nil
}

// ledgerPath checks the state directory, makes it if need be, and returns the path of the ledger in it.
func ledgerPath(cfg cluster.Config) (string, error) {
	if err := cluster.CheckStateDir(cfg); err != nil {
		return "", err
	}
	return filepath.Join(cfg.Dir, ledgerFile), os.MkdirAll(cfg.Dir, 0o711)
}

// Run does the leader's work whenever this DM leads, until ctx ends.
func (q *Queue) Run(ctx context.Context) { q.cluster.Lead(ctx, q.lead) }

// Close leaves the cluster running without this DM. Call it after Run returns.
func (q *Queue) Close() error {
	if err := q.cluster.Close(); err != nil {
		return err // Raft may still be inside the ledger, so leave that open
	}
	return q.ledger.Close()
}

// IntegrityContext returns a context that ends, with the cause, if this DM's replica fails a check that goes on
// after Open. The Queue must then be closed. The next Open rebuilds a damaged replica.
func (q *Queue) IntegrityContext() context.Context { return q.ledger.IntegrityContext() }

// Node returns this DM's name.
func (q *Queue) Node() string { return q.node }

// Lead calls work for each term in which this DM leads, until ctx ends.
func (q *Queue) Lead(ctx context.Context, work func(term context.Context)) { q.cluster.Lead(ctx, work) }

// Read calls f with a view of this DM's replica. f must not call the Queue.
func (q *Queue) Read(f func(*ledger.View)) error { return unavailable(q.ledger.Read(f)) }

// readForScheduler is like Read, but never waits for a connection that a client's command holds.
func (q *Queue) readForScheduler(f func(*ledger.View)) error {
	return unavailable(q.ledger.ReadForScheduler(f))
}

// Census returns the counts of this DM's replica, which cost no query.
func (q *Queue) Census() *ledger.Census { return q.ledger.Census() }

// Changed returns a channel that is closed at the replica's next change.
func (q *Queue) Changed() <-chan struct{} { return q.ledger.Changed() }

// Sync waits until the replica holds every change made before the call. If it
// fails, the replica can still be read, but may be stale.
func (q *Queue) Sync(ctx context.Context) error { return q.withTimeout(ctx, q.cluster.Sync) }

// Propose commits c from any DM, and decodes its reply unless reply is nil.
// After an error, c may or may not take effect.
func (q *Queue) Propose(ctx context.Context, c ledger.Command, reply any) error {
	return q.commit(ctx, q.cluster.Propose, c, reply)
}

// ProposeAsLeader is like Propose for what only the leader may do. It is never forwarded, so it
// fails on a DM that has lost the lead.
func (q *Queue) ProposeAsLeader(ctx context.Context, c ledger.Command, reply any) error {
	return q.commit(ctx, q.cluster.ProposeAsLeader, c, reply)
}

func (q *Queue) commit(ctx context.Context, send func(context.Context, []byte) ([]byte, error), c ledger.Command, reply any) error {
	level, err := q.commonLevel()
	if ledger.LevelOf(c) > level {
		return cmp.Or(err, errOlderMember)
	}
	entry, err := ledger.Encode(c, level, q.Now()) // the leader restamps it, unless it runs the previous release
	if err != nil {
		return err
	}
	return q.withTimeout(ctx, func(ctx context.Context) error {
		answer, err := send(ctx, entry)
		if err != nil || reply == nil {
			return err
		}
		return ledger.Unmarshal(answer, reply)
	})
}

var errOlderMember = job.Errorf(job.ErrUnavailable, "this needs a newer GridMS on every DM; `nodes` shows their versions")

// AllKnow reports whether every member can apply c. Until then c is kept out of
// the log, since an older member would halt on it.
func (q *Queue) AllKnow(c ledger.Command) (known bool, err error) {
	level, err := q.commonLevel()
	return ledger.LevelOf(c) <= level, err
}

// commonLevel returns the highest level of log entries that every member can
// apply. After an error the level may be too low, but is safe to use.
func (q *Queue) commonLevel() (int, error) {
	level := q.ledger.Level()
	if level == ledger.Level {
		return level, nil
	}
	var names []string
	for _, member := range q.cluster.Members() {
		names = append(names, member.Name)
	}
	var site ledger.Site
	if err := q.Read(func(v *ledger.View) { site = v.Site() }); err != nil {
		return level, err
	}
	return site.CommonLevel(names), nil
}

// withTimeout runs a call to the cluster for up to busyWait. It gives up sooner if there
// is no leader or this replica has halted, which it checks every leaderWait.
func (q *Queue) withTimeout(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, busyWait)
	defer cancel()
	var checkLeader func()
	checkLeader = func() {
		if q.cluster.Leader() == "" || q.cluster.Trouble() != nil {
			cancel()
		} else if ctx.Err() == nil {
			time.AfterFunc(leaderWait, checkLeader)
		}
	}
	defer time.AfterFunc(leaderWait, checkLeader).Stop()
	if err := call(ctx); err != nil {
		return q.explain(err)
	}
	return nil
}

// explain turns an error of the cluster into its likely cause.
func (q *Queue) explain(err error) error {
	if job.AsError(err).Code.Final() {
		return err // the request itself was refused
	}
	if trouble := q.cluster.Trouble(); trouble != nil {
		return trouble
	}
	if q.cluster.Leader() == "" {
		return job.Errorf(job.ErrUnavailable, "no quorum: %s cannot reach a majority of the DMs; repeat the command later", q.node)
	}
	return unavailable(err)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return job.Errorf(job.ErrUnavailable, "the queue is unavailable: %v", err)
}

// Boot tells the cluster that this DM has started afresh, and runs nothing.
func (q *Queue) Boot(ctx context.Context) error {
	return q.ProposeRetry(ctx, &ledger.Boot{Node: q.node, ID: rand.Text(), Level: ledger.Level}, nil)
}

// ProposeRetry is like Propose, but gives up only when ctx ends.
func (q *Queue) ProposeRetry(ctx context.Context, c ledger.Command, reply any) error {
	for {
		err := q.Propose(ctx, c, reply)
		if err == nil {
			return nil
		}
		if !etc.Sleep(ctx, BeatInterval) {
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
	}
}
