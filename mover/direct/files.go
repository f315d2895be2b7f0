package direct

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/mover/internal/cache"
	"gridms/queue/job"
)

// atPath opens the parent directories of r.Path, and calls do. Writing a new file creates missing ones.
func (s *session) atPath(r request, do func(*place, request) error) error {
	createDirs := r.Verb == verbWrite && r.From == 0
	p, err := openParents(s.options.Paths, r.Path, createDirs)
	if err != nil {
		return err
	}
	defer p.close()
	return do(p, r)
}

func (s *session) stat(r request) (found reply, _ error) {
	err := s.atPath(r, func(p *place, _ request) error {
		info, err := p.stat()
		found.attrs, found.Stamp = attrsOf(info), fmt.Sprint(info.Ino, info.Ctim.Nano())
		return err
	})
	return found, err
}

func (s *session) read(p *place, r request) error {
	f, err := p.open(unix.O_RDONLY, r.Size, "read it")
	if err != nil {
		return err
	}
	defer f.Close()
	defer dropFromCache(f, r.From, r.Size)
	return s.streams.send(r.From, r.Size, func(b *block) error {
		_, err := f.ReadAt(b.data(), b.offset)
		if errors.Is(err, io.EOF) {
			return TooShort(r.Size)
		}
		cache.DropBehind(f, b.offset, b.length)
		return classify("read it", err)
	})
}

func (s *session) write(p *place, r request) error {
	if r.From > 0 {
		f, err := p.open(unix.O_WRONLY, r.From, "write it")
		if err != nil {
			return err
		}
		return s.fill(p, f, r.From, r.Size)
	}
	fd, err := openAt(p.dir(), p.name(), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, cmp.Or(r.Mode, 0o666))
	if err != nil {
		return p.explainNameError("create it", err)
	}
	if err = s.fill(p, os.NewFile(uintptr(fd), p.path()), 0, r.Size); err != nil {
		_ = p.unlink() // best effort: the write's error is the one to report
	}
	return err
}

// fill receives the bytes [from, size) into f, and then fsyncs and closes f.
func (s *session) fill(p *place, f *os.File, from, size int64) error {
	var flusher cache.Flusher
	err := s.streams.receive(from, size, func(b *block) error {
		if _, err := f.WriteAt(b.data(), b.offset); err != nil {
			return classify("write it", err)
		}
		return classify("write it", flusher.Wrote(f, b.offset, int64(b.length)))
	})
	if err != nil {
		flusher.Wait()
		_ = f.Close()
		return err
	}
	return s.syncing(func() error {
		err := classify("fsync it", flusher.Sync(f))
		dropFromCache(f, from, size)
		if err = cmp.Or(err, classify("close it", f.Close())); err != nil || p.made == 0 {
			return err
		}
		return p.syncDirs(p.made + 1) // the new directories and their parent
	})
}

// dropFromCache evicts the bytes [from, size) of f from the page cache, if the range is large.
// A small file stays cached, since whoever asked for it is about to read it.
func dropFromCache(f *os.File, from, size int64) {
	if size-from >= cache.Lag {
		from -= from % cache.Window // round down: the kernel does not evict part of a large page
		cache.Drop(f, from, size+cache.Window-from)
	}
}

func chmod(p *place, r request) error {
	f, err := p.open(unix.O_RDONLY, 0, "open it")
	if err != nil {
		return err
	}
	defer f.Close()
	return classify("change its mode", f.Chmod(r.Mode.Perm()))
}

func (s *session) setAttrs(p *place, r request) error {
	f, err := p.open(unix.O_RDONLY, 0, "open it")
	if err != nil {
		return err
	}
	defer f.Close()
	if err := setModTime(p.dir(), p.name(), r); err != nil {
		return err
	}
	if err := f.Chmod(r.Mode.Perm()); err != nil {
		return classify("change its mode", err)
	}
	return s.syncing(func() error { return classify("fsync it", f.Sync()) })
}

// setModTime gives name, in the open directory dir, the mtime in r.
func setModTime(dir int, name string, r request) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: r.ModTime, Nsec: int64(r.Nanos)}}
	return classify("change its mtime", etc.RetryEINTR(func() error { return unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW) }))
}

func (s *session) rename(from, to string, replace bool) error {
	source, err := openParents(s.options.Paths, from, false)
	if err == nil {
		defer source.close()
		_, err = source.stat()
	}
	if err != nil {
		return fmt.Errorf("renaming %s: %w", from, err)
	}
	target, err := openParents(s.options.Paths, to, false)
	if errors.Is(err, job.ErrNotFound) {
		return fmt.Errorf("cannot rename %s to it: its directory is not there", from)
	} else if err != nil {
		return err
	}
	defer target.close()
	if _, err := target.stat(); err != nil && !errors.Is(err, job.ErrNotFound) {
		return err
	}
	if err := move(source, target, replace); err != nil {
		return target.explainNameError("rename "+from+" to it", err)
	}
	// Sync every level: an earlier attempt may have made one and died before syncing it.
	return s.syncing(func() error { return target.syncDirs(len(target.dirs)) })
}

func move(from, to *place, replace bool) error {
	if replace {
		return etc.RetryEINTR(func() error { return unix.Renameat(from.dir(), from.name(), to.dir(), to.name()) })
	}
	err := etc.RetryEINTR(func() error {
		return unix.Renameat2(from.dir(), from.name(), to.dir(), to.name(), unix.RENAME_NOREPLACE)
	})
	if !etc.Unsupported(err) {
		return err
	}
	// NFS lacks RENAME_NOREPLACE. Use link and unlink, since a link never replaces a file.
	if err := etc.RetryEINTR(func() error { return unix.Linkat(from.dir(), from.name(), to.dir(), to.name(), 0) }); err != nil {
		return err
	}
	if err := from.unlink(); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func (s *session) sync(p *place, _ request) error {
	f, err := p.open(unix.O_RDONLY, 0, "open it")
	if err != nil {
		return err
	}
	defer f.Close()
	return s.syncing(func() error { return cmp.Or(classify("fsync it", f.Sync()), p.syncDirs(len(p.dirs))) })
}

func (s *session) remove(r request) error {
	err := s.atPath(r, func(p *place, _ request) error {
		if _, err := p.stat(); err != nil {
			return err
		}
		return classify("remove it", p.unlink())
	})
	if errors.Is(err, job.ErrNotFound) {
		return nil
	}
	return err
}
