package disk

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// abandoned is the age at which an empty entry is taken for a dead attempt's.
// A mistake would only fence a live one.
const abandoned = 24 * time.Hour

// An Entry is a file in the trash.
type Entry struct {
	ID       string
	Path     string
	File     string // where it lies now, which only the HSM may be told
	User     string // who removed or replaced it
	Size     int64
	Removed  time.Time
	Expires  time.Time
	Replaced bool
}

// inspect describes e and its file. An empty entry gives ENOENT.
func (d *Disk) inspect(e *entry) (Entry, unix.Stat_t, error) {
	file, removed, err := e.data()
	if err != nil {
		return Entry{}, file, err
	}
	l, err := e.label()
	if err != nil {
		if _, _, gone := e.data(); missing(gone) {
			err = gone // it was dropped while we looked
		}
		return Entry{}, file, err
	}
	// The label was written before the file came, perhaps long before, and by
	// another clock than the directory's. The later time expires nothing early.
	if l.Removed.After(removed) {
		removed = l.Removed
	}
	return Entry{
		ID: e.id(), Path: path.Join(d.root, l.Path), User: l.User, Size: file.Size,
		File:    path.Join(d.root, path.Join(bucketOf(e.name)...), e.name, dataName),
		Removed: removed, Expires: removed.Add(d.keep), Replaced: l.Successor != 0,
	}, file, nil
}

// scan calls visit with the entries of each bucket, until it returns false. One
// bad entry or bucket hides no other: the first error is kept for the end.
func (d *Disk) scan(visit func([]*entry) (more bool, err error)) error {
	trash, err := d.walk([]string{job.HiddenPrefix, trashName}, directory.enter)
	if err != nil {
		return missingOK(err)
	}
	defer trash.close()
	names, first := trash.names()
	for _, name := range names {
		if len(name) != bucketLen {
			continue
		}
		more, err := scanBucket(trash, name, visit)
		if first = cmp.Or(first, err); !more {
			break
		}
	}
	return first
}

func scanBucket(trash directory, name string, visit func([]*entry) (bool, error)) (more bool, err error) {
	bucket, err := trash.enter(name)
	if err != nil {
		return true, err
	}
	defer bucket.close()
	entries, err := entriesIn(bucket, name)
	if err != nil {
		return true, err
	}
	return visit(entries)
}

// Trash yields every entry, in no particular order. If some could not be read,
// one error follows all those that could.
func (d *Disk) Trash() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		more := true
		err := d.scan(func(entries []*entry) (_ bool, first error) {
			for _, e := range entries {
				seen, _, err := d.inspect(e)
				if err != nil {
					first = cmp.Or(first, missingOK(err))
				} else if more = yield(seen, nil); !more {
					break
				}
			}
			return more, first
		})
		if explain(&err, "list the trash of", d.root); err != nil && more {
			yield(Entry{}, err)
		}
	}
}

// Expire destroys the entries whose time has passed at now. It first gives them
// to announce, some at a time, and stops at its error. It leaves alone a file
// whose label is damaged, which is an error, and any entry of a newer format,
// which is not.
func (d *Disk) Expire(ctx context.Context, now time.Time, announce func([]Entry) error) (err error) {
	defer explain(&err, "empty the trash of", d.root)
	return d.scan(func(entries []*entry) (more bool, first error) {
		var due []*entry
		var described []Entry
		for _, e := range entries {
			if err := ctx.Err(); err != nil {
				return false, err
			}
			seen, err := d.expired(e, now)
			if seen != nil {
				due, described = append(due, e), append(described, *seen)
			} else if !errors.Is(err, errNewer) {
				first = cmp.Or(first, err)
			}
		}
		if len(due) == 0 {
			return true, first
		}
		if err := announce(described); err != nil {
			return false, err
		}
		for _, e := range due {
			err := d.hook("expire.drop")
			if err == nil {
				err = e.drop()
			}
			first = cmp.Or(first, err)
		}
		return true, first
	})
}

// expired describes e if its time has passed. It sweeps an abandoned entry away.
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
