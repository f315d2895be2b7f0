package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue/job"
)

// An HSM reads a tape copy only for a file that has no disk copy. But the disk copy may be the only good
// one. So a verify with FromTape, of a file that is on disk, takes these steps:
//
//  1. It checks the disk copy, copies it to a spare (see mover/disk), and reads the spare back.
//  2. It wins the right to publish, so that it cannot be cancelled, and releases the disk copy.
//  3. It waits for the recall like any other job. The probe that finds the file offline sets Job.WasOffline.
//  4. Its next attempt checks the recalled bytes, and deletes the spare if they are good.
//  5. If the job fails at any step, the leader's sweep calls settleSpare, which puts the spare back.
//
// The job holds the write lock on its path throughout. The queue reserves the space for the spare (Job.Space).

// spareAttempt is the number that stands for the spare in a job's TempFiles.
const spareAttempt = 0

// verifyFromTape runs one attempt of a verify with FromTape.
func (a *attempt) verifyFromTape(ctx context.Context) (job.Result, error) {
	j := &a.job
	if err := a.fenceAllButSpare(); err != nil {
		return job.Result{}, err
	}
	a.tempFiles = []int{spareAttempt}
	_, err := a.cfg.Disk.StatSpare(j.Path, j.ID)
	hasSpare := err == nil
	if errors.Is(err, job.ErrNotFound) {
		a.tempFiles = nil
	} else if err != nil {
		return job.Result{}, err
	}
	switch {
	case j.WasOffline && hasSpare:
		return a.verifyRecalled(ctx)
	case j.WasOffline, j.Bytes() == 0: // an empty file has no tape copy, and needs none
		return a.verify(ctx)
	case j.NoRoomForSpare && !hasSpare:
		return a.verify(ctx)
	}

	if err := a.checkReleasable(ctx); errors.Is(err, job.ErrImpossible) && j.Scrub && !hasSpare {
		return a.verify(ctx) // the scrub checks at least the disk copy
	} else if err != nil {
		return job.Result{}, err
	}
	if !hasSpare {
		if err := a.makeSpare(ctx); err != nil {
			return job.Result{}, err
		}
	}
	return job.Result{}, cmp.Or(a.releaseDiskCopy(ctx), tape.ErrOffline)
}

// tapeCopyVerifiable refuses a verify with FromTape, of a file that is or was offline, if there is no checksum
// to compare the recalled bytes with. A file that the job finds on disk gets a record before its release.
func tapeCopyVerifiable(j *job.Job, info disk.Info) error {
	if j.FromTape && info.Record == nil && !j.HasChecksum() {
		return job.Errorf(job.ErrImpossible, "the tape copy of %s cannot be verified: the file has no record; give --adler32 or --md5", j.Path)
	}
	return nil
}

func (a *attempt) fenceAllButSpare() error {
	return a.fence(func(earlier job.Attempt) error {
		if earlier.N == spareAttempt {
			return nil
		}
		return a.fenceDisk(earlier)
	})
}

// checkReleasable gives job.ErrImpossible if the job's file has no tape copy, or must keep its disk copy.
func (a *attempt) checkReleasable(ctx context.Context) error {
	path := a.job.Path
	info, err := a.Stat(path)
	if err != nil {
		return err
	}
	defer a.meter.during(elsewhere)()
	if err := a.cfg.Tape.CheckReleasable(ctx, path); err != nil {
		return err
	}
	why := info.Replaceable()
	if !a.cfg.Disk.KeepsRecords() {
		why = errors.New("this disk keeps no records")
	}
	if why != nil {
		return job.Errorf(job.ErrImpossible, "%s is not released, since its disk copy could not be put back: %v", path, why)
	}
	return nil
}

// makeSpare checks the disk copy of the job's file, and keeps the bytes that it has read as the job's spare.
func (a *attempt) makeSpare(ctx context.Context) error {
	f, err := a.openOnline(ctx)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = a.upload(a.create, func(up *disk.Upload) (result job.Result, err error) {
		hasher := a.hasher(f.Record)
		sink := a.meter.writer(ctx, 0, io.MultiWriter(hasher, io.NewOffsetWriter(up, 0), byteCounter{&a.meter.written}))
		if _, err := io.CopyBuffer(sink, io.NewSectionReader(f, 0, f.Size), make([]byte, blockSize)); err != nil {
			return result, err
		}
		if result, err = a.judge(ctx, f, hasher.Set()); err != nil {
			return result, err
		} else if result.Damaged {
			return result, damaged(a.job.Path, f.Mismatch(hasher.Set()))
		}
		original := f.Info
		original.Record = new(a.soundRecord(f.Info, hasher.Set()))
		defer a.meter.during(syncing)()
		a.tempFiles = append(a.tempFiles, spareAttempt)
		return result, up.KeepAsSpare(original)
	})
	return err
}

