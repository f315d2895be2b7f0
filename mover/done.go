package mover

import (
	"cmp"
	"context"
	"errors"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/tape"
	"gridms/queue/job"
)

// This file alone decides whether a job's work is already done. Holds does so for a repeated
// request, before the queue answers it with an earlier success. findStored and findRestored do
// so for an attempt whose destination exists. When in doubt, the answer is no.

// Holds reports whether the files that job j published are still in place, so that its success
// may be returned to a caller. repeat means that an earlier caller has already received that
// success. The new caller may have different content in mind, so more is checked.
func (m *Mover) Holds(ctx context.Context, j job.Job, repeat bool) bool {
	switch {
	case j.Kind == job.Stage:
		return m.cfg.Tape.CheckOnline(ctx, j.Path)[0] == nil
	case m.stillArchived(&j) != nil:
		return false
	case j.FES == "":
		return j.Kind == job.Verify && !repeat
	case j.Kind == job.Store && repeat && (j.Replace || j.DeleteSource):
		return false // these options need the archived bytes read, which takes a new job
	case j.Kind == job.Store && j.Result.Size > 0 && m.cfg.Tape.CheckCopy(ctx, j.Path).Doubtful:
		return false
	}
	r, err := m.dial(ctx, &j, unmetered())
	if err != nil {
		return false
	}
	defer r.close()
	// Without repeat, the caller is the one that waited for the job. If it gave a checksum, that
	// identifies the content, so the source of a finished store need not be read again.
	if repeat || j.Kind == job.Store && (!j.HasChecksum() || j.State != job.Done) {
		err = sameAsCopied(ctx, r, j.Result, j.Result.Remote.Fresh)
	} else {
		err = looksAsCopied(ctx, r, j.Result)
	}
	if err == nil && j.Preserve {
		return m.attrsHold(ctx, &j, r)
	}
	return err == nil || j.DeleteSource && errors.Is(err, job.ErrNotFound)
}

// stillArchived checks that the archive holds the file that j delivered or read.
func (m *Mover) stillArchived(j *job.Job) error {
	info, err := m.Stat(j.Path)
	switch {
	case err != nil:
		return err
	case info.RecordFault != nil && !info.Damaged():
		return job.Errorf(job.ErrImpossible, "%s cannot be checked against its record: %v", j.Path, info.RecordFault)
	case info.IsResultOf(j) && (info.Record != nil || !m.replacedSince(j)):
		return nil
	case info.Damaged():
		return job.Errorf(job.ErrMismatch, "%s is damaged: %s", j.Path, info.DamageCause())
	}
	return job.Errorf(job.ErrConflict, "%s has changed since it was stored", j.Path)
}

// replacedSince reports whether a store that came after j may have replaced j's file. A store that keeps
// mtimes can leave other bytes under the same size and mtime, and only a record would show that.
func (m *Mover) replacedSince(j *job.Job) bool {
	for store, err := range m.cfg.Queue.Jobs(job.Filter{Kinds: []job.Kind{job.Store}, Path: j.Path}) {
		if err != nil || store.ID > j.ID && store.Preserve && store.Replace {
			return true
		}
	}
	return false
}

// looksAsCopied checks that the FES node's copy has the size and mtime in a result.
func looksAsCopied(ctx context.Context, r *remote, result *job.Result) error {
	now, err := r.stat(ctx)
	if err == nil && !sameFile(now, fes.Info{Size: result.Size, ModTime: result.Remote.ModTime}) {
		return changedCopy(r)
	}
	return err
}

// sameAsCopied checks r's size and mtime against result. If read is set, it also checks r's checksums.
func sameAsCopied(ctx context.Context, r *remote, result *job.Result, read bool) error {
	if err := looksAsCopied(ctx, r, result); err != nil || !read {
		return err
	}
	hasher := checksum.NewHasher(false)
	if err := r.read(ctx, 0, result.Size, hasher); err != nil {
		return err
	}
	if !hasher.Set().Matches(checksum.Set{Size: result.Size, Adler32: result.Sum, CRC32C: &result.Remote.CRC32C}) {
		return changedCopy(r)
	}
	return looksAsCopied(ctx, r, result)
}

func changedCopy(r *remote) error {
	return job.Errorf(job.ErrConflict, "%s has changed since it was copied", r)
}

// findStored handles a store whose destination f exists. It succeeds if f is intact and equal
// to src, and returns errDiffers if not. Damage that it finds in f is recorded.
func (a *attempt) findStored(ctx context.Context, src *remote, f *disk.File) (job.Result, error) {
	result, err := a.proveEqual(ctx, src, f)
	if err != nil {
		return result, err
	}
	if err := a.fence(a.fenceDisk); err != nil {
		return result, err
	}
	if err := a.permitStore(ctx, result, src); err != nil {
		return result, err
	}
	// Whoever wrote the file may have died before its fsyncs.
	defer a.meter.during(syncing)()
	return result, f.Sync()
}

