package archive

import (
	"time"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// This file holds the checks that LocateOptions.Strict adds to a listing.

// reportUnfinished calls OnUnfinished if a job may yet change the files that one of queries stands for,
// or checks their tape copies.
func (l *locator) reportUnfinished(r rights, queries []Query) error {
	if !l.Strict || len(queries) == 0 {
		return nil
	}
	var paths []string
	for _, q := range queries {
		if p, err := r.diskPath(q.Path); err == nil { // a refused path gets its own line in the listing
			paths = append(paths, p)
		}
	}
	p, j, err := l.archive.queue.UnfinishedChange(paths)
	if err != nil || p == "" {
		return err
	}
	which := "another user's job"
	if r.sees(j.User) {
		which = "job " + j.ID.String()
	}
	if j.FromTape {
		l.OnUnfinished(p + " is not known to be good on tape: " + which + " (verify --from-tape) is unfinished")
	} else {
		l.OnUnfinished(p + " may still change: " + which + " (" + string(j.Kind) + ") is unfinished")
	}
	return nil
}

// compare returns job.ErrMismatch if the file e differs from the size or a checksum in q, and
// job.ErrImpossible if q has a checksum that the file's record cannot confirm.
func (q *Query) compare(e *disk.TreeEntry) error {
	if q.Size != nil && *q.Size != e.Size {
		return job.Errorf(job.ErrMismatch, "%s has %d bytes, but the list says %d", e.Path, e.Size, *q.Size)
	}
	if q.Adler32 == nil && q.MD5 == nil {
		return nil
	}
	cannotCompare := func(why string) error {
		return job.Errorf(job.ErrImpossible, `cannot compare %s with the list: %s; give the list to "verify --batch" first`, e.Path, why)
	}
	if e.Record == nil {
		return cannotCompare("no checksum is recorded")
	}
	listed := checksum.Set{Size: e.Record.Size, Adler32: e.Record.Adler32, MD5: q.MD5}
	if q.Adler32 != nil {
		listed.Adler32 = *q.Adler32
	}
	switch recorded, wanted := e.Record.Difference(listed); {
	case recorded != "":
		return job.Errorf(job.ErrMismatch, "%s is recorded with %s, but the list says %s", e.Path, recorded, wanted)
	case q.MD5 != nil && e.Record.MD5 == nil:
		return cannotCompare("no MD5 is recorded")
	case e.Record.ModTime.IsZero():
		return cannotCompare("its checksum was imported, and the file has not been read since")
	}
	return nil
}

// checkUnchanged returns an error if a name came into dir or left it during a listing that began at start. A file
// that was renamed meanwhile may be listed under neither name. dir has the mtime from before its names were read.
func (a *Archive) checkUnchanged(dir *disk.TreeEntry, start time.Time) error {
	now, err := a.disk.StatWithoutRecord(dir.Path)
	if err != nil {
		return err
	}
	changedBeforeRead := dir.ModTime.After(start) && dir.ModTime.Before(time.Now())
	if changedBeforeRead || !now.ModTime.Equal(dir.ModTime) {
		return job.Errorf(job.ErrNotFound, "%s changed during the listing, so a file may be missing from it; repeat the command", dir.Path)
	}
	return nil
}
