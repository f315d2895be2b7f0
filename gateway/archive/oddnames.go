package archive

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"gridms/queue/job"
)

// An old archive may hold names that are not UTF-8 or have control characters. They
// can be used like any other, but nobody can make up a new one: most come from a
// wrong encoding or a Windows line end.

// checkNames refuses a path with an odd name, unless that name is there already or
// is taken over from source, which may be empty.
func (a *Archive) checkNames(p, source string) error {
	if job.IsPlain(p) {
		return nil
	}
	names := strings.Split(p, "/")
	for i, name := range names {
		if isPlainOrFrom(name, source) {
			continue
		}
		if _, err := a.disk.StatWithoutRecord(strings.Join(names[:i+1], "/")); errors.Is(err, job.ErrNotFound) {
			return refuse(job.ErrUsage, syscall.EILSEQ, "the path %q %s, and no such name is in the archive", p, job.Oddity(name))
		} else if err != nil {
			return withErrno(err)
		}
	}
	return nil
}

// checkRequestNames is checkNames for a job. Its path on the FES node may repeat the
// odd names of its path in the archive, and have no others.
func (a *Archive) checkRequestNames(req job.Request) error {
	if req.Kind == job.Undelete { // which gives an old name back
		return nil
	}
	for name := range strings.SplitSeq(req.FESPath, "/") {
		if !isPlainOrFrom(name, req.Path) {
			return job.Errorf(job.ErrUsage, "the path %q %s", req.FESPath, job.Oddity(name))
		}
	}
	return a.checkNames(req.Path, "")
}

func isPlainOrFrom(name, source string) bool {
	return job.IsPlain(name) || slices.Contains(strings.Split(source, "/"), name)
}
