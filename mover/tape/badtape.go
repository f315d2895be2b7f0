package tape

import (
	"context"
	"maps"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

const (
	// After a failed recall, a job is retried at most maxRecallRetries times, the first time after
	// retryPolls poll intervals. The limit is low because each try may mount a tape that is already damaged.
	maxRecallRetries = 3
	retryPolls       = 6

	// minDrops is how often in a row the HSM must drop a recall for that to be a failure.
	minDrops = 3

	// If the HSM never shows a recall as begun, it may only have lost the request. So the recall
	// keeps its place in the budget until it has been dropped maxUnseenDrops times.
	maxUnseenDrops = 6

	failureMemory = 24 * time.Hour // how long the leader remembers a file's failure or drop

	maxCause = 300 // the most characters kept of the HSM's error text
)

// drops counts the times that the HSM accepted a file's recall, and then ended it with the file
// still offline and no error. Most HSMs report a failure in no other way.
type drops struct {
	// Since the last drop: whether the HSM has accepted a request, and whether it has shown the recall as begun.
	requested, begun bool

	count int // in a row, while the HSM had no trouble
	first int // the round of the first of those drops
}

// A droppedRecall is the state that a dropped recall passes on to the file's next recall.
type droppedRecall struct {
	at      time.Time // by the queue's clock
	request request
	drops   drops
	stuck   stuck
	began   time.Time
}

// A drop is a recall that ended for no known reason, with the error to give its jobs.
type drop struct {
	*recall
	err error
}

// A judge distinguishes a bad tape from an HSM that has restarted or lost its library, which
// also drops recalls. Repeated drops count as a failure only if other recalls succeeded between
// them, and no dropped file has arrived since. An HSM that is merely slow drops nothing.
type judge struct {
	bad     map[string]ledger.BadVolume
	failed  map[string]time.Time // when each file's recall last failed
	dropped map[string]droppedRecall

	// lastSuccess is the last earlier round in which a recall succeeded. The current round is
	// excluded because the order of a success and a drop within one round is unknown.
	lastSuccess int
	succeeded   int // like lastSuccess, but including the current round

	// lastExcuse is the last round in which the HSM had trouble, or a file arrived whose recall
	// had been dropped before. Drops up to that round are no evidence of a bad tape.
	lastExcuse int
}

func (j *judge) beginRound(bad []ledger.BadVolume, now time.Time) {
	j.lastSuccess = j.succeeded
	j.bad = make(map[string]ledger.BadVolume, len(bad))
	for _, volume := range bad {
		j.bad[volume.Name] = volume
	}
	maps.DeleteFunc(j.failed, func(_ string, at time.Time) bool { return time.Since(at) > failureMemory })
	maps.DeleteFunc(j.dropped, func(_ string, d droppedRecall) bool { return now.Sub(d.at) > failureMemory })
}

// failedBefore reports whether a recall of f has failed before, or its volume is listed as bad.
func (j *judge) failedBefore(f *recall) bool {
	_, file := j.failed[f.Path]
	_, volume := j.bad[f.key.Volume]
	return file || volume && f.key.Volume != ""
}

// noteSuccess records that f has come online, and may clear its volume from the list of bad ones.
func (r *recalls) noteSuccess(f *recall, d *decisions) {
	j := &r.judge
	if j.succeeded = r.round; f.drops.count > 0 {
		j.lastExcuse = r.round
	}
	// Clear the volume only if this very file had failed, or was requested after the volume's last failure.
	_, failedItself := j.failed[f.Path]
	if bad, ok := j.bad[f.key.Volume]; ok && f.wasReadFrom(bad) && (failedItself || f.Since.After(bad.Last)) {
		d.mended = append(d.mended, bad.Name)
		delete(j.bad, bad.Name)
	}
	delete(j.failed, f.Path)
}

// noteFailure examines a file that jobs want, that is offline, and that the HSM is not
// recalling. It reports whether this try has ended, as failed or as dropped.
func (r *recalls) noteFailure(f *recall, d *decisions) bool {
	// A recall can begin and fail between two polls.
	seen, unseen := f.drops.begun, f.drops.requested && !r.traits.HidesRecalls && f.request.due(r.poll)
	var cause string
	switch {
	case f.accepted && f.status.RecallError != "": // an error from before our request may be stale
		cause = shorten(f.status.RecallError)
	case !seen && !unseen, f.status.State != hsm.TapeOnly:
		return false
	case r.countDrop(f):
		cause = "it keeps falling back to OFL while other recalls succeed"
	case seen, f.drops.count >= maxUnseenDrops:
		d.dropped = append(d.dropped, drop{f, job.Errorf(job.ErrUnavailable,
			"%s took the recall of %s%s and dropped it, as after a restart or for a bad tape", r.traits.Name, f.Path, fromVolume(f.key))})
		return true
	default:
		return false
	}
	r.fail(f, cause, d)
	return true
}

// fail ends a try, and counts it against the file's jobs and its volume.
func (r *recalls) fail(f *recall, cause string, d *decisions) {
	err := job.Errorf(job.ErrFailed, "%s cannot recall %s%s: %s", r.traits.Name, f.Path, fromVolume(f.key), cause)
	d.failed = append(d.failed, ledger.FailedRecall{Path: f.Path, Volume: f.key.Volume, Cause: cause, Err: job.AsError(err)})
	r.judge.failed[f.Path] = time.Now()
}

// countDrop counts a drop of f's recall, and reports whether the drops now amount to a failure.
func (r *recalls) countDrop(f *recall) bool {
	j, d := &r.judge, &f.drops
	if d.count == 0 || j.lastExcuse >= d.first {
		*d = drops{first: r.round}
	}
	d.requested, d.begun = false, false
	d.count++
	return d.count >= minDrops && j.lastSuccess > d.first || j.failedBefore(f)
}

func shorten(cause string) string {
	if runes := []rune(cause); len(runes) > maxCause {
		return string(runes[:maxCause]) + "..."
	}
	return cause
}

// recordFailures ends the tries that have failed, which frees their share of the
// recall budget while their jobs back off.
func (r *recalls) recordFailures(ctx context.Context, failed []ledger.FailedRecall) {
	retry := r.queue.Retry()
	retry.Limit, retry.Backoff = min(retry.Limit, maxRecallRetries), max(retry.Backoff, retryPolls*r.poll)
	for part := range slices.Chunk(failed, queue.Chunk) {
		c := &ledger.RecallsFailed{Files: part, Retry: retry}
		plain := c.AtBaseLevel()
		r.log.Warn("recalls have failed", "files", len(part), "first", part[0].Err.Message)
		if known, _ := r.queue.AllKnow(c); known {
			r.endBy(ctx, c, plain.Files, &r.counts.Failed)
		} else {
			r.endBy(ctx, plain, plain.Files, &r.counts.Failed)
		}
	}
}

// recordDrops ends the recalls that the HSM has dropped or left pending, without using up a
// retry of their jobs. This frees their share of the budget. Otherwise a bad tape could hold
// the whole budget, and no other recall could show that the HSM works.
func (r *recalls) recordDrops(ctx context.Context, dropped []drop) {
	var ended []ledger.Recall
	for _, f := range dropped {
		ended = append(ended, ledger.Recall{Path: f.Path, Err: job.AsError(f.err)})
		r.judge.dropped[f.Path] = droppedRecall{r.queue.Now(), f.request, f.drops, f.stuck, f.began}
	}
	r.end(ctx, ended, r.queue.Retry(), &r.counts.Dropped)
}

// clearVolumes takes volumes off the list of bad ones. doubtful says that no recall has shown them to work.
func (m *Manager) clearVolumes(ctx context.Context, names []string, doubtful bool) {
	for part := range slices.Chunk(names, queue.Chunk) {
		if m.commit(ctx, &ledger.ClearVolumes{Names: part, Doubtful: doubtful}) {
			m.log.Info("volumes no longer count as bad", "volumes", part)
		}
	}
}
