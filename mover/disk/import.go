package disk

import (
	"errors"

	"gridms/checksum"
	"gridms/queue/job"
)

// ImportRecord durably gives the file at path a record with the size and checksums in set, which come from a
// catalogue. It reads no data, so the record's ModTime and Checked stay zero until a job has read the file.
// It calls audit just before it writes, and writes nothing if audit fails.
//
// ImportRecord never changes a record that exists. If that record agrees with set, added is false. A record or
// a file size that disagrees with set gives job.ErrMismatch.
func (d *Disk) ImportRecord(path string, set checksum.Set, audit func() error) (added bool, _ error) {
	if !d.KeepsRecords() {
		return false, job.Errorf(job.ErrImpossible, "%s cannot get a record, because disk.records is false", path)
	}
	f, err := d.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if err := f.agreesWith(set); err != nil {
		return false, err
	}
	if f.Record == nil {
		if err := audit(); err != nil {
			return false, err
		}
		err = f.SetRecord(Record{Set: set, Archived: f.ModTime})
		added = err == nil
		if errors.Is(err, errChanged) && f.RereadRecord() == nil && f.Record != nil {
			err = f.agreesWith(set) // a job or another import has just written a record
		}
		if err != nil {
			return false, err
		}
	}
	// Sync also if the record was there: whoever wrote it may have died before the fsync.
	return added, f.Sync()
}

// agreesWith returns an error unless f has the size in set, and either no record or one that matches set.
func (f *File) agreesWith(set checksum.Set) error {
	path := f.at.path
	switch {
	case f.Size != set.Size:
		return job.Errorf(job.ErrMismatch, "%s has %d bytes, but the list says %d; nothing was recorded for it", path, f.Size, set.Size)
	case errors.Is(f.RecordFault, errDamaged):
		return job.Errorf(job.ErrMismatch, `%s has a garbled record, which only "verify --accept" replaces`, path)
	case f.Record == nil:
		return f.Checkable()
	}
	if recorded, listed := f.Record.Difference(set); recorded != "" {
		return job.Errorf(job.ErrMismatch, "%s is recorded with %s, but the list says %s; the record was kept", path, recorded, listed)
	}
	return nil
}
