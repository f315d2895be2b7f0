package dmsim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gridms/dmf/hsm"
)

const (
	// shift bounds the time that one command spends on the drives' pending work, so that a huge
	// file or a long queue does not make dmattr hang. The next command continues the work.
	shift = 500 * time.Millisecond
	round = 128     // files between two commits
	slice = 8 << 20 // bytes between two readings of the clock
)

// settle does the work that is due, and reports whether there was any.
func (l *library) settle() (worked bool) {
	for stop := time.Now().Add(shift); time.Now().Before(stop); worked = true {
		l.runDrives()
		due := l.agenda(l.now(), round)
		if len(due) == 0 {
			break
		}
		// Mark the records Busy and commit that before touching the files. If this process is
		// killed, the next command then knows that we changed the mtime, and repeats the work.
		for _, r := range due {
			intent := *r
			intent.Busy = r.State != hsm.Migrating
			l.save(&intent)
		}
		if !l.commit() {
			break
		}
		for i, r := range due {
			// Always work on one file. On a busy machine, the commit alone can use up the shift.
			if i > 0 && time.Now().After(stop) || l.work(r, stop) {
				l.save(r)
			} else {
				l.forget(r)
			}
		}
		l.commit()
	}
	return worked
}

// work advances the migration, release or recall of r until the time stop. It returns false if
// the file's contents have changed, so that r must be dropped.
func (l *library) work(r *record, stop time.Time) (keep bool) {
	f, err := openForWork(r.Path, r.State != hsm.Migrating)
	var seen file
	if err == nil {
		defer f.Close()
		seen, err = identify(int(f.Fd()), "")
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || err == nil && seen.Inode != r.Inode {
		r.Due = never // until it is seen under its new name
		return true
	}
	if err == nil {
		if seen.Path = r.Path; !r.describes(seen.record) {
			return false
		}
		r.follow(seen.record)
		switch r.State {
		case hsm.Migrating:
			err = l.migrate(r, f, stop)
		case hsm.Recalling:
			err = errors.Join(l.recall(r, f, stop), restoreMtime(r, f))
		default:
			err = errors.Join(l.release(r, f), restoreMtime(r, f))
		}
	}
	if err != nil {
		l.note(Event{Kind: Failed, Path: r.Path, Tape: r.Tape, Error: err.Error()})
		switch r.State {
		case hsm.Migrating:
			r.State = hsm.DiskOnly
		case hsm.Recalling:
			r.abandonRecall()
		}
		r.Due, r.Copied, r.Free, r.Failure = 0, 0, false, err.Error()
		r.Silent = errors.Is(err, errNoCause)
	}
	return true
}

func (l *library) migrate(r *record, f *os.File, stop time.Time) error {
	flags := os.O_WRONLY | os.O_CREATE
	if r.Copied == 0 {
		flags |= os.O_TRUNC
	}
	tape, err := os.OpenFile(l.tapePath(r), flags, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(tape.Truncate(r.Size), copyData(tape, f, r, stop), tape.Close()); err != nil || r.Copied < r.Size {
		return err
	}
	r.State, r.Copied = hsm.DiskAndTape, 0
	if !r.Free {
		r.Due = 0
	}
	l.note(Event{Kind: Migrated, Path: r.Path, Tape: r.Tape})
	return nil
}

func (l *library) release(r *record, f *os.File) error {
	// Reach past the end, or the last block would only be zeroed.
	const largestBlock = 2 << 20
	if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, r.Size+largestBlock); err != nil {
		return fmt.Errorf("punching out the blocks: %w", err)
	}
	r.State, r.Due, r.Free = hsm.TapeOnly, 0, false
	r.Hollow, _ = isHollow(r.Path)
	l.note(Event{Kind: Released, Path: r.Path})
	return nil
}

// errNoCause fails the recalls from a tape that was broken without a cause.
var errNoCause = errors.New("the file did not come back from tape")

func (l *library) recall(r *record, f *os.File, stop time.Time) error {
	if cause, broken := l.Broken[r.Tape]; broken && cause == "" {
		return errNoCause
	} else if broken {
		return errors.New(cause)
	}
	tape, err := os.Open(l.tapePath(r))
	if err != nil {
		return fmt.Errorf("reading the tape: %w", err)
	}
	defer tape.Close()
	r.Hollow = false
	if err := copyData(f, tape, r, stop); err != nil || r.Copied < r.Size {
		return err
	}
	r.State, r.Due, r.Copied = hsm.DiskAndTape, 0, 0
	l.Counts.FilesRecalled++
	l.note(Event{Kind: Recalled, Path: r.Path, Tape: r.Tape})
	return nil
}

// copyData copies from r.Copied on, until the end or until stop. It skips
// holes, so a sparse file of any size is cheap.
func copyData(dst, src *os.File, r *record, stop time.Time) error {
	for r.Copied < r.Size {
		from, err := src.Seek(r.Copied, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			r.Copied = r.Size
			break
		} else if err != nil {
			return err
		}
		to, err := src.Seek(from, unix.SEEK_HOLE)
		if err != nil {
			return err
		}
		to = min(to, from+slice, r.Size)
		if _, err := io.Copy(io.NewOffsetWriter(dst, from), io.NewSectionReader(src, from, max(to-from, 0))); err != nil {
			return err
		}
		if r.Copied = to; time.Now().After(stop) {
			break
		}
	}
	return nil
}

// restoreMtime resets the mtime that our writes changed. It uses the descriptor, as the file
// may have been renamed meanwhile.
func restoreMtime(r *record, f *os.File) error {
	err := setTimes(fmt.Sprintf("/proc/self/fd/%d", f.Fd()), unix.Timespec{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(r.Mtime))
	if err != nil {
		return fmt.Errorf("putting the mtime back: %w", err)
	}
	r.Busy = false
	return nil
}
