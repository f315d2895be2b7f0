package archive

import (
	"context"
	"errors"
	"fmt"

	"gridms/queue/job"
)

// Tag sets DMF's site tag of files. It returns an error for each that dmattr does
// not show with the tag afterwards: a tag may stand for a second copy on tape.
func (c *Caller) Tag(ctx context.Context, paths []string, tag uint32) []error {
	paths, errs := c.changeFiles(paths)
	var open []int // the files that the caller may change
	for i := range paths {
		if errs[i] == nil {
			open = append(open, i)
		}
	}
	tape := c.archive.mover.DMF()
	if tape == nil || errors.Is(tape.Tag(ctx, choose(paths, open), tag), errors.ErrUnsupported) {
		for _, i := range open {
			errs[i] = job.Errorf(job.ErrImpossible, "this site lets no tags be set; that takes the key dmtag in [dmf]")
		}
		return errs
	}
	answers, failures := c.Attributes(ctx, choose(paths, open), true)
	for n, i := range open {
		if errs[i] = failures[n]; errs[i] == nil && answers[n]["sitetag"] != fmt.Sprint(tag) {
			errs[i] = job.Errorf(job.ErrFailed, "DMF did not set the tag, which is still %s; the log of this DM says more", answers[n]["sitetag"])
		}
	}
	return errs
}
