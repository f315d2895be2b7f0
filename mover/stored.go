package mover

import (
	"context"
	"errors"

	"gridms/mover/disk"
	"gridms/queue/job"
)

// findStored succeeds if the file that bears the name is the source's equal, and
// gives job.ErrConflict if it is not. Equal size and Adler-32 prove nothing:
// "run_121" and "run_202" share both.
func (a *attempt) findStored(ctx context.Context, src *remote) (job.Result, error) {
	f, err := a.cfg.Disk.Open(a.job.Path)
	if errors.Is(err, job.ErrUsage) {
		err = job.Errorf(job.ErrConflict, "%s is a folder or a device, not a file; name the file in full", a.job.Path)
	}
	if err != nil {
		return job.Result{}, err
	}
	defer f.Close()

	result, err := a.proveEqual(ctx, src, f)
	if errors.Is(err, errDiffers) || a.job.Replace && errors.Is(err, errOffline) {
		err = job.Errorf(job.ErrConflict, "%s holds other content than %s; use --replace to move it to the trash", a.job.Path, src)
	}
	if err != nil {
		return result, err
	}
	if f.Record == nil {
		_ = f.SetRecord(disk.Record{Sum: result.Sum, Source: result.Remote}) // the file is safe without one
	}
	if err := a.fence(a.fenceDisk); err != nil {
		return result, err
	}
	if err := a.permitStore(ctx, result, src); err != nil {
		return result, err
	}
	// Whoever wrote the file may have died before its fsyncs.
	defer a.meter.enter(a.meter.enter(syncing))
	return result, f.Sync()
}

func (a *attempt) proveEqual(ctx context.Context, src *remote, f *disk.File) (job.Result, error) {
	j, record := &a.job, f.Record
	result := job.Result{Size: f.Size, ModTime: f.ModTime}
	fromHere := record != nil && record.Source.FES == src.node && record.Source.Path == src.path

	before, err := a.inspect(ctx, src)
	if errors.Is(err, job.ErrNotFound) && j.DeleteSource && fromHere && Expected(j, f.Info) == nil {
		result.Sum, result.Remote = record.Sum, record.Source
		return result, nil // an earlier request like this one has deleted it
	}
	if err != nil {
		return result, err
	}
	if before.Size != f.Size {
		return result, errDiffers
	}
	result.Remote = describe(src, before)

	// The bytes are compared if they are at hand. For a file on tape the record
	// may spare a recall: it can tell of a difference, or name this very source.
	s := new(sums)
	offline := a.needOnline(ctx, f)
	switch {
	case offline == nil:
		s, err = src.compare(ctx, f)
		if errors.Is(err, errDiffers) {
			err = a.unlessReleased(ctx, f, err)
		}
	case errors.Is(offline, errOffline) && record != nil:
		err = src.read(ctx, 0, f.Size, s)
	default:
		err = offline
	}
	if err != nil {
		return result, err
	}
	result.Sum, result.Remote.CRC32C = s.sum(), s.crc
	if err := a.checkSource(ctx, src, before, result.Sum); err != nil || offline == nil {
		return result, err
	}
	switch {
	case record.Sum != result.Sum:
		return result, errDiffers
	case fromHere && record.Source.ModTime.Equal(before.ModTime) && record.Source.CRC32C == result.Remote.CRC32C:
		return result, nil
	default:
		return result, errOffline
	}
}
