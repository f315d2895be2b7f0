package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
)

// Names returns the names that tab completion offers the caller. kind is "dm", "fes", "user",
// "group" or "class".
func (c Files) Names(kind string) []string {
	r, err := c.rights()
	if err != nil {
		return nil
	}
	switch client := r.Role == Client; {
	case kind == "dm":
		return slices.Collect(maps.Keys(r.site.peers))
	case kind == "fes":
		return slices.DeleteFunc(slices.Collect(maps.Keys(r.site.fes)), func(fes string) bool { return client && !r.mayUseFES(fes) })
	case kind == "user":
		return slices.DeleteFunc(slices.Collect(maps.Keys(r.site.users)), func(user string) bool { return !r.sees(user) })
	case kind == "group" && client:
		return slices.Clone(r.Groups)
	case kind == "group":
		return r.site.groupNames()
	case kind == "class":
		return slices.Clone(r.Classes)
	}
	return nil
}

// The limits of one tab completion: the number of names, and the time spent listing a directory.
const (
	maxCompleted    = 10_000
	completeTimeout = 2 * time.Second
)

// Lacks reports whether p surely does not exist. It is for hints, so it gives up soon on a disk that hangs.
func (c Files) Lacks(ctx context.Context, p string) bool {
	ctx, cancel := context.WithTimeout(ctx, completeTimeout)
	defer cancel()
	_, err := readDisk(ctx, c.archive.diskReads, func() (Info, error) { return c.Stat(p) })
	return errors.Is(err, job.ErrNotFound)
}

var errTooManyNames = errors.New("too many names to complete")

// NamesIn returns the names in dir that begin with prefix. Names of directories end in a
// slash. whole is false if the list was cut short by maxCompleted or completeTimeout.
func (c Files) NamesIn(ctx context.Context, dir, prefix string) (names []string, whole bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*completeTimeout)
	defer cancel()
	deadline := time.Now().Add(completeTimeout)
	names, err := readDisk(ctx, c.archive.diskReads, func() (names []string, _ error) {
		for info, err := range c.ReadDir(dir) {
			switch {
			case err != nil:
				return nil, nil // a directory that cannot be read offers no names
			case len(names) == maxCompleted:
				return names, errTooManyNames
			case time.Now().After(deadline):
				return names, context.DeadlineExceeded
			case !strings.HasPrefix(info.Name(), prefix):
			case info.IsDir():
				names = append(names, info.Name()+"/")
			case info.Mode.IsRegular():
				names = append(names, info.Name())
			}
		}
		return names, nil
	})
	return names, err == nil
}
