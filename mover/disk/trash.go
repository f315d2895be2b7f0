package disk

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// An empty trash entry older than abandoned is assumed to be a dead attempt's, and is deleted.
// If the attempt is alive after all, that only fences it.
const abandoned = 24 * time.Hour

// An Entry is a file in the trash.
type Entry struct {
	ID       string
	Path     string
	File     string // its path in the trash: for the HSM, and never shown to users
	User     string // who removed or replaced it
	Size     int64
	Removed  time.Time
	Expires  time.Time
	Replaced bool

	label label
}

// inspect describes e and its file. An empty entry gives ENOENT.
func (d *Disk) inspect(e *entry) (Entry, unix.Stat_t, error) {
	d.inspected.Add(1)
	file, removed, err := e.data()
	if err != nil {
		return Entry{}, file, err
	}
	l, err := e.label()
	if err != nil {
		if _, _, gone := e.data(); missing(gone) {
			err = gone // the entry was deleted meanwhile
		}
		return Entry{}, file, err
	}
	// Take the later of the label's time and the directory's mtime, so that nothing expires early.
	// The label was written before the file arrived, perhaps long before, and by another clock.
	if l.Removed.After(removed) {
		removed = l.Removed
	}
	return Entry{
		ID: e.id(), Path: path.Join(d.root, l.Path), User: l.User, Size: file.Size,
		File:    path.Join(d.root, path.Join(bucketOf(e.name)...), e.name, dataName),
		Removed: removed, Expires: removed.Add(d.keep), Replaced: l.Successor != 0, label: l,
	}, file, nil
}

// buckets yields the contents of the trash, one bucket at a time. They are valid only during
// that yield. For an unreadable bucket it yields an error, and continues.
func (d *Disk) buckets(yield func(contents, error) bool) {
	trash, err := d.walk([]string{job.HiddenPrefix, trashName}, directory.enter)
	if err != nil {
		yield(contents{}, missingOK(err)) // a missing trash counts as one empty bucket
		return
	}
	defer trash.close()
	yieldBucket := func(name string) bool {
		bucket, err := trash.enter(name)
		if err != nil {
			return yield(contents{}, err)
		}
		defer bucket.close()
		return yield(readBucket(bucket, ""))
	}
	for name, err := range trash.names() {
		if err != nil {
			yield(contents{}, err)
		} else if len(name) == bucketLen && !yieldBucket(name) {
			return
		}
	}
}

// Trash yields the entries for the paths in dirs and below them, in no particular order. It reads the names of all
// entries, but opens only those that may match: see tagsOf. If some could not be read, one error follows all
// those that could.
func (d *Disk) Trash(ctx context.Context, dirs ...string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var first error
		for c, err := range d.buckets {
			if first = cmp.Or(ctx.Err(), first, err); ctx.Err() != nil {
				break
			}
			entries, err := d.entriesBelow(c, dirs)
			first = cmp.Or(first, err)
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
		}
		if first != nil {
			explain(&first, "list the trash of", d.root)
			yield(Entry{}, first)
		}
	}
}

// entriesBelow describes those of c's entries that are for the paths in dirs or below them. If it cannot read an
// entry, it returns the others and an error.
func (d *Disk) entriesBelow(c contents, dirs []string) (found []Entry, first error) {
	var tags []string
	for _, dir := range dirs {
		if job.Within(d.root, dir) {
			tags = append(tags, "")
		} else if _, relative, err := d.confine(dir); err == nil { // a path outside the archive has no entries
			tags = append(tags, tagsOf(relative))
		}
	}
	for _, e := range c.entries {
		if !slices.ContainsFunc(tags, e.mayBeBelow) {
			continue
		}
		seen, _, err := d.inspect(e)
		if err != nil {
			first = cmp.Or(first, missingOK(err))
		} else if slices.ContainsFunc(dirs, func(dir string) bool { return job.Within(seen.Path, dir) }) {
			found = append(found, seen)
		}
	}
	return found, first
}

// Purge destroys the file of an entry that Trash has listed. It reports false if the entry has gone meanwhile.
//
// Purge only ever unlinks the name in the trash. An Undelete that has already linked the file to its temporary name
// still succeeds, and one that has not fails.
func (d *Disk) Purge(listed Entry) (purged bool, err error) {
	defer explain(&err, "purge", listed.Path)
	err = d.withEntries(listed.Path, listed.ID, func(entries []*entry) error {
		for _, e := range entries {
			if _, _, err := e.data(); e.id() != listed.ID || missing(err) {
				continue
			}
			purged = true
			if listed.Replaced { // a recursive undelete never brings back a replaced file
				return e.drop()
			}
			return d.purgeNoted(path.Dir(listed.label.Path), listed.label, e.drop)
		}
		return nil
	})
	return purged && err == nil, err
}

// Expire deletes the trash entries that have expired by now. It passes each batch to announce
// before deleting it, and stops if announce fails. It keeps an entry whose label is damaged,
// and returns an error for it. It silently keeps an entry in a newer format.
func (d *Disk) Expire(ctx context.Context, now time.Time, announce func([]Entry) error) (first error) {
	defer explain(&first, "empty the trash of", d.root)
	for c, err := range d.buckets {
		first = cmp.Or(first, err, d.expireMemos(c, now))
		var due []*entry
		var described []Entry
		for _, e := range c.entries {
			if err := ctx.Err(); err != nil {
				return cmp.Or(first, err)
			}
			seen, err := d.expired(e, now)
			if seen != nil {
				due, described = append(due, e), append(described, *seen)
			} else if !errors.Is(err, errNewer) {
				first = cmp.Or(first, err)
			}
		}
		if len(due) == 0 {
			continue
		}
		if err := announce(described); err != nil {
			return err
		}
		for _, e := range due {
			err := d.hook("expire.drop")
			if err == nil {
				err = e.drop()
			}
			first = cmp.Or(first, err)
		}
	}
	return first
}

// expired describes e if it has expired, and otherwise returns nil. It deletes e if that is abandoned.
func (d *Disk) expired(e *entry, now time.Time) (*Entry, error) {
	// Most entries are young, and their labels need not be read.
	_, arrived, err := e.data()
	if missing(err) {
		return nil, e.sweep(now)
	} else if err != nil || now.Before(arrived.Add(d.keep)) {
		return nil, err
	}
	seen, _, err := d.inspect(e)
	if err != nil || now.Before(seen.Expires) {
		return nil, missingOK(err)
	}
	return &seen, nil
}

// sweep removes an empty entry that was abandoned.
func (e *entry) sweep(now time.Time) error {
	st, err := e.bucket.lstat(e.name)
	if missing(err) {
		st, err = e.bucket.lstat(e.name + labelSuffix)
	}
	if err != nil || now.Sub(modTime(st)) < abandoned {
		return missingOK(err)
	}
	if _, err := e.label(); err != nil && !errors.Is(err, errDamaged) {
		return err
	}
	_, err = e.removeIfEmpty()
	return err
}
