package disk

import (
	"errors"
	"fmt"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// notePurge records durably that a part of the removal with the label l is purged from the directory dir, which
// is relative to the root. One memo serves for all that one removal took from dir within one second.
func (d *Disk) notePurge(dir string, l label) error {
	key := keyOf(dir)
	bucket, err := d.makeBucket(key)
	if err != nil {
		return err
	}
	defer bucket.close()
	part := keyOf(fmt.Sprintf("%q %t %q %d", l.User, l.Client, l.Removal, l.Removed.Unix()))
	name := memoName(purgedMemo, dir, part)
	if _, err := loadMemo(bucket, name); err == nil {
		return nil
	}
	if err := bucket.unlink(name); err != nil { // a crash may have left a damaged memo
		return err
	}
	m := memo{Format: format, Label: label{Format: format, Path: dir, User: l.User, Client: l.Client, Removal: l.Removal, Removed: l.Removed}}
	if err := bucket.save(name, 0o600, m); err != nil && !errors.Is(err, unix.EEXIST) { // EEXIST: another purge writes it
		return err
	}
	return bucket.sync()
}

// purgeNoted calls notePurge, and then destroy. A purge must work on a full disk, so there it writes the memo
// last, if there is room by then.
func (d *Disk) purgeNoted(dir string, l label, destroy func() error) error {
	noteErr := d.notePurge(dir, l)
	if noteErr != nil && !diskFull(noteErr) {
		return noteErr
	}
	if err := destroy(); err != nil || noteErr == nil {
		return err
	}
	if err := d.notePurge(dir, l); !diskFull(err) {
		return err
	}
	return nil
}

func diskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// checkNotPurged fails if one of memos says that something which u is to undelete was purged.
func (u *Undeletion) checkNotPurged(memos []memo) error {
	for _, m := range memos {
		if m.kind == purgedMemo && u.includes(m.Label) {
			return job.Errorf(job.ErrNotFound, "part of the removal cannot be undone, since it was purged from the trash (in %s, and perhaps elsewhere)",
				path.Join(u.disk.root, m.Label.Path))
		}
	}
	return nil
}

// checkNotExpired fails if the chosen removal is so old that its first files may have expired. Expiry leaves
// no memos, because those would keep the trash as large as it was.
func (u *Undeletion) checkNotExpired() error {
	began := u.chosen.From.Add(-maxPause) // an expired file may have been removed that long before the oldest one left
	if u.chosen.Removal != "" {
		began = removalStart(u.chosen.Removal)
	}
	if u.disk.Now().Before(began.Add(u.disk.keep)) {
		return nil
	}
	return job.Errorf(job.ErrNotFound, "part of the removal of %s may have expired from the trash, since the removal began at about %s",
		u.dir, began.UTC().Format(time.RFC3339))
}
