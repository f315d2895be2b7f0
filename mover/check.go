package mover

import (
	"cmp"
	"context"
	"fmt"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// openOnline opens the job's file for reading, or gives tape.ErrOffline. It fails if
// the file's size already shows that the job cannot succeed.
func (a *attempt) openOnline(ctx context.Context) (*disk.File, error) {
	f, err := a.open(a.job.Path)
	if err != nil {
		return nil, err
	}
	if err = a.checkSize(ctx, f); err == nil {
		err = cmp.Or(f.Checkable(), a.verifiable(&a.job, f.Info))
	}
	if err == nil {
		err = a.needOnline(ctx, f)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// checkSize compares f's size with its record and with the request.
func (a *attempt) checkSize(ctx context.Context, f *disk.File) error {
	j := &a.job
	if f.Record == nil || f.Record.Size == f.Size {
		return expectedSize(j, f.Info)
	}
	cause := f.Mismatch(checksum.Set{Size: f.Size})
	if !j.Accept {
		if err := a.markDamaged(ctx, f, cause); err != nil {
			return err
		}
	}
	if (j.Accept || j.HasChecksum()) && expectedSize(j, f.Info) == nil {
		return nil // the request may be for the changed file; judge decides
	}
	return damaged(j.Path, cause)
}

func expectedSize(j *job.Job, info disk.Info) error {
	if j.WantSize != nil && *j.WantSize != info.Size {
		return job.Errorf(job.ErrMismatch, "%s is %d bytes, expected %d", j.Path, info.Size, *j.WantSize)
	}
	return nil
}

// verifiable refuses a verify job that has no checksum to compare and cannot record one either.
func (m *Mover) verifiable(j *job.Job, info disk.Info) error {
	if j.WasOffline {
		return tapeCopyVerifiable(j, info)
	}
	nothingToCompare := info.Record == nil && !info.Damaged() && !j.HasChecksum()
	if j.Kind == job.Verify && !j.Attached && nothingToCompare && !m.cfg.Disk.KeepsRecords() {
		return job.Errorf(job.ErrImpossible, "%s cannot be verified: this disk keeps no records (disk.records = false); give --adler32 or --md5", j.Path)
	}
	return nil
}

// WorthRecalling returns an error if j would fail even after its file came back from tape
// exactly as recorded. It returns nil if a recall could let j succeed.
func (m *Mover) WorthRecalling(j *job.Job, info disk.Info) error {
	if err := tapeCopyVerifiable(j, info); err != nil {
		return err
	}
	if info.Damaged() {
		return nil // only reading the file shows whether it is still damaged
	}
	if err := cmp.Or(expectedSize(j, info), m.verifiable(j, info)); err != nil || !info.Untouched() || j.Accept {
		return err
	}
	if got, want := unexpected(j, info.Record.Set); got != "" {
		return job.Errorf(job.ErrMismatch, "%s was stored with %s, expected %s", j.Path, got, want)
	}
	return nil
}

// unexpected compares sums with the checksums in j's request. It returns both values of the
// first one that differs, worded for a message, or two empty strings.
func unexpected(j *job.Job, sums checksum.Set) (got, want string) {
	wanted := checksum.Set{Size: sums.Size, Adler32: sums.Adler32, MD5: j.WantMD5}
	if j.WantSum != nil {
		wanted.Adler32 = *j.WantSum
	}
	return sums.Difference(wanted)
}

// hasher returns a Hasher that includes MD5 if the request or record has one. record may be nil.
func (a *attempt) hasher(record *disk.Record) *checksum.Hasher {
	return checksum.NewHasher(a.needsMD5(record))
}

func (a *attempt) needsMD5(record *disk.Record) bool {
	return a.job.WantMD5 != nil || record != nil && record.MD5 != nil
}

// readWhole reads f and returns its checksums. crcs[i] is the CRC-32C of all bytes before block i.
func (a *attempt) readWhole(ctx context.Context, f *disk.File) (_ checksum.Set, crcs []uint32, err error) {
	hasher := a.hasher(f.Record)
	metered, buffer := a.meter.writer(ctx, 0, hasher), make([]byte, min(blockSize, f.Size))
	crcs = make([]uint32, 1, f.Size/blockSize+2)
	for hasher.Len() < f.Size && err == nil {
		block := buffer[:min(blockSize, f.Size-hasher.Len())]
		if err = readFull(f, block, hasher.Len()); err == nil {
			_, err = metered.Write(block)
		}
		crcs = append(crcs, *hasher.Set().CRC32C)
	}
	return hasher.Set(), crcs, err
}

func (a *attempt) checkWhole(ctx context.Context, f *disk.File) (job.Result, error) {
	read, _, err := a.readWhole(ctx, f)
	if err != nil {
		return job.Result{}, err
	}
	return a.judge(ctx, f, read)
}

// judge compares read, the checksums of all of f, with f's record and with the request, and
// records the file as intact or damaged. Every protocol that delivers a file relies on this check.
func (a *attempt) judge(ctx context.Context, f *disk.File, read checksum.Set) (job.Result, error) {
	j := &a.job
	result := job.Result{Size: f.Size, Sum: read.Adler32, ModTime: f.ModTime}
	if err := a.step(string(j.Kind) + ".check"); err != nil {
		return result, err
	}
	damage, err := a.findDamage(ctx, f, read)
	if err != nil {
		return result, err
	}
	got, want := unexpected(j, read)
	unverified := f.Record == nil && !j.HasChecksum()
	if damage == "" && f.Record == nil && (unverified || got != "") {
		if err := a.unlessReleased(ctx, f, nil); err != nil {
			return result, err
		}
	}
	switch {
	case j.Accept && got == "":
		return result, a.accept(ctx, f, read)
	case damage != "":
		if err := a.markDamaged(ctx, f, damage); err != nil {
			return result, err
		}
		if got != "" || !meansChangedFile(j, f.Record) {
			return result, damaged(j.Path, damage)
		}
		result.Damaged = true
		return result, nil
	case got != "":
		// A file with no record is listed as damaged until another request's checksum
		// matches it. Otherwise the next read without a checksum would record it as good.
		if f.Record == nil {
			if err := a.markDamaged(ctx, f, fmt.Sprintf("it has no record and %s, but job %d expected %s", got, j.ID, want)); err != nil {
				return result, err
			}
		}
		return result, job.Errorf(job.ErrMismatch, "%s has %s, expected %s; nothing was delivered", j.Path, got, want)
	case unverified && f.Damaged():
		return result, damaged(j.Path, f.DamageCause())
	}

	result.Unverified = unverified
	if result.Unverified && j.Kind == job.Restore {
		a.cfg.Log.Warn("restoring a file unverified: no checksum was recorded or given", "job", j.ID, "path", j.Path, "read", read.Adler32)
	}
	// A verify job with no checksum to compare is useless unless it writes a record, so that must succeed.
	if result.Unverified && j.Kind == job.Verify && !j.Attached {
		return result, a.record(ctx, f, a.soundRecord(f.Info, read))
	}
	return result, a.markSound(ctx, f, a.soundRecord(f.Info, read))
}

// findDamage describes how read, the checksums of all of f, differs from f's record, or returns "".
func (a *attempt) findDamage(ctx context.Context, f *disk.File, read checksum.Set) (cause string, _ error) {
	if err := a.refreshRecord(f, read); err != nil || f.Mismatch(read) == "" {
		return "", err
	}
	if err := a.unlessReleased(ctx, f, nil); err != nil {
		return "", err
	}
	if err := a.refreshRecord(f, read); err != nil { // asking the HSM may have taken long
		return "", err
	}
	return f.Mismatch(read), nil
}

// refreshRecord reloads f's record. It fails if another job has meanwhile marked f as damaged
// while read matches the record, or as intact while read does not. That job may have read the
// file later than this one, so the file must be read again.
func (a *attempt) refreshRecord(f *disk.File, read checksum.Set) error {
	before := f.Record
	if err := cmp.Or(f.Unchanged(), f.RereadRecord(), f.Checkable()); err != nil || before == nil || f.Record == nil {
		return err
	}
	now, sound := f.Record, f.Mismatch(read) == ""
	markedSince := now.Damage != "" && before.Damage == ""
	passedSince := now.Damage == "" && (before.Damage != "" || now.Checked.After(before.Checked))
	if sound && markedSince || !sound && passedSince {
		return job.Errorf(job.ErrFailed, "%s gave other bytes to another job while this one read it", a.job.Path)
	}
	return nil
}

// meansChangedFile reports whether j asks for a damaged file's present content rather than the
// recorded content, given that j's checksums match the present content. An Adler-32 that
// equals the record's fits both, and so does not count.
func meansChangedFile(j *job.Job, record *disk.Record) bool {
	return j.WantMD5 != nil || j.WantSum != nil && (record == nil || *j.WantSum != record.Adler32)
}

func damaged(path, cause string) error {
	return job.Errorf(job.ErrMismatch, "%s is damaged: %s; nothing was delivered", path, cause)
}

// needOnline gives tape.ErrOffline if reading f would wait for a tape.
func (a *attempt) needOnline(ctx context.Context, f *disk.File) error {
	if f.Size == 0 {
		return nil
	}
	defer a.meter.during(elsewhere)()
	err := a.cfg.Tape.CheckBeforeReading(ctx, a.job.Path)
	if err == nil && f.Unreadable { // somebody else has recalled it since
		f.UnmarkedDamage, f.Unreadable = "", false
	}
	return err
}

// unlessReleased returns verdict if f is still on disk, and otherwise the error from asking
// the HSM. If f was released while it was read, the bytes that were read prove nothing.
func (a *attempt) unlessReleased(ctx context.Context, f *disk.File, verdict error) error {
	if f.Size == 0 {
		return verdict
	}
	defer a.meter.during(elsewhere)()
	if err := a.cfg.Tape.CheckAfterReading(ctx, a.job.Path); err != nil {
		return err
	}
	return verdict
}
