package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gridms/dmf/hsm"
	"gridms/mover/tape"
	"gridms/queue/job"
)

// This file checks the caller's rights. Package tape does the rest.

// StageOptions are the flags of dmget.
type StageOptions struct {
	Wait   bool // until the files are on disk
	Access bool // set their access times
}

// Stage has files recalled, by a job each. It returns an error for each.
func (c Files) Stage(ctx context.Context, paths []string, o StageOptions) []error {
	paths, errs := c.changeFiles(paths)
	c.runJobs(ctx, job.Stage, paths, errs, o.Wait)
	for i, p := range paths {
		if o.Access && errs[i] == nil {
			errs[i] = withErrno(c.archive.disk.Touch(p))
		}
	}
	return errs
}

// TapeDown returns ErrUnavailable while the HSM's daemon does not answer this DM.
func (c Files) TapeDown() error { return c.archive.mover.Tape().Down() }

// MigrateOptions are the flags of dmput.
type MigrateOptions struct {
	Release bool // free the blocks too, once no pin or job wants them
	Wait    bool // until all that is done
}

// Migrate has files copied to tape. It returns an error for each.
func (c Files) Migrate(ctx context.Context, paths []string, o MigrateOptions) []error {
	return c.changeEach(paths, func(allowed []string) []error {
		return c.archive.mover.Tape().Migrate(ctx, allowed, tape.MigrateOptions(o))
	})
}

// Tag sets the site tag of files. It returns an error for each that does not have
// the tag afterwards.
func (c Files) Tag(ctx context.Context, paths []string, tag uint32) []error {
	return c.changeEach(paths, func(allowed []string) []error { return c.archive.mover.Tape().Tag(ctx, allowed, tag) })
}

// changeEach calls change with those of the files that the caller may change. Both
// return an error for each of their paths.
func (c Files) changeEach(paths []string, change func(allowed []string) []error) []error {
	paths, errs := c.changeFiles(paths)
	var allowed []int
	for i := range paths {
		if errs[i] == nil {
			allowed = append(allowed, i)
		}
	}
	for n, err := range change(choose(paths, allowed)) {
		errs[allowed[n]] = withErrno(err)
	}
	return errs
}

// Attributes returns the state of each path, or an error, and with all set also the
// other columns of dmattr. The answer is newer than the call, and a file whose recall
// has been accepted is never shown as OFL. What is not a file is N/A.
func (c Files) Attributes(ctx context.Context, paths []string, all bool) ([]hsm.Attributes, []error) {
	answers, errs := make([]hsm.Attributes, len(paths)), make([]error, len(paths))
	paths = slices.Clone(paths)
	var files []int // the paths that the HSM is asked about
	for i := range paths {
		var info Info
		if paths[i], errs[i] = c.Resolve("", paths[i]); errs[i] == nil {
			info, errs[i] = c.Stat(paths[i])
		}
		if errs[i] != nil {
			continue
		}
		answers[i] = hsm.Attributes{"state": string(hsm.Unmanaged)}
		if all {
			maps.Copy(answers[i], statAttributes(info))
		}
		if info.mode.IsRegular() {
			files = append(files, i)
		}
	}
	known, failures := c.archive.mover.Tape().Attributes(ctx, choose(paths, files), all)
	for n, i := range files {
		maps.Copy(answers[i], known[n])
		if failures[n] != nil {
			answers[i], errs[i] = nil, withErrno(failures[n])
		}
	}
	return answers, errs
}

// statAttributes returns the columns of dmattr for a file that no HSM has touched.
func statAttributes(info Info) hsm.Attributes {
	return hsm.Attributes{
		"bfid": "0", "emask": "0", "fhandle": fmt.Sprint(info.Inode), "flags": "0", "nregn": "0", "owner": fmt.Sprint(info.UID),
		"projid": "0", "sitetag": "0", "size": fmt.Sprint(info.size), "space": fmt.Sprint(info.Blocks * 512),
	}
}

func choose(paths []string, which []int) (chosen []string) {
	for _, i := range which {
		chosen = append(chosen, paths[i])
	}
	return chosen
}