func (a *attempt) proveEqual(ctx context.Context, src *remote, f *disk.File) (job.Result, error) {
	j := &a.job
	before, err := a.inspect(ctx, src)
	if errors.Is(err, job.ErrNotFound) && j.DeleteSource && storedFrom(f, src) {
		return a.findMoved(f, err)
	}
	if err != nil {
		return job.Result{}, err
	}
	// A file without a record counts as damaged if it once failed a request's checksum.
	// An equal source clears that, so such a file is still compared.
	if f.Damaged() && (f.Record != nil || f.RecordFault != nil) || before.Size != f.Size {
		return job.Result{}, errDiffers
	}
	if err := f.Checkable(); err != nil {
		return job.Result{}, err
	}

	source := a.describe(src, before)
	var read checksum.Set
	switch err = a.needOnline(ctx, f); {
	case err == nil:
		read, err = a.compareBytes(ctx, src, before, f, source)
	case j.Replace && tape.NotOnDisk(err):
		err = errDiffers // storing the file again is as safe as a recall, and cheaper
	case tape.IsLost(err):
		if errors.Is(a.checkTapeCopy(ctx, f), errDiffers) {
			err = errDiffers // the file is now listed as damaged, so the store repairs it
		}
	case !errors.Is(err, tape.ErrOffline):
	case f.Untouched() && !j.DeleteSource:
		if read, err = a.compareRecord(ctx, src, before, f); err == nil || errors.Is(err, tape.ErrOffline) {
			err = cmp.Or(a.checkTapeCopy(ctx, f), err)
		}
	}
	if err == nil && j.Preserve {
		err = mendStored(f, before)
	}
	if err != nil {
		return job.Result{}, err
	}
	source.CRC32C = *read.CRC32C
	return job.Result{Size: f.Size, Sum: read.Adler32, ModTime: f.ModTime, Remote: source}, nil
}

func storedFrom(f *disk.File, src *remote) bool {
	return f.Record != nil && f.Record.Source.FES == src.node && f.Record.Source.Path == src.path
}

// findMoved handles a store whose source is missing. It succeeds if an earlier, matching request
// stored f and then deleted the source. If f does not match the request, it returns the error missing.
func (a *attempt) findMoved(f *disk.File, missing error) (job.Result, error) {
	j := &a.job
	if f.Damaged() {
		return job.Result{}, job.Errorf(job.ErrMismatch, "%s is damaged (%s), and its source is gone", j.Path, f.DamageCause())
	}
	got, _ := unexpected(j, f.Record.Set)
	if !f.Untouched() || got != "" || expectedSize(j, f.Info) != nil || j.WantMD5 != nil && f.Record.MD5 == nil {
		return job.Result{}, missing
	}
	// Leave Result.Remote empty. If a file reappears at the source's path, it has not been
	// compared with f, and so must not be deleted.
	return job.Result{Size: f.Size, Sum: f.Record.Adler32, ModTime: f.ModTime}, nil
}

// compareBytes compares src byte by byte with f, which is on disk, and checks f against its
// record. It returns errDiffers if either differs.
func (a *attempt) compareBytes(ctx context.Context, src *remote, before fes.Info, f *disk.File, source job.Source) (checksum.Set, error) {
	hasher := a.hasher(f.Record)
	err := src.compare(ctx, f, hasher)
	read, equal := hasher.Set(), err == nil
	switch {
	case equal:
		_, err = a.checkSource(ctx, src, before, read)
	case !errors.Is(err, errDiffers):
	case f.Record == nil || a.job.Replace:
		return read, a.unlessReleased(ctx, f, errDiffers)
	default: // f differs from src: check all of f, which may be damaged while src is the good copy
		read, _, err = a.readWhole(ctx, f)
	}
	if err != nil {
		return read, err
	}

	damage, err := a.findDamage(ctx, f, read)
	if err == nil && damage != "" {
		err = a.markDamaged(ctx, f, damage)
	}
	switch {
	case err != nil:
		return read, err
	case damage != "" || !equal:
		return read, errDiffers
	}
	record := a.soundRecord(f.Info, read)
	// If the source has a new mtime, record it, or every later repeat would compare the bytes again.
	if record.Source == (job.Source{}) || storedFrom(f, src) {
		record.Source, record.Source.CRC32C = source, *read.CRC32C
	}
	return read, a.markSound(ctx, f, record)
}

