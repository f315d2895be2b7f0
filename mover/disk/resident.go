package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"time"

	"gridms/queue/job"
)

// A Resident is a file with a valid record that fills blocks on the disk.
type Resident struct {
	Path    string
	Bytes   int64
	ModTime time.Time
}

// Residents walks the whole disk, and reads no file's data. It goes on past a
// folder that it cannot read, and returns the first such error.
func (d *Disk) Residents(ctx context.Context, each func(Resident)) (err error) {
	defer explain(&err, "walk", d.root)
	root, err := d.openRoot()
	if err != nil {
		return err
	}
	defer root.close()
	return root.residents(ctx, d.root, each)
}

func (f folder) residents(ctx context.Context, dir string, each func(Resident)) (first error) {
	for ctx.Err() == nil {
		names, err := f.file.Readdirnames(listBatch)
		if errors.Is(err, io.EOF) {
			return first
		} else if err != nil {
			return err
		}
		for _, name := range names {
			// What fails this check is hidden, or not a path that DMF may be given.
			if p, err := job.CleanPath(path.Join(dir, name)); err == nil {
				first = cmp.Or(first, missingOK(f.resident(ctx, p, each)))
			}
		}
	}
	return ctx.Err()
}

func (f folder) resident(ctx context.Context, p string, each func(Resident)) error {
	name := path.Base(p)
	st, err := f.lstat(name)
	switch {
	case err != nil:
		return err
	case isFolder(st):
		below, err := f.enter(name)
		if err != nil {
			return err
		}
		defer below.close()
		return below.residents(ctx, p, each)
	case !isRegular(st) || st.Blocks == 0:
		return nil
	}
	file, err := f.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	record, err := readRecord(file)
	if record != nil {
		each(Resident{p, min(st.Size, st.Blocks*512), modTime(st)})
	}
	return err
}
