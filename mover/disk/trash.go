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
	// another clock than the folder's. The later time expires nothing early.
	if l.Removed.After(removed) {
		removed = l.Removed
	}
	return Entry{
		ID: e.id(), Path: path.Join(d.root, l.Path), User: l.User, Size: file.Size,
		Removed: removed, Expires: removed.Add(d.keep), Replaced: l.Successor != 0,
	}, file, nil
}

// scan calls visit for every entry, a bucket at a time, until it returns false.
// One bad entry or bucket hides no other: the first error is kept for the end.
func (d *Disk) scan(visit func(*entry) (more bool, err error)) error {
	trash, err := d.walk([]string{job.HiddenPrefix, trashName}, folder.enter)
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

func scanBucket(trash folder, name string, visit func(*entry) (bool, error)) (more bool, first error) {
	bucket, err := trash.enter(name)
	if err != nil {
		return true, err
	}
	defer bucket.close()
	entries, first := entriesIn(bucket, name)
	for _, e := range entries {
		more, err := visit(e)
		if first = cmp.Or(first, err); !more {
			return false, first
		}
	}
	return true, first
}

// Trash yields every entry, in no particular order. If some could not be read,
// one error follows all those that could.
func (d *Disk) Trash() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		more := true
		err := d.scan(func(e *entry) (bool, error) {
			seen, _, err := d.inspect(e)
			if err == nil {
				more = yield(seen, nil)
			}
			return more, missingOK(err)
		})
		if explain(&err, "list the trash of", d.root); err != nil && more {
			yield(Entry{}, err)
		}
	}
}

// Expire destroys the entries whose time has passed at now, and returns them,
// even with an error. It leaves alone a file whose label is damaged, which is
// an error, and any entry of a newer format, which is not.
func (d *Disk) Expire(ctx context.Context, now time.Time) (expired []Entry, err error) {
	defer explain(&err, "empty the trash of", d.root)
	err = d.scan(func(e *entry) (bool, error) {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		gone, err := d.expire(e, now)
		if gone != nil {
			expired = append(expired, *gone)
		}
		if errors.Is(err, errNewer) {
			err = nil
		}
		return true, err
	})
	return expired, err
}

// expire returns the entry if it has destroyed its file.
func (d *Disk) expire(e *entry, now time.Time) (*Entry, error) {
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
	if err := d.hook("expire.drop"); err != nil {
		return nil, err
	}
	if err := e.drop(); err != nil {
		return nil, err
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