// compareRecord compares src with the record of f, which is on tape. No recall is needed if the
// checksums differ (errDiffers), or if they match and the record has src's node, path and mtime.
// Otherwise it returns tape.ErrOffline: equal checksums alone do not prove that two files are equal.
func (a *attempt) compareRecord(ctx context.Context, src *remote, before fes.Info, f *disk.File) (checksum.Set, error) {
	hasher := a.hasher(f.Record)
	if err := src.read(ctx, 0, f.Size, hasher); err != nil {
		return checksum.Set{}, err
	}
	read := hasher.Set()
	switch _, err := a.checkSource(ctx, src, before, read); {
	case err != nil:
		return read, err
	case !read.Matches(f.Record.Set):
		return read, errDiffers
	case storedFrom(f, src) && f.Record.Source.ModTime.Equal(before.ModTime):
		return read, nil
	}
	return read, tape.ErrOffline
}

// findRestored handles a restore whose destination exists, with the stat old. It succeeds if dest equals f.
func (a *attempt) findRestored(ctx context.Context, f *disk.File, dest *remote, old fes.Info) (job.Result, error) {
	conflict := job.Errorf(job.ErrConflict, "%s holds other content than %s; use --replace to overwrite it", dest, a.job.Path)
	if old.Size != f.Size {
		return job.Result{}, conflict
	}
	hasher := a.hasher(f.Record)
	if err := dest.compare(ctx, f, hasher); errors.Is(err, errDiffers) {
		// Check f before advising --replace: the FES node's copy may be the good one.
		if _, err := a.checkWhole(ctx, f); err != nil {
			return job.Result{}, err
		}
		return job.Result{}, conflict
	} else if err != nil {
		return job.Result{}, err
	}
	result, err := a.judge(ctx, f, hasher.Set())
	if err != nil {
		return result, err
	}
	return a.keepRestored(ctx, f, dest, old, result, hasher.Set())
}

// findRestoredOffline handles a restore whose file is only on tape. It succeeds if dest has that file's
// size and mtime, and the checksums of its record. Otherwise the file must be recalled: it returns tape.ErrOffline.
func (a *attempt) findRestoredOffline(ctx context.Context, dest *remote) (job.Result, error) {
	f, err := a.open(a.job.Path)
	if err != nil {
		return job.Result{}, err
	}
	defer f.Close()
	old, err := dest.stat(ctx)
	// Adler-32 alone collides too easily to stand in for the bytes.
	if err != nil || !f.Untouched() || f.Record.CRC32C == nil || old.Size != f.Size || !SameModTime(f.ModTime, old.ExactModTime) {
		return job.Result{}, tape.ErrOffline
	}
	hasher := a.hasher(f.Record)
	if err := dest.read(ctx, 0, f.Size, hasher); err != nil {
		return job.Result{}, err
	}
	read := hasher.Set()
	if got, _ := unexpected(&a.job, read); got != "" || !read.Matches(f.Record.Set) {
		return job.Result{}, tape.ErrOffline
	}
	return a.keepRestored(ctx, f, dest, old, job.Result{Size: f.Size, Sum: read.Adler32, ModTime: f.ModTime}, read)
}

// keepRestored ends a restore whose destination, with the stat old and the checksums read, equals f.
func (a *attempt) keepRestored(ctx context.Context, f *disk.File, dest *remote, old fes.Info, result job.Result, read checksum.Set) (_ job.Result, err error) {
	if a.job.Preserve {
		// Setting the mtime would hide a write to dest during the comparison, so look for one first.
		if err := checkUnchanged(ctx, dest, old); err != nil {
			return result, err
		}
		if old, err = copyAttrs(ctx, f, dest, old); err != nil {
			return result, err
		}
	}
	result.Remote = a.describeRestored(dest, old, read)

	// Whoever wrote the file may have died before its fsyncs.
	if err := dest.sync(ctx); err != nil {
		return result, err
	}
	if err := a.fence(dest.fence(ctx)); err != nil {
		return result, err
	}
	// Until the permit, a repeated request joins this job unchecked. So stat dest again after the permit.
	if err := a.permit(ctx, result); err != nil {
		return result, err
	}
	return result, checkUnchanged(ctx, dest, old)
}

// checkUnchanged fails unless dest still has the size and mtime in old.
func checkUnchanged(ctx context.Context, dest *remote, old fes.Info) error {
	if now, err := dest.stat(ctx); err != nil || !sameFile(old, now) {
		return job.Errorf(job.ErrFailed, "%s changed while it was compared", dest)
	}
	return nil
}
