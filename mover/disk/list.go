package disk

import (
	"errors"
	"io"
	"iter"
	"strings"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// listBatch is how many names are read from a directory at once.
const listBatch = 1024

// An Item is a name in a directory. Its Info has no Record, and may be a link's.
type Item struct {
	Name string
	Info
}

// List yields what a directory holds, but for our own names and those of NFS, in the
// order of the file system. An error comes last.
func (d *Disk) List(path string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if err := d.list(path, func(it Item) bool { return yield(it, nil) }); err != nil {
			yield(Item{}, err)
		}
	}
}

func (d *Disk) list(path string, visit func(Item) bool) (err error) {
	defer explain(&err, "list", path)
	at, err := d.find(path)
	if err != nil {
		return err
	}
	defer at.close()
	dir, err := at.enter()
	if err != nil {
		return err
	}
	defer dir.close()
	if err := dir.rewind(); err != nil {
		return err
	}
	for {
		names, err := dir.nextNames()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if strings.HasPrefix(name, job.HiddenPrefix) || nfsLeftover(name) {
				continue
			}
			st, err := dir.lstat(name)
			if missing(err) {
				continue
			} else if err != nil || !visit(Item{name, describe(st)}) {
				return err
			}
		}
	}
}

// enter opens the directory that bears the name.
func (p *place) enter() (directory, error) {
	st, err := p.stat()
	if err != nil {
		return directory{}, err
	}
	if !isDir(st) {
		return directory{}, notDir(p.path)
	}
	return p.dir.enter(p.name)
}

func notDir(path string) error {
	return refusal(job.ErrConflict, unix.ENOTDIR, "%s is a file, where a directory is needed", path)
}
