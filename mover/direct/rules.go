package direct

import (
	"path"
	"slices"
	"strings"

	"gridms/queue/job"

	"golang.org/x/sys/unix"
)

// maxSize is far beyond any file, and far from overflowing an offset.
const maxSize = 1 << 60

// Confine checks that p lies within one of the allowed directories. It returns every path
// from the deepest such directory down to p, and touches no disk. The DM calls it for
// every transport, and the agent checks again.
func Confine(allowed []string, p string) ([]string, error) {
	// CleanPath refuses names that start with job.HiddenPrefix, but our temporary files must pass.
	// Change the first character, so that the rest of the name is still checked.
	parent, name := path.Split(p)
	if strings.HasPrefix(name, job.HiddenPrefix) {
		name = "_" + name[1:]
	}
	if _, err := job.CleanPath(parent + name); err != nil {
		return nil, err
	}
	p = path.Clean(p)

	root := "" // the deepest match, since only the root itself may be a symbolic link
	for _, dir := range allowed {
		if dir = path.Clean(dir); job.Within(p, dir) && len(dir) > len(root) {
			root = dir
		}
	}
	if root == "" {
		return nil, job.Errorf(job.ErrDenied, "outside the paths of this node (%s)", strings.Join(allowed, ", "))
	}
	levels := []string{p}
	for p != root {
		p = path.Dir(p)
		levels = append(levels, p)
	}
	slices.Reverse(levels)
	return levels, nil
}

// CheckRange gives job.ErrUsage unless a file could have the bytes [from, size).
func CheckRange(from, size int64) error {
	if from < 0 || size < from || size > maxSize {
		return job.Errorf(job.ErrUsage, "a file has no bytes from %d up to %d", from, size)
	}
	return nil
}

// TooShort returns the job.ErrMismatch for a file that has fewer than size bytes.
func TooShort(size int64) error {
	return job.Errorf(job.ErrMismatch, "the file is shorter than the %d bytes expected", size)
}

// CheckRegular returns nil if mode, an st_mode, is a regular file's, or else an error naming path's type.
func CheckRegular(path string, mode uint32) error {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return nil
	case unix.S_IFLNK:
		return job.Errorf(job.ErrDenied, "%s is a symbolic link, and links are never followed", path)
	case unix.S_IFDIR:
		return job.Errorf(job.ErrUsage, "%s is a directory, not a file", path)
	}
	return job.Errorf(job.ErrUsage, "%s is a FIFO, socket or device, not a regular file", path)
}

// NotDir returns the job.ErrUsage for a path that should be a directory and is something else.
func NotDir(path string) error { return job.Errorf(job.ErrUsage, "%s is not a directory", path) }
