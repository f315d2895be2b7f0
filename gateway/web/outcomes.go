package web

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

const maxFailures = 6

// Outcomes counts the jobs that finish and keeps the latest failures, so that no request
// searches the history. It is separate from the Server because the queue reports
// outcomes as soon as it opens, before a Server can exist.
type Outcomes struct {
	since time.Time

	jobs, bytes, failures *prometheus.CounterVec
	mismatches            *prometheus.CounterVec
	waits, recalls        *prometheus.HistogramVec

	mu     sync.Mutex
	failed []job.Job // the newest first
}

// NewOutcomes counts the jobs that finish from now on.
func NewOutcomes() *Outcomes {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	seconds := []float64{1, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 12 * 3600, 24 * 3600}
	o := &Outcomes{
		since:      time.Now(),
		jobs:       counter("gridms_cluster_finished_jobs_total", "Jobs that have finished.", "kind", "state"),
		bytes:      counter("gridms_cluster_finished_bytes_total", "Size of the files that jobs have stored, restored or verified.", "kind"),
		failures:   counter("gridms_cluster_failures_total", "Jobs that have failed, by error code.", "code"),
		mismatches: counter("gridms_cluster_mismatches_total", "Jobs that have failed for a wrong size or checksum.", "kind"),
		waits:      histogram("gridms_cluster_wait_duration_seconds", "Time from submission to start, of transfers that are done.", seconds, "kind"),
		recalls:    histogram("gridms_cluster_recall_duration_seconds", "Time that the HSM took to recall the file, of jobs that have finished.", seconds),
	}
	// Create every series at 0 now. An alert on a counter's increase would miss a series that first
	// appears at 1.
	o.recalls.WithLabelValues()
	for _, code := range []job.Code{job.ErrFailed, job.ErrUsage, job.ErrNotFound, job.ErrMismatch, job.ErrConflict, job.ErrDenied, job.ErrImpossible, job.ErrUnavailable} {
		o.failures.WithLabelValues(string(code))
	}
	for _, kind := range job.Kinds() {
		for _, state := range []job.State{job.Done, job.Failed, job.Cancelled} {
			o.jobs.WithLabelValues(string(kind), string(state))
		}
		if kind.Transfers() {
			o.bytes.WithLabelValues(string(kind))
			o.mismatches.WithLabelValues(string(kind))
			o.waits.WithLabelValues(string(kind))
		}
	}
	return o
}

func (o *Outcomes) collectors() []prometheus.Collector {
	return []prometheus.Collector{o.jobs, o.bytes, o.failures, o.mismatches, o.waits, o.recalls}
}

// Add counts a job that has just finished, and keeps it for the dashboard if it failed.
func (o *Outcomes) Add(j *job.Job) {
	o.remember(j)
	if j.Finished.Before(o.since) {
		return // an old job, replayed while this DM catches up; counting it would show a false burst
	}
	kind := string(j.Kind)
	o.jobs.WithLabelValues(kind, string(j.State)).Inc()
	if j.Recalled > 0 {
		o.recalls.WithLabelValues().Observe(j.Recalled.Seconds())
	}
	switch {
	case j.State == job.Done && j.Kind.Transfers() && !j.Recursive:
		o.bytes.WithLabelValues(kind).Add(float64(j.Bytes()))
		o.waits.WithLabelValues(kind).Observe(max(0, j.Started.Sub(j.Submitted).Seconds()))
	case j.State == job.Failed && j.Error != nil:
		o.failures.WithLabelValues(string(j.Error.Code)).Inc()
		if j.Error.Code == job.ErrMismatch && !j.Recursive { // the file's own job is counted
			o.mismatches.WithLabelValues(kind).Inc()
		}
	}
}

func (o *Outcomes) remember(j *job.Job) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failed = slices.DeleteFunc(o.failed, func(old job.Job) bool { return old.ID == j.ID }) // a retried job's old failure
	if j.State == job.Failed {
		o.failed = append(o.failed, *j)
		slices.SortFunc(o.failed, func(a, b job.Job) int { return b.Finished.Compare(a.Finished) })
		o.failed = o.failed[:min(len(o.failed), maxFailures)]
	}
}

// loadFailures finds the failures from before this DM started.
func (o *Outcomes) loadFailures(monitor *archive.Monitor) {
	for j, err := range monitor.Jobs(job.Filter{States: []job.State{job.Failed}, Limit: maxFailures}) {
		if err == nil {
			o.remember(&j)
		}
	}
}

func (o *Outcomes) recentFailures() []job.Job {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.failed)
}
