package archive

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"gridms/dmf/hsm"
	"gridms/gateway/client"
	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue/job"
)

// locateTimeout limits the time that the disk may take over one page of a listing.
const locateTimeout = time.Minute

// ErrNotAFile is in the chain of Located.Err for a link or special file that LocateTrees found in a directory.
var ErrNotAFile = job.Errorf(job.ErrImpossible, "it is a link or a special file, and has no data in the archive")

// Located is one line of a listing. If the HSM gave no answer about the file, OnTape is nil and State is hsm.Invalid.
type Located struct {
	client.Location

	// Err is Location.Error, with its chain.
	Err error

	// Incomplete says why the file's tape state or its record is missing from Location, or is nil.
	Incomplete error
}

// VolumeUnknown reports whether some of the file is on a tape that neither the HSM nor the hint file names.
func (l *Located) VolumeUnknown() bool {
	return l.Volume == "" && hsm.State(l.State).OnTape() && *l.Size > 0
}

// A Listing yields pages of files, each valid until the next. An error ends the sequence, and means that no
// further answer could be trusted, as when the disk is not mounted. An error about one path is in its Located.
type Listing = iter.Seq2[[]Located, error]

// Locate describes the files at paths, in order, without recalling them. An error from paths ends the Listing.
func (v *View) Locate(ctx context.Context, paths iter.Seq2[string, error]) Listing {
	return func(yield func([]Located, error) bool) {
		l := v.newLocator(true, yield)
		var asked []string
		for p, err := range paths {
			if err != nil {
				yield(nil, err)
				return
			}
			if asked = append(asked, p); len(asked) == l.tapes.PageSize() {
				if !l.locateNamed(ctx, asked) {
					return
				}
				asked = nil
			}
		}
		if len(asked) > 0 {
			l.locateNamed(ctx, asked)
		}
	}
}

// A locator makes one Listing. Its methods return false when the Listing must end.
type locator struct {
	archive *Archive
	caller  *Caller
	tapes   *tape.Inventory
	yield   func([]Located, error) bool
	page    []Located // reused for each page
}

func (v *View) newLocator(shareQueries bool, yield func([]Located, error) bool) *locator {
	return &locator{archive: v.archive, caller: v.caller, tapes: v.archive.mover.Tape().Inventory(shareQueries), yield: yield}
}

func (l *locator) fail(err error) bool {
	l.yield(nil, err)
	return false
}

// locateNamed yields one page, with a line for each path in asked.
func (l *locator) locateNamed(ctx context.Context, asked []string) bool {
	r, err := l.caller.rights()
	if err != nil {
		return l.fail(err)
	}
	limited, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	entries, err := readDisk(limited, l.archive.diskReads, func() (entries []disk.TreeEntry, _ error) {
		for _, p := range asked {
			e := l.archive.statFile(r, p)
			if errors.Is(e.Err, job.ErrUnavailable) {
				return nil, e.Err
			}
			entries = append(entries, e)
		}
		return entries, nil
	})
	if err == nil {
		err = l.describe(ctx, entries)
	}
	if err != nil {
		return l.fail(err)
	}
	for i := range l.page {
		l.page[i].Asked = asked[i]
	}
	return l.yield(l.page, nil)
}

func (a *Archive) statFile(r rights, p string) (e disk.TreeEntry) {
	if e.Path, e.Err = r.diskPath(p); e.Err == nil {
		e.Info, e.Err = a.disk.Stat(e.Path)
	}
	if e.Err == nil && !e.Mode.IsRegular() {
		e.Err = job.Errorf(job.ErrUsage, "%s is a directory or a device, not a file; -r lists a directory", e.Path)
	}
	return e
}

// describe sets l.page to a line for each of entries, which are regular files or errors.
func (l *locator) describe(ctx context.Context, entries []disk.TreeEntry) error {
	if err := l.archive.mover.AddUnmarkedDamage(entries); err != nil {
		return err
	}
	files := make([]string, 0, len(entries))
	for i := range entries {
		if entries[i].Err == nil {
			files = append(files, entries[i].Path)
		}
	}
	copies, err := l.tapes.Copies(ctx, files)
	if err != nil {
		return err
	}
	l.page = l.page[:0]
	for i := range entries {
		if e := &entries[i]; e.Err != nil {
			l.page = append(l.page, notLocated(e.Path, e.Err))
		} else {
			l.page, copies = append(l.page, located(e, &copies[0])), copies[1:]
		}
	}
	return nil
}

func notLocated(path string, err error) Located {
	return Located{Location: client.Location{Asked: path, Error: job.AsError(err)}, Err: err}
}

// located joins what the disk and the HSM say of a file. The result points into e and onTape.
func located(e *disk.TreeEntry, onTape *tape.Copy) Located {
	if errors.Is(onTape.Err, job.ErrNotFound) {
		return notLocated(e.Path, onTape.Err)
	}
	l := Located{Incomplete: onTape.Err, Location: client.Location{
		Asked: e.Path, Path: e.Path, Size: &e.Size,
		State: string(cmp.Or(onTape.State, hsm.Invalid)), Volume: onTape.Volume, Damage: e.DamageCause(),
	}}
	l.Damaged = l.Damage != ""
	if onTape.Err == nil {
		onTape.OnTape = onTape.OnTape && !e.Unreadable
		l.OnTape = &onTape.OnTape
	}
	if e.Record != nil {
		l.Adler32, l.MD5, l.CheckedAt = &e.Record.Adler32, e.Record.MD5, e.Record.Checked
	} else if e.RecordFault != nil && !l.Damaged && l.Incomplete == nil {
		l.Incomplete = job.Errorf(job.ErrImpossible, "cannot read the record of %s: %v", e.Path, e.RecordFault)
	}
	return l
}
