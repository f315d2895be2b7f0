package queue

import (
	"errors"
	"time"

	"gridms/etc"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

// Config is what a Queue needs to open.
type Config struct {
	// Cluster says who this DM is and where its state lives. Open sets its Answer, Stamp and Clock.
	Cluster cluster.Config

	// Version is the program's, for operators to compare among DMs.
	Version string

	// HSM is what messages call the site's HSM. Empty stands for "the HSM".
	HSM string

	// DiskWasInUse says that the shared disk had its marker before Open. If the cluster is new all
	// the same, an earlier queue was lost.
	DiskWasInUse bool

	// Clock reads this DM's wall clock. Nil stands for time.Now.
	Clock func() time.Time

	// Finished, unless nil, is called with the jobs that finish, as this replica applies their
	// entries. It blocks the replica while it runs, and must not call the Queue.
	Finished func([]job.Job)

	Settings
}

// Settings are the part of Config that Reload can change.
type Settings struct {
	Jobs   Jobs
	Policy *sched.Policy
	Scrub  ScrubSettings

	// Groups are the groups that have paths. The leader puts its own in force.
	Groups Groups

	// Lease is how long a DM may be silent before its jobs go to the others.
	Lease time.Duration

	// Digest identifies the config and its keys, for operators to compare among DMs.
	Digest string

	// ReloadError says, in one short line, why the last reload has left these settings in force.
	ReloadError string

	// CertificateError says, in one line, why peers would refuse a certificate of this DM's, now or soon.
	CertificateError string
}

// DefaultLease is the default of cluster.lease. It is long enough for several elections.
const DefaultLease = 15 * time.Second

// Jobs is the [queue] table.
type Jobs struct {
	Retries      int          `toml:"retries"`
	RetryBackoff etc.Duration `toml:"retry_backoff"`
	PoolTimeout  etc.Duration `toml:"pool_timeout"`
	Checkpoint   etc.Duration `toml:"checkpoint"`
	History      etc.Duration `toml:"history"`
	HistoryJobs  int          `toml:"history_jobs"`
}

// DefaultJobs returns the defaults of the [queue] table.
func DefaultJobs() Jobs {
	return Jobs{
		Retries:      8,
		RetryBackoff: etc.Duration(time.Second),
		PoolTimeout:  etc.Duration(24 * time.Hour),
		Checkpoint:   etc.Duration(10 * time.Second),
		History:      etc.Duration(7 * 24 * time.Hour),
		HistoryJobs:  1_000_000,
	}
}

// Validate reports every setting that is invalid.
func (s Settings) Validate() error {
	var faults []error
	need := func(ok bool, fault string) {
		if !ok {
			faults = append(faults, errors.New(fault))
		}
	}
	need(s.Jobs.Retries >= 0, "queue.retries must not be negative")
	need(s.Jobs.RetryBackoff > 0, "queue.retry_backoff must be more than 0")
	need(s.Jobs.PoolTimeout >= 0, "queue.pool_timeout must not be negative")
	need(s.Jobs.History.D() >= time.Second, "queue.history must be 1s or more, so that waiting clients learn the outcome")
	need(s.Jobs.Checkpoint > 0, "queue.checkpoint must be more than 0")
	need(s.Jobs.HistoryJobs >= 0, "queue.history_jobs must not be negative")
	need(s.Lease >= time.Second, "cluster.lease must be 1s or more")
	return errors.Join(faults...)
}

// Reload puts new settings in force.
func (q *Queue) Reload(s Settings) { q.settings.Store(&s) }

// Settings returns the settings in force.
func (q *Queue) Settings() Settings { return *q.settings.Load() }

// Retry returns the retry policy to put in a command that reports a failure.
func (q *Queue) Retry() ledger.Retry {
	jobs := q.Settings().Jobs
	return ledger.Retry{Limit: jobs.Retries, Backoff: jobs.RetryBackoff.D()}
}

// NoLogin returns what to put in a command that reports a failed login to a FES node. It returns
// nil while some DM is too old to know of outages. The failure then spends a retry.
func (q *Queue) NoLogin() *ledger.NoLogin {
	if known, _ := q.AllKnow(&ledger.TriedLogin{}); !known {
		return nil
	}
	return &ledger.NoLogin{Timeout: q.Settings().Jobs.PoolTimeout.D()}
}
