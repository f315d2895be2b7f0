package archive

import (
	"cmp"
	"context"
	"errors"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// StageOptions are the flags of dmget.
type StageOptions struct {
	Wait   bool // until the files are on disk
	Access bool // set their access times
}

// Stage has files recalled, by a job each. It returns an error for each.
func (c *Caller) Stage(ctx context.Context, paths []string, o StageOptions) []error {
	paths, errs := c.changeFiles(paths)
	c.runJobs(ctx, job.Stage, paths, errs, o.Wait)
	for i, p := range paths {
		if o.Access && errs[i] == nil {
			errs[i] = withErrno(c.archive.disk.Touch(p))
		}
	}
	return errs
}

// TapeDown returns ErrUnavailable while DMF's daemon does not answer this DM.
func (c *Caller) TapeDown() error {
	if tape := c.archive.mover.DMF(); tape != nil && !tape.Answers() {
		return errNoDMF
	}
	return nil
}

// errNoDMF stands for DMF's own errors, which may name other users' files.
var errNoDMF = job.Errorf(job.ErrUnavailable, `DMF does not answer; see "status", and repeat the command`)

// MigrateOptions are the flags of dmput.
type MigrateOptions struct {
	Release bool // free the blocks too, once no pin or job wants them
	Wait    bool // until all that is done
}

// Migrate has files copied to tape. It returns an error for each.
func (c *Caller) Migrate(ctx context.Context, paths []string, o MigrateOptions) []error {
	paths, errs := c.changeFiles(paths)
	tape := c.archive.mover.DMF()
	var open []int // the files that are yet to get where they should
	for i, p := range paths {
		if errs[i] != nil {
			continue
		}
		var size int64
		if size, errs[i] = c.archive.fitForTape(ctx, p, o.Release); errs[i] == nil && size > 0 { // DMF keeps an empty file as it is
			open = append(open, i)
		}
	}
	if len(open) == 0 {
		return errs
	}
	var err error
	if o.Release {
		err = c.archive.queue.Evict(ctx, choose(paths, open))
	}
	// After Evict the leader would ask DMF too, but only at its next look.
	if err == nil && (o.Wait || !o.Release) && tape.Migrate(ctx, choose(paths, open)) != nil {
		err = cmp.Or(context.Cause(ctx), errNoDMF)
	}
	for began, pause := time.Now(), minGap; err == nil && o.Wait; pause = min(pause+pause/4, maxMigratePause) {
		if open, err = c.unmigrated(ctx, paths, open, errs, o, time.Since(began)); len(open) == 0 {
			break
		}
		err = cmp.Or(err, sleep(ctx, pause))
	}
	for _, i := range open {
		errs[i] = err
	}
	return errs
}

// fitForTape returns the size of a file that may be sent to tape. A damaged one may
// not: its tape copy would take the place of one that may still be good. If it
// is on tape already it may be released, so that the next read gets that copy.
func (a *Archive) fitForTape(ctx context.Context, p string, release bool) (size int64, _ error) {
	if a.mover.DMF() == nil {
		return 0, job.Errorf(job.ErrImpossible, "this site has no tape, so the file stays on disk only")
	}
	info, err := a.mover.Stat(p)
	if err != nil {
		return 0, withErrno(err)
	}
	if !info.Damaged() {
		return info.Size, nil
	}
	if states, _ := a.mover.DMF().States(ctx, []string{p}); release && states[p].WholeOnTape() {
		return info.Size, nil
	}
	return 0, job.Errorf(job.ErrMismatch, `it is damaged, and goes to tape only once it is repaired; see "locate"`)
}

const (
	maxMigratePause = 10 * time.Second

	// migratePatience is how long DMF may take to begin copying a file.
	migratePatience = 5 * time.Minute
)

// unmigrated returns those of the open files that are still worth waiting for,
// and notes in errs which of the others have failed.
func (c *Caller) unmigrated(ctx context.Context, paths []string, open []int, errs []error, o MigrateOptions, waited time.Duration) ([]int, error) {
	// The queue is read before DMF is asked, or a release in between would seem to be dropped.
	dropped := map[int]bool{}
	err := c.archive.queue.Read(func(v *ledger.View) {
		for _, i := range open {
			dropped[i] = o.Release && !v.File(paths[i]).Release
		}
	})
	if err != nil {
		return open, err
	}
	answers, failures := c.Attributes(ctx, choose(paths, open), false)
	var left []int
	for n, i := range open {
		state := hsm.State(answers[n]["state"])
		unheeded := state == hsm.DiskOnly || state == hsm.PartlyOffline && !o.Release
		switch {
		case errors.Is(failures[n], job.ErrUnavailable):
			left = append(left, i)
		case failures[n] != nil:
			errs[i] = failures[n]
		case state == hsm.TapeOnly, state.WholeOnTape() && !o.Release:
		case state == hsm.NeverMigrated || state == hsm.Unmanaged || unheeded && waited > migratePatience:
			errs[i] = job.Errorf(job.ErrImpossible, "DMF does not copy it to tape (its state is %s); it may skip small files", state)
		case dropped[i]:
			errs[i] = job.Errorf(job.ErrFailed, "it was not released (its state is %s): another request keeps it on disk, or DMF would not free it", state)
		default:
			left = append(left, i)
		}
	}
	return left, nil
}

func choose(paths []string, which []int) (chosen []string) {
	for _, i := range which {
		chosen = append(chosen, paths[i])
	}
	return chosen
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
