package mover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gridms/checksum"
	"gridms/mover/fes"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// freshAge is the age below which a file is "fresh": a write might not change its mtime. SFTP gives
// mtimes in whole seconds, and the rest is a margin for clock skew between the DM and the FES node.
const freshAge = time.Minute

// permitStore gets the right to publish, and then checks that src has not changed. Until the permit,
// a repeated request joins this job unchecked, and its caller may have rewritten the source.
func (a *attempt) permitStore(ctx context.Context, result job.Result, src *remote, changes ...ledger.Change) error {
	// If the request has a checksum, that identifies the content, and checkSource has checked the
	// size. But checkSource skips empty files, so they are checked here.
	pinned := a.job.HasChecksum() && result.Size > 0
	if err := a.permit(ctx, result, changes...); err != nil || src == nil || pinned {
		return err
	}
	switch err := looksAsCopied(ctx, src, &result); {
	case errors.Is(err, job.ErrConflict):
		return changedSource(src)
	case errors.Is(err, job.ErrNotFound):
		return nil // the copy is complete, and no newer file has replaced the source
	default:
		return err
	}
}

func changedSource(src *remote) error {
	return job.Errorf(job.ErrMismatch, "%s changed while it was read; nothing was archived", src)
}

// inspect stats the source before it is read, and checks its size against the request.
func (a *attempt) inspect(ctx context.Context, src *remote) (fes.Info, error) {
	info, err := src.stat(ctx)
	if want := a.job.WantSize; err == nil && want != nil && *want != info.Size {
		err = job.Errorf(job.ErrMismatch, "%s is %d bytes, expected %d; nothing was archived", src, info.Size, *want)
	}
	if err == nil && a.job.Preserve && info.ModeUnknown {
		err = fmt.Errorf("%s: %w", src, fes.ErrOldAgent)
	}
	return info, err
}

// checkSource runs after the source was read. It checks that the checksums read match the
// request, and that the source has not changed since the stat before. It returns a new stat.
func (a *attempt) checkSource(ctx context.Context, src *remote, before fes.Info, read checksum.Set) (after fes.Info, err error) {
	if err := a.step("store.check"); err != nil {
		return after, err
	}
	if got, want := unexpected(&a.job, read); got != "" {
		return after, job.Errorf(job.ErrMismatch, "%s has %s, expected %s; nothing was archived", src, got, want)
	}
	if before.Size == 0 {
		return before, nil // permitStore stats an empty source again
	}
	after, err = src.stat(ctx)
	if err == nil && (after.Size != before.Size || !a.job.HasChecksum() && !sameFile(before, after)) {
		err = changedSource(src)
	}
	return after, err
}

// checkCopy is checkSource for a copy that will be published, and for which this attempt opened the source so many times.
// Without a checksum in the request, it reads the source a second time if the copy may mix old and new bytes
// although the size and mtime are the same:
//   - a fresh source (see freshAge) may have been written;
//   - a resumed copy begins with what an earlier attempt found under that name;
//   - a new stamp shows that something was done to the source;
//   - without stamps, another file may have taken its name between two opens.
func (a *attempt) checkCopy(ctx context.Context, src *remote, before fes.Info, copied checksum.Set, fresh bool, opens int) error {
	after, err := a.checkSource(ctx, src, before, copied)
	resumed := a.job.Checkpoint != nil
	doubtful := fresh || resumed || after.Stamp != before.Stamp || before.Stamp == "" && opens > 1
	if err != nil || !doubtful || a.job.HasChecksum() || before.Size == 0 {
		return err
	}
	again := checksum.NewHasher(false)
	if err := src.reread(ctx, 0, before.Size, again); err != nil {
		return err
	}
	if !again.Set().Matches(copied) {
		return changedSource(src)
	}
	return nil
}

// describe returns what is recorded about src. info must come from a stat taken before src was read.
func (m *Mover) describe(src *remote, info fes.Info) job.Source {
	return job.Source{FES: src.node, Path: src.path, ModTime: info.ModTime.UTC(), Fresh: m.cfg.Queue.Now().Sub(info.ModTime) < freshAge}
}
