package disk

import (
	"cmp"
	"iter"
	"strings"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// listBatch is how many names are read from a directory at once.
const listBatch = 1024

// An Item is a directory entry. Its Info has no Record, and may describe a symbolic link.
type Item struct {
	Name string
	Info
}

// List yields the entries of a directory, unsorted. It skips GridMS's hidden files and NFS's
// .nfsXXXX files. An error ends the sequence.
func (d *Disk) List(path string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if err := d.list(path, func(it Item) bool { return yield(it, nil) }); err != nil {
			yield(Item{}, err)
		}
	}
}

func (d *Disk) list(path string, visit func(Item) bool) (err error) {
	defer explain(&err, "list", path)
	dir, err := d.openDirectory(path)
	if err != nil {
		return err
	}
	defer dir.close()
	for name, err := range dir.names() {
		if err != nil {
			return err
		}
		if hidden(name) {
			continue
		}
		st, err := dir.lstat(name)
		if missing(err) {
			continue
		} else if err != nil || !visit(Item{name, describe(st)}) {
			return err
		}
	}
	return nil
}

// hidden reports whether listings skip name, because the file belongs to GridMS or to NFS.
func hidden(name string) bool { return strings.HasPrefix(name, job.HiddenPrefix) || nfsLeftover(name) }

// openDirectory opens the directory at an absolute path.
func (d *Disk) openDirectory(path string) (directory, error) {
	at, err := d.find(path)
	if err != nil {
		return directory{}, err
	}
	defer at.close()
	if st, err := at.stat(); err != nil || !isDir(st) {
		return directory{}, cmp.Or(err, notDir(at.path))
	}
	return at.dir.enter(at.name)
}

func notDir(path string) error {
	return refusal(job.ErrConflict, unix.ENOTDIR, "%s is a file, where a directory is needed", path)
}
