package disk

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/queue/job"
)

// An Undeletion undoes the newest removal of a directory. The caller calls MakeDirectories, undeletes each entry
// that Files yields, and then calls FinishDirectory for each directory, deepest first. After any interruption, a new
// Undeletion for the same job does what is missing. Its memory grows with the number of directories, but not of files.
type Undeletion struct {
	disk   *Disk
	dir    string
	chosen choice

	// If since is not zero, whatever was removed from since to until, both included, is undeleted too.
	since, until time.Time

	unfinished map[string]*formerDir // what FinishDirectory has read, or nil
	left       int
}

// Left returns how many files below the directory stay in the trash because they belong to other removals.
// It is known after MakeDirectories or FinishDirectory.
func (u *Undeletion) Left() int { return u.left }

// An Undeleter is the job for which PlanUndelete chooses a removal.
type Undeleter struct {
	Job   string    // tells the job from every other, also from those of a rebuilt cluster
	Since time.Time // if not zero, whatever was removed from then on is undeleted too

	// HasChosen says that an earlier PlanUndelete for Job has succeeded.
	HasChosen bool
}

// PlanUndelete chooses the newest removal of dir, and notes the choice in the trash. docs/trash.md gives the rules.
// Each later call for the same job makes the same choice, whatever has been removed since. If nothing was removed
// at or below dir, or if the job's choice has left the trash, PlanUndelete gives job.ErrNotFound.
func (d *Disk) PlanUndelete(ctx context.Context, dir string, by Undeleter) (_ *Undeletion, err error) {
	defer explain(&err, "undelete", dir)
	dir, relative, err := d.confine(dir)
	if err != nil {
		return nil, err
	}
	u, c := &Undeletion{disk: d, dir: dir, since: by.Since}, chooser{dir: relative}
	var own *memo
	unreadable, err := u.scan(ctx, func(files []Entry, memos []memo) error {
		for _, e := range files {
			c.addFile(e.label)
		}
		for _, m := range memos {
			c.addMemo(m)
			if m.Choice != nil && m.Job == by.Job && (own == nil || m.Until.Before(own.Until)) {
				own = &m
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case own != nil:
		u.chosen, u.until = *own.Choice, own.Until
		return u, nil
	case by.HasChosen:
		return nil, cmp.Or[error](unreadable, job.Errorf(job.ErrNotFound, "the removal of %s that this job was undoing has expired or was purged", dir))
	}
	var found bool
	if u.chosen, found = c.choose(); !found {
		return nil, cmp.Or[error](unreadable, job.Errorf(job.ErrNotFound, "the trash holds nothing that was removed from the directory %s", dir))
	}
	if !c.earlier {
		if err := d.EndRemoval(dir); err != nil {
			return nil, err
		}
	}
	u.until = c.last
	_, err = d.saveMemo(choiceMemo, memo{
		Label: label{Path: relative, Removed: u.chosen.To.Add(-clockSkew)}, Choice: &u.chosen, Job: by.Job, Until: u.until,
	})
	return u, err
}

// scan calls visit for each bucket, with the files that were removed below u.dir and the memos for u.dir and below.
// All the versions of one path are in one bucket. An entry or memo that is damaged or in a newer format does not
// stop the scan, and the first such error is returned as unreadable.
func (u *Undeletion) scan(ctx context.Context, visit func([]Entry, []memo) error) (unreadable, _ error) {
	for c, err := range u.disk.buckets {
		files, filesErr := u.disk.entriesBelow(c, []string{u.dir})
		memos, memosErr := u.disk.memosBelow(c, u.dir)
		for _, err := range []error{ctx.Err(), err, filesErr, memosErr} {
			if err != nil && !errors.Is(err, errDamaged) && !errors.Is(err, errNewer) {
				return nil, err
			}
			unreadable = cmp.Or(unreadable, err)
		}
		if err := visit(slices.DeleteFunc(files, func(e Entry) bool { return e.Replaced || e.Path == u.dir }), memos); err != nil {
			return nil, err
		}
	}
	return unreadable, nil
}

func (u *Undeletion) includes(l label) bool {
	return u.chosen.includes(l) || !u.since.IsZero() && !l.Removed.Before(u.since) && !l.Removed.After(u.until)
}

// wanted returns the entries to undelete among files: for each path, the newest one of the chosen removal. For a
// path that has none, it is the newest entry that u.since includes, unless the path is in use.
func (u *Undeletion) wanted(files []Entry) []Entry {
	best := map[string]Entry{}
	for _, e := range files {
		other, seen := best[e.Path]
		chosen, otherChosen := u.chosen.includes(e.label), seen && u.chosen.includes(other.label)
		if u.includes(e.label) && (chosen && !otherChosen || chosen == otherChosen && e.Removed.After(other.Removed)) {
			best[e.Path] = e
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(best)), func(e Entry) bool {
		if u.chosen.includes(e.label) {
			return false
		}
		_, err := u.disk.Stat(e.Path)
		return err == nil
	})
}

// Files calls each for every entry to undelete, and stops at each's first error. incomplete, unless nil, says why
// those entries may not be the whole removal: a part was purged or may have expired, or a label cannot be read.
func (u *Undeletion) Files(ctx context.Context, each func(Entry) error) (incomplete, err error) {
	defer explain(&incomplete, "undelete all of", u.dir)
	var purged error
	unreadable, err := u.scan(ctx, func(files []Entry, memos []memo) error {
		purged = cmp.Or(purged, u.checkNotPurged(memos))
		for _, e := range u.wanted(files) {
			if err := each(e); err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(unreadable, purged, u.checkNotExpired()), err
}

// A formerDir is what the trash knows of a directory from before the removal.
type formerDir struct {
	state    dirState
	source   label // the label that state was noted with
	fromMemo bool  // source is a memo's label, which outlives the undelete, and not a file's
	gone     bool  // the directory itself was removed
	due      bool  // the directory is yet to be restored
	memos    []memo
}

// directories returns the directories that the removal changed, by their paths relative to the root. It also sets u.left.
//
// Each removal of a name changes the mtime of the directory that held the name, and notes the state that the
// directory had just before. So the earliest of those states is the one to restore.
func (u *Undeletion) directories(ctx context.Context) (map[string]*formerDir, error) {
	dirs, left := map[string]*formerDir{}, 0
	note := func(relative string, state dirState, source label, fromMemo, due bool) *formerDir {
		if state == (dirState{}) || !job.Within(path.Join(u.disk.root, relative), u.dir) {
			return new(formerDir)
		}
		f := dirs[relative]
		if f == nil {
			f = &formerDir{state: state, source: source, fromMemo: fromMemo}
			dirs[relative] = f
		}
		chosen, otherChosen := u.chosen.includes(source), u.chosen.includes(f.source)
		if chosen && !otherChosen || chosen == otherChosen && (state.before(f.state) || state == f.state && fromMemo) {
			f.state, f.source, f.fromMemo = state, source, fromMemo
		}
		f.due = f.due || due
		return f
	}
	_, err := u.scan(ctx, func(files []Entry, memos []memo) error {
		wanted := u.wanted(files)
		left += len(files) - len(wanted)
		for _, e := range wanted {
			note(path.Dir(e.label.Path), e.label.Parent, e.label, false, true)
		}
		for _, m := range memos {
			if m.Choice != nil || !u.includes(m.Label) {
				continue
			}
			due := m.kind == removedMemo
			note(path.Dir(m.Label.Path), m.Label.Parent, m.Label, true, due)
			f := note(m.Label.Path, m.State, m.Label, true, due)
			f.gone = f.gone || m.Gone
			if due {
				f.memos = append(f.memos, m)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(dirs, func(_ string, f *formerDir) bool { return !f.due })
	u.left = left
	return dirs, nil
}

// MakeDirectories creates the removed directories, each no more open to other accounts than it was. It calls each
// for every directory that the removal changed, with the error if it could not create that one.
func (u *Undeletion) MakeDirectories(ctx context.Context, each func(dir string, err error) error) (err error) {
	defer explain(&err, "undelete", u.dir)
	dirs, err := u.directories(ctx)
	if err != nil {
		return err
	}
	for _, relative := range slices.Sorted(maps.Keys(dirs)) { // a directory before its contents
		if err := ctx.Err(); err != nil {
			return err
		}
		f := dirs[relative]
		// A file's label goes when the file is undeleted, so FinishDirectory needs a memo in its place.
		if !f.fromMemo || len(f.memos) == 0 {
			m := memo{Label: f.source, State: f.state}
			m.Label.Path, m.Label.Parent = relative, dirState{}
			if _, err := u.disk.saveMemo(removedMemo, m); err != nil {
				return err
			}
		}
		dir := path.Join(u.disk.root, relative)
		err := u.makeDirectory(dir, f)
		if !errors.Is(err, job.ErrUnavailable) {
			err = each(dir, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeDirectory makes sure that dir exists, and that the daemon's account can put files into it.
func (u *Undeletion) makeDirectory(dir string, f *formerDir) error {
	err := u.disk.withPinned("undelete", dir, func(name string, st unix.Stat_t) error {
		if !isDir(st) {
			return notDir(dir)
		} else if mode := st.Mode & 0o7777; mode == f.state.Mode && mode&ownerAll != ownerAll {
			return unix.Chmod(name, mode|ownerAll)
		}
		return nil
	})
	if errors.Is(err, job.ErrNotFound) {
		mode := etc.Permissions(f.state.Mode | ownerAll)
		err = u.disk.Mkdir(dir, &mode, true)
	}
	return err
}

// FinishDirectory gives dir its former mode and mtime, unless an earlier undelete of the same removal has.
func (u *Undeletion) FinishDirectory(ctx context.Context, dir string) (err error) {
	defer explain(&err, "undelete", dir)
	if u.unfinished == nil {
		if u.unfinished, err = u.directories(ctx); err != nil {
			return err
		}
	}
	_, relative, err := u.disk.confine(dir)
	f := u.unfinished[relative]
	if f == nil {
		return err
	}
	return u.disk.withPlace("undelete", dir, func(at *place) error {
		st, err := at.stat()
		if err != nil || !isDir(st) {
			return cmp.Or(err, notDir(at.path))
		}
		dir, err := at.dir.enter(at.name)
		if err != nil {
			return err
		}
		defer dir.close()
		// A directory in another account's name keeps its mode and mtime, which only that account may set.
		if euid := unix.Geteuid(); euid == 0 || int(st.Uid) == euid {
			if err := f.restore(dir, st, uint32(u.disk.umask.allowed(at.dir))); err != nil {
				return err
			}
		}
		return u.disk.inBucket(relative, func(bucket directory) error {
			for _, m := range f.memos {
				if err := missingOK(bucket.rename(m.name, bucket, undoneMemo+strings.TrimPrefix(m.name, removedMemo))); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// restore gives dir, whose stat is st, its former mtime and mode. If somebody has chosen another mode since the
// removal, that mode stays. Nobody chose usual, the permissions that a new directory gets.
func (f *formerDir) restore(dir directory, st unix.Stat_t, usual uint32) error {
	if err := os.Chtimes(procName(dir.file), time.Time{}, f.state.modTime()); err != nil {
		return err
	}
	if perm := st.Mode & 0o777; perm == f.state.Mode&0o777|ownerAll || f.gone && perm == usual {
		if err := unix.Fchmod(dir.fd(), f.state.Mode); err != nil {
			return err
		}
	}
	return dir.sync()
}
