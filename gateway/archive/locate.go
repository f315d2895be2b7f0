package archive

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"gridms/checksum"
	"gridms/dmf/hsm"
	"gridms/gateway/client"
	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue/job"
)

// locateTimeout limits the time that the disk may take over one page of a listing.
const locateTimeout = time.Minute

// ErrNotAFile is in the chain of Located.Err for a link or special file that Locate found in a directory.
var ErrNotAFile = job.Errorf(job.ErrImpossible, "it is a link or a special file, and has no data in the archive")

// Located is one line of a listing. If the HSM gave no answer about the file, OnTape is nil and State is hsm.Invalid.
type Located struct {
	client.Location

	// Err is Location.Error, with its chain.
	Err error

	// Incomplete says why the file's tape state or its record is missing from Location, or is nil.
	Incomplete error

	// Unconfirmed says why the file cannot be said to have the size and checksums of its Query, or is nil.
	// Only a strict listing sets it.
	Unconfirmed error

	// MaybeOnBadVolume says that OnTape is false only because the file's volume is unknown while some volume is bad.
	MaybeOnBadVolume bool
}

// VolumeUnknown reports whether some of the file is on a tape that neither the HSM nor the hint file names.
func (l *Located) VolumeUnknown() bool {
	return l.Volume == "" && hsm.State(l.State).OnTape() && *l.Size > 0
}

// A Listing yields pages of files, each valid until the next. An error ends the sequence, and means that no
// further answer could be trusted, as when the disk is not mounted. An error about one path is in its Located.
type Listing = iter.Seq2[[]Located, error]

// A Query is a path to locate, with the size and checksums that the caller expects. Each of those may be nil.
type Query struct {
	Path    string
	Size    *int64
	Adler32 *checksum.Adler32
	MD5     *checksum.MD5
}

// LocateOptions say what a Listing covers.
type LocateOptions struct {
	// Recursive lets a directory stand for all the files below it. The Listing then keeps no order.
	Recursive bool

	// Strict is for a caller that vouches for a whole data set. Each file is compared with its Query. A directory
	// that holds no file or changes during the listing is an error, and so is a file that vanishes.
	Strict bool

	// OnUnfinished must be set if Strict is. It gets a message when a job is found that may yet add, replace
	// or remove a file of the listing, or that checks its tape copy. It is not called for every such job.
	OnUnfinished func(message string)
}

// Locate describes the files that queries name, in order, without recalling them. Its memory does not grow
// with the number of files. An error from queries ends the Listing.
func (v *View) Locate(ctx context.Context, queries iter.Seq2[Query, error], o LocateOptions) Listing {
	return func(yield func([]Located, error) bool) {
		l := &locator{LocateOptions: o, archive: v.archive, caller: v.caller, yield: yield}
		l.tapes = v.archive.mover.Tape().Inventory(!o.Recursive)
		var asked []Query
		for q, err := range queries {
			if err != nil {
				yield(nil, err)
				return
			}
			if asked = append(asked, q); len(asked) == l.tapes.PageSize() {
				if !l.locateAll(ctx, asked) {
					return
				}
				asked = nil
			}
		}
		if len(asked) > 0 {
			l.locateAll(ctx, asked)
		}
	}
}

// A locator makes one Listing. Its methods return false when the Listing must end.
type locator struct {
	LocateOptions
	archive *Archive
	caller  *Caller
	tapes   *tape.Inventory
	yield   func([]Located, error) bool
	page    []Located // reused for each page
}

func (l *locator) fail(err error) bool {
	l.yield(nil, err)
	return false
}

// locateAll yields one page for the files in asked, and then the pages of each directory in asked.
func (l *locator) locateAll(ctx context.Context, asked []Query) bool {
	r, err := l.caller.rights()
	if err != nil {
		return l.fail(err)
	}
	// Look for jobs before reading the disk: a store that ends during the listing may add a file that is not listed.
	if err := l.reportUnfinished(r, asked); err != nil {
		return l.fail(err)
	}
	entries, err := l.statAll(ctx, r, asked)
	if err != nil {
		return l.fail(err)
	}
	var (
		files, trees []Query
		fileEntries  []disk.TreeEntry
		statErrs     []error // one for each of trees
	)
	for i, e := range entries {
		if l.Recursive && e.Err != nil { // a directory, or a path whose error locateTree will report
			trees, statErrs = append(trees, asked[i]), append(statErrs, e.Err)
		} else {
			files, fileEntries = append(files, asked[i]), append(fileEntries, e)
		}
	}
	if len(files) > 0 && !l.locateFiles(ctx, files, fileEntries) {
		return false
	}
	for i, q := range trees {
		if !l.locateTree(ctx, q, statErrs[i]) {
			return false
		}
	}
	// Listing a directory may take hours, so look for jobs that have come meanwhile.
	if err := l.reportUnfinished(r, trees); err != nil {
		return l.fail(err)
	}
	return true
}

// locateFiles yields one page, with a line for each of asked. entries is what statAll returned for asked.
func (l *locator) locateFiles(ctx context.Context, asked []Query, entries []disk.TreeEntry) bool {
	if err := l.describe(ctx, entries); err != nil {
		return l.fail(err)
	}
	for i := range l.page {
		f := &l.page[i]
		f.Asked = asked[i].Path
		if l.Strict && f.Err == nil {
			f.Unconfirmed = asked[i].compare(&entries[i])
		}
	}
	return l.yield(l.page, nil)
}

// statAll returns an entry for each of asked. An entry that is not a regular file has an Err.
func (l *locator) statAll(ctx context.Context, r rights, asked []Query) ([]disk.TreeEntry, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	return readDisk(ctx, l.archive.diskReads, func() (entries []disk.TreeEntry, _ error) {
		for _, q := range asked {
			e := l.archive.statFile(r, q.Path)
			if errors.Is(e.Err, job.ErrUnavailable) {
				return nil, e.Err
			}
			entries = append(entries, e)
		}
		return entries, nil
	})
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

// changedSinceRecord reports whether a file that has a record has another mtime than the record knows. An
// imported record has no ModTime, but its Archived is the mtime that the file had at the import.
func changedSinceRecord(info disk.Info) bool {
	recorded := info.Record.ModTime
	if recorded.IsZero() {
		recorded = info.Record.Archived
	}
	return !recorded.IsZero() && !recorded.Equal(info.ModTime)
}

// located joins what the disk and the HSM say of a file. The result points into e and onTape.
func located(e *disk.TreeEntry, onTape *tape.Copy) Located {
	if errors.Is(onTape.Err, job.ErrNotFound) {
		return notLocated(e.Path, onTape.Err)
	}
	l := Located{Incomplete: onTape.Err, MaybeOnBadVolume: onTape.MaybeOnBadVolume, Location: client.Location{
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
		l.Changed = !l.Damaged && changedSinceRecord(e.Info)
	} else if e.RecordFault != nil && !l.Damaged && l.Incomplete == nil {
		l.Incomplete = job.Errorf(job.ErrImpossible, "cannot read the record of %s: %v", e.Path, e.RecordFault)
	}
	return l
}
