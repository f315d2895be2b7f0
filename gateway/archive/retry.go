package archive

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/job"
)

// retryStatTimeout is how long the disk or a FES node may take to describe one file.
const retryStatTimeout = time.Minute

// A retryGuard checks the jobs that a retry has selected by filter. It finds the outdated
// jobs: those that would remove or replace a file that arrived after the job was submitted.
//
// It looks for later jobs in the queue, because a file's times can hide a new arrival. The mtime
// may be copied from the source. A move or an undelete keeps the file's record. A store that
// finds the same content in place changes nothing, yet its caller then deletes the other copy.
type retryGuard struct {
	archive *Archive

	moves map[string]job.ID // the newest move to each path; nil until it is needed

	unreachable map[string]error // by FES node, with "" for the shared disk
}

// doneOrPending are all the job states but failed and cancelled.
var doneOrPending = []job.State{job.Held, job.Queued, job.Recalling, job.Running, job.Archiving, job.Done}

// skipOutdated returns the jobs that are safe to retry. It reports the rest to each: the
// outdated jobs, and those that could not be checked.
func (g *retryGuard) skipOutdated(ctx context.Context, ids []job.ID, each func(Outcome)) ([]job.ID, error) {
	ids, err := skip(ctx, ids, g.outdated, each)
	if err != nil {
		return nil, err
	}
	// The first pass may take minutes, during which new jobs can arrive. So repeat the quick
	// checks of the queue.
	return skip(ctx, ids, g.superseded, each)
}

// superseded is the part of outdated that reads only the queue, not the disk or a FES node.
func (g *retryGuard) superseded(_ context.Context, id job.ID) (why string, err error) {
	j, err := g.archive.queue.Job(id)
	if destroys := j.Kind == job.Remove || j.Kind == job.Store && j.Replace; err != nil || !destroys || !retryable(&j) {
		return "", err
	}
	if later, err := g.hasLaterJob(&j); !later {
		return "", err
	}
	return "a newer job has put a file at " + j.Path, nil
}

func retryable(j *job.Job) bool {
	return !j.Attached && (j.State == job.Failed || j.State == job.Cancelled)
}

// skip returns the jobs for which reason returns "" and no error. It reports every other job to each.
func skip(ctx context.Context, ids []job.ID, reason func(context.Context, job.ID) (string, error), each func(Outcome)) (safe []job.ID, err error) {
	for _, id := range ids {
		why, err := reason(ctx, id)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			each(failedOutcome(id, fmt.Errorf("not retried, since it cannot be told whether it would destroy a newer file: %w", err)))
		case why != "":
			each(Outcome{Outcome: queue.Outcome{ID: id}, Skipped: why})
		default:
			safe = append(safe, id)
		}
	}
	return safe, nil
}

// outdated returns why a job must be skipped, or "" if it need not.
func (g *retryGuard) outdated(ctx context.Context, id job.ID) (why string, err error) {
	j, err := g.archive.queue.Job(id)
	if err != nil || !retryable(&j) {
		return "", err
	}
	var atRisk bool
	switch {
	case j.Recursive && (j.Kind == job.Remove || j.Replace):
		return "it would list " + j.Path + " again, and could destroy files that are newer than the job", nil
	case j.Accept:
		return "it would accept " + j.Path + " with any damage that is newer than the job", nil
	case j.Kind == job.Remove:
		why = "it would remove " + j.Path + ", which is newer than the job"
		atRisk, err = g.newerInArchive(ctx, &j)
	case j.Kind == job.Store && j.Replace:
		why = "it would replace " + j.Path + ", which is newer than the job"
		atRisk, err = g.newerInArchive(ctx, &j)
	case j.Kind == job.Restore && j.Replace:
		// Any data there is at risk: a FES node has no trash, and its mtimes prove nothing, as copies
		// keep them.
		why = "it would overwrite " + j.FES + ":" + j.FESPath + ", which may be newer than the job"
		atRisk, err = g.takenOnFES(ctx, &j)
	}
	if err != nil || !atRisk {
		return "", err
	}
	return why, nil
}

// hasLaterJob reports whether a later job puts a file at j's path. An unfinished one counts,
// since a retried job would run after it.
func (g *retryGuard) hasLaterJob(j *job.Job) (bool, error) {
	for other, err := range g.archive.queue.Jobs(job.Filter{Path: j.Path, Kinds: []job.Kind{job.Store, job.Undelete}, States: doneOrPending}) {
		if err != nil {
			return false, err
		}
		if other.Path == j.Path && other.ID > j.ID {
			return true, nil
		}
	}
	return false, nil
}

func (g *retryGuard) newerInArchive(ctx context.Context, j *job.Job) (bool, error) {
	if later, err := g.hasLaterJob(j); later || err != nil {
		return later, err
	}
	info, err := statFile(ctx, g, "", func(ctx context.Context) (disk.Info, error) {
		return readDisk(ctx, g.archive.diskReads, func() (disk.Info, error) { return g.archive.disk.Stat(j.Path) })
	})
	if errors.Is(err, job.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if arrival(info).After(j.Submitted) {
		return true, nil
	}

	if g.moves == nil {
		if g.moves, err = g.newestMoves(); err != nil {
			return false, err
		}
	}
	for p := j.Path; p != "/"; p = path.Dir(p) {
		if g.moves[p] > j.ID {
			return true, nil
		}
	}
	return false, nil
}

// arrival returns a time no earlier than the file's arrival in the archive. It falls back on the ctime
// if the file has no record, was changed since, or has a record whose Archived is just the mtime.
func arrival(info disk.Info) time.Time {
	if r := info.Record; r != nil && r.ModTime.Equal(info.ModTime) && !r.Archived.Equal(r.ModTime) {
		return r.Archived
	}
	return info.Changed
}

// takenOnFES reports whether a restore's destination holds any data.
func (g *retryGuard) takenOnFES(ctx context.Context, j *job.Job) (bool, error) {
	taken, err := statFile(ctx, g, j.FES, func(ctx context.Context) (bool, error) {
		info, err := g.archive.mover.StatOnFES(ctx, j)
		return info.Size > 0, err
	})
	if errors.Is(err, job.ErrNotFound) {
		return false, nil
	}
	return taken, err
}

// statFile calls stat with a timeout. fes names the FES node, or is "" for the shared disk. After a temporary
// error, later calls for the same fes return that error at once, so that each job does not wait again.
func statFile[T any](ctx context.Context, g *retryGuard, fes string, stat func(context.Context) (T, error)) (info T, _ error) {
	if err := g.unreachable[fes]; err != nil {
		return info, err
	}
	ctx, cancel := context.WithTimeout(ctx, retryStatTimeout)
	defer cancel()
	info, err := stat(ctx)
	if err != nil && !job.AsError(err).Code.Final() {
		g.unreachable[fes] = err
	}
	return info, err
}

// newestMoves maps each destination to its newest move. It scans all moves: the queue has no such index.
func (g *retryGuard) newestMoves() (map[string]job.ID, error) {
	newest := map[string]job.ID{}
	for j, err := range g.archive.queue.Jobs(job.Filter{Kinds: []job.Kind{job.Move}, States: doneOrPending}) {
		if err != nil {
			return nil, err
		}
		newest[j.To] = j.ID
	}
	return newest, nil
}
