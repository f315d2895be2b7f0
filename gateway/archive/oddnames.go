package archive

import (
	"strings"
	"syscall"

	"gridms/queue/job"
)

// An odd name is one that is not UTF-8 or has control characters. Those in an old archive work like
// any other name. New ones are refused, because most come from a wrong encoding or a Windows line end.

// checkNames refuses p if it has an odd name that neither exists on disk nor occurs in source, which may be "".
func (a *Archive) checkNames(p, source string) error {
	switch odd, err := job.NewOddName(p, source, a.disk.StatWithoutRecord); {
	case err != nil:
		return withErrno(err)
	case odd != "":
		return refuse(job.ErrUsage, syscall.EILSEQ, "%s", job.AsError(job.OddNameError(p, odd)).Message)
	}
	return nil
}

// checkRequestNames is checkNames for a job. An odd name in req.FESPath must also occur in req.Path.
func (a *Archive) checkRequestNames(req job.Request) error {
	if req.Kind == job.Undelete { // it restores a name that existed before
		return nil
	}
	for name := range strings.SplitSeq(req.FESPath, "/") {
		if !job.IsPlainOrFrom(name, req.Path) {
			return job.Errorf(job.ErrUsage, "the path %q %s", req.FESPath, job.Oddity(name))
		}
	}
	return a.checkNames(req.Path, "")
}