// A byteCounter adds the length of each write to total.
type byteCounter struct{ total *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return len(p), nil
}

// releaseDiskCopy reads the job's spare back, and releases the job's file if the spare is intact.
func (a *attempt) releaseDiskCopy(ctx context.Context) error {
	j := &a.job
	spare, err := a.cfg.Disk.StatSpare(j.Path, j.ID)
	if err != nil {
		return err
	}
	hasher := a.hasher(spare.Record)
	if err := a.cfg.Disk.ReadSpare(ctx, j.Path, j.ID, a.meter.writer(ctx, 0, hasher)); err != nil {
		return err
	}
	if spare.Record == nil || spare.Mismatch(hasher.Set()) != "" {
		return job.Errorf(job.ErrFailed, "%s is not released: its spare copy does not read back as it was written", j.Path)
	}
	if err := a.permit(ctx, job.Result{Size: spare.Size, Sum: spare.Record.Adler32, ModTime: spare.ModTime}); err != nil {
		return err
	}
	defer a.meter.during(elsewhere)()
	if err := a.step("verify.release"); err != nil {
		return err
	}
	return cmp.Or(a.cfg.Tape.ReleaseForVerify(ctx, j.Path), a.step("verify.released"))
}

// verifyRecalled checks the bytes that have come from tape, and deletes the job's spare if they are good.
func (a *attempt) verifyRecalled(ctx context.Context) (job.Result, error) {
	j := &a.job
	result, err := a.verify(ctx)
	if errors.Is(err, job.ErrMismatch) || err == nil && result.Damaged {
		return result, job.Errorf(job.ErrMismatch, "the tape copy of %s does not match the file's record", j.Path)
	} else if err != nil {
		return result, err
	}
	return result, a.dropSpare()
}

// dropSpare deletes the job's spare, once the job's file has been found intact.
func (a *attempt) dropSpare() error {
	f, err := a.cfg.Disk.Open(a.job.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	defer a.meter.during(syncing)()
	if err := f.Sync(); err != nil { // the HSM may not have synced the bytes that it recalled
		return err
	}
	return a.cfg.Disk.DropSpare(a.job.Path, a.job.ID)
}

// settleSpare deals with the spare of a verify that has failed or was cancelled. If the job's file is on
// disk and intact, it deletes the spare. If not, the spare replaces the file. It is safe to repeat.
func (m *Mover) settleSpare(ctx context.Context, j *job.Job) error {
	a := &attempt{Mover: m, job: *j, tempFiles: append([]int{j.Attempts}, j.TempFiles...), meter: meter{moved: new(atomic.Int64)}}
	a.job.Request = job.Request{Kind: job.Verify, User: j.User, Path: j.Path}
	if err := a.fenceAllButSpare(); err != nil {
		return err
	}
	spare, err := m.cfg.Disk.StatSpare(j.Path, j.ID)
	switch {
	case errors.Is(err, job.ErrNotFound) && !j.Committed:
		return nil
	case errors.Is(err, job.ErrNotFound):
		err = m.stillArchived(j) // an earlier call may have put the spare back
	case err != nil:
	default: // even if the job has not released the file, the HSM may have
		if err = a.putSpareBack(ctx, spare); err == nil {
			err = a.dropSpare()
		}
	}
	if err != nil {
		return fmt.Errorf("%w; look for the good copy of %s beside it, as %s", err, j.Path, disk.SpareName(j.ID))
	}
	return nil
}

// putSpareBack replaces the job's file by its spare, unless the file is on disk and intact.
func (a *attempt) putSpareBack(ctx context.Context, spare disk.Info) error {
	j := &a.job
	now, err := a.Stat(j.Path)
	switch {
	case err != nil:
		return err
	case now.Record == nil, spare.Record == nil, !now.Record.Matches(spare.Record.Set), !now.ModTime.Equal(spare.ModTime):
		return job.Errorf(job.ErrConflict, "another program has changed %s", j.Path)
	case now.Inode != spare.Inode:
		// A file whose state the HSM does not tell is replaced too: only a good read lets the spare go.
		if _, err := a.verify(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		audit := func() error { return a.audit(Auditor.Removal, "replaced", true) }
		if err := a.cfg.Disk.PutSpareBack(j.Path, j.Attempt(), j.User, audit); err != nil {
			return err
		}
		a.cfg.Log.Warn("a tape copy could not be verified, so the disk copy was put back and goes to tape again", "job", j.ID, "path", j.Path)
	}
	if err := cmp.Or(a.step("verify.put-back"), a.unlistDamage(ctx)); err != nil {
		return err
	}
	_ = a.cfg.Tape.Migrate(ctx, []string{j.Path}, tape.MigrateOptions{}) // after a failure, the walk sends the file to tape
	return nil
}
