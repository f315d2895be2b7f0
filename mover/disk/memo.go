package disk

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// A memo is a small file in the trash that says what a directory was like before a removal. It holds no user's
// data. Its name is KIND-KEY-RANDOM-TAGS.json, which older versions of GridMS do not take for a trash entry.
type memo struct {
	Label label    `json:"label"`
	State dirState `json:"state,omitzero"`

	// Gone says that the directory itself was removed, and not only something in it.
	Gone bool `json:"gone,omitempty"`

	// These are set in a memo of the kind choiceMemo. Job is as in Undeleter. Until is the time of the newest
	// removal below the directory when the choice was made.
	Choice *choice   `json:"choice,omitempty"`
	Job    string    `json:"job,omitempty"`
	Until  time.Time `json:"until,omitzero"`

	Format int `json:"format"`

	kind, name string // from the file's name
}

// The kinds of memo.
const (
	removedMemo = "removed" // the directory is yet to be restored
	undoneMemo  = "undone"  // a removedMemo, renamed once the directory has been restored
	choiceMemo  = "choice"  // which removal an undelete of the directory has chosen
	purgedMemo  = "purged"  // a part of a removal was purged from the directory
)

// A dirState is the mode and mtime of a directory at one moment. Its times are numbers, since JSON has no
// form for a time after the year 9999.
type dirState struct {
	Mode    uint32 `json:"mode"`
	Seconds int64  `json:"mtime"`
	Nanos   int64  `json:"mtime_ns"`
	Changed int64  `json:"ctime_ns"` // since 1970
}

func stateOf(dir unix.Stat_t) dirState {
	return dirState{dir.Mode & 0o7777, dir.Mtim.Sec, dir.Mtim.Nsec, dir.Ctim.Nano()}
}

func (s dirState) modTime() time.Time { return time.Unix(s.Seconds, s.Nanos) }

// before reports whether the directory had the state s earlier than the state other.
func (s dirState) before(other dirState) bool {
	return cmp.Or(cmp.Compare(s.Changed, other.Changed), s.modTime().Compare(other.modTime()), cmp.Compare(s.Mode, other.Mode)) < 0
}

// saveMemo writes m durably as a new memo of the given kind, and returns the memo's name.
func (d *Disk) saveMemo(kind string, m memo) (name string, _ error) {
	key := keyOf(m.Label.Path)
	bucket, err := d.makeBucket(key)
	if err != nil {
		return "", err
	}
	defer bucket.close()
	m.Format, m.Label.Format = format, format
	name = memoName(kind, m.Label.Path, randomText())
	if err := bucket.save(name, 0o600, m); err != nil {
		_ = bucket.unlink(name) // Expire removes what stays
		return "", err
	}
	return name, bucket.sync()
}

// inBucket calls do with the bucket of the path relative. It does nothing if that bucket is missing.
func (d *Disk) inBucket(relative string, do func(bucket directory) error) error {
	bucket, err := d.walk(bucketOf(keyOf(relative)), directory.enter)
	if err != nil {
		return missingOK(err)
	}
	defer bucket.close()
	return do(bucket)
}

// memoName returns the name of a memo for the path relative. unique tells the path's memos of one kind apart.
func memoName(kind, relative, unique string) string {
	return kind + "-" + keyOf(relative) + "-" + unique + "-" + tagsOf(relative) + labelSuffix
}

// parseMemoName returns the kind and the tags in a memo's name. ok is false for any other name.
func parseMemoName(name string) (kind, tags string, ok bool) {
	parts := strings.Split(strings.TrimSuffix(name, labelSuffix), "-")
	if len(parts) != 4 {
		return "", "", false
	}
	return parts[0], parts[3], slices.Contains([]string{removedMemo, undoneMemo, choiceMemo, purgedMemo}, parts[0])
}

func loadMemo(bucket directory, name string) (m memo, err error) {
	if err := bucket.load(name, &m); err != nil {
		return m, err
	}
	m.name = name
	m.kind, _, _ = parseMemoName(name)
	if !filepath.IsLocal(m.Label.Path) || m.Label.Removed.IsZero() || (m.kind == choiceMemo) != (m.Choice != nil) {
		return m, errDamaged
	}
	return m, nil
}

// memosBelow returns those of c's memos that are for the directory dir or one below it. It skips a damaged memo:
// that is what a crash in saveMemo leaves, and then the change that the memo describes was never made.
func (d *Disk) memosBelow(c contents, dir string) (found []memo, first error) {
	_, relative, err := d.confine(dir)
	if err != nil {
		return nil, err
	}
	wanted := tagsOf(relative)
	for _, name := range c.others {
		if _, tags, ok := parseMemoName(name); !ok || !strings.HasPrefix(tags, wanted) {
			continue
		}
		switch m, err := loadMemo(c.bucket, name); {
		case missing(err), errors.Is(err, errDamaged):
		case err != nil:
			first = cmp.Or(first, err)
		case job.Within(path.Join(d.root, m.Label.Path), dir):
			found = append(found, m)
		}
	}
	return found, first
}

// expireMemos deletes those of c's memos, and of its links for unfinished removals, that have expired by now.
func (d *Disk) expireMemos(c contents, now time.Time) (first error) {
	for _, name := range c.others {
		var m memo
		err := errDamaged // a link has no label, so it expires by its mtime, as a damaged memo does
		if _, _, isMemo := parseMemoName(name); isMemo {
			m, err = loadMemo(c.bucket, name)
		} else if !strings.HasPrefix(name, unfinishedPrefix) {
			continue
		}
		since := m.Label.Removed
		if errors.Is(err, errDamaged) {
			var st unix.Stat_t
			st, err = c.bucket.lstat(name)
			since = modTime(st)
		}
		if err == nil && !now.Before(since.Add(d.keep)) {
			err = c.bucket.unlink(name)
		}
		if !errors.Is(err, errNewer) {
			first = cmp.Or(first, missingOK(err))
		}
	}
	return first
}

// PurgeDirectories makes the trash forget the directories at or below dir that were removed up to the time until.
// Otherwise, after their files were purged, an undelete of dir would bring back empty directories.
func (d *Disk) PurgeDirectories(ctx context.Context, dir string, until time.Time) (err error) {
	defer explain(&err, "purge", dir)
	for c, err := range d.buckets {
		memos, readErr := d.memosBelow(c, dir)
		if err := cmp.Or(ctx.Err(), err, readErr); err != nil {
			return err
		}
		for _, m := range memos {
			forget := func() error { return cmp.Or(c.bucket.unlink(m.name), c.bucket.sync()) }
			switch {
			case m.kind == purgedMemo, m.Label.Removed.After(until):
			case m.kind == removedMemo:
				err = d.purgeNoted(m.Label.Path, m.Label, forget)
			default:
				err = forget()
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
