package mover

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// An attempt that the ledger refuses only for the time being asks again every refusalPause, for up to
// refusalTimeout. Such a refusal lasts, for example, until another job has moved a directory.
const (
	refusalPause   = 100 * time.Millisecond
	refusalTimeout = 5 * time.Second
)

// writing returns the Change that puts a file of size bytes at path. observe fills in its Before.
func writing(path string, size int64) ledger.Change {
	return ledger.Change{Path: path, After: ledger.OneFile(size)}
}

// removing returns the Change that leaves no file at path. observe fills in its Before.
func removing(path string) ledger.Change { return ledger.Change{Path: path} }

// AmountAt returns the regular file at path as an Amount, which is zero if there is none.
func (m *Mover) AmountAt(path string) (ledger.Amount, error) {
	switch info, err := m.cfg.Disk.StatWithoutRecord(path); {
	case err == nil && info.Mode.IsRegular():
		return ledger.OneFile(info.Size), nil
	case errors.Is(err, job.ErrNotFound), errors.Is(err, job.ErrConflict): // ErrConflict: a parent is not a directory
		return ledger.Amount{}, nil
	default:
		return ledger.Amount{}, err
	}
}

// observe sets the Before of each change to what is on the disk now.
func (m *Mover) observe(changes []ledger.Change) (err error) {
	for i := 0; i < len(changes) && err == nil; i++ {
		changes[i].Before, err = m.AmountAt(changes[i].Path)
	}
	return err
}

// quotaAt returns the quota for path in this DM's config, which is zero if there is none. It fails if
// there is a quota that the cluster cannot enforce yet.
func (m *Mover) quotaAt(path string) (ledger.Amount, error) {
	group := m.cfg.Queue.Settings().Groups.Of(path)
	if !group.HasQuota() {
		return ledger.Amount{}, nil
	}
	known, err := m.cfg.Queue.AllKnow(&ledger.Reserve{})
	if !known {
		err = cmp.Or(err, job.Errorf(job.ErrUnavailable,
			"%s: the quota of the group %s needs a newer GridMS on every DM; `nodes` shows their versions", path, group.Name))
	}
	return group.Quota, err
}

// reserveQuota reserves room for changes, if the last of them is in a group with a quota. It also asks for
// headroom more bytes for that last file, and returns the size up to which the file may now grow.
func (a *attempt) reserveQuota(ctx context.Context, headroom int64, changes ...ledger.Change) (allowed int64, err error) {
	last := changes[len(changes)-1]
	quota, err := a.quotaAt(last.Path)
	if err != nil || quota == (ledger.Amount{}) {
		return math.MaxInt64, err
	}
	// A store from a FES node gives up its slot instead of waiting, since the queue tries it again.
	patient := a.job.Attached || !a.job.Kind.Transfers()
	var grant ledger.Grant
	err = a.untilGranted(ctx, patient, func() (*ledger.Grant, error) {
		if err := a.observe(changes); err != nil {
			return nil, err
		}
		grant = ledger.Grant{}
		return &grant, a.cfg.Queue.ProposeRetry(ctx, &ledger.Reserve{Attempt: a.job.Attempt(), Changes: changes, Headroom: headroom, Quota: quota}, &grant)
	})
	return last.After.Bytes + grant.Headroom, err
}

// permitWithinQuota is permit for an attempt that has not called reserveQuota.
func (a *attempt) permitWithinQuota(ctx context.Context, result job.Result, changes ...ledger.Change) error {
	if _, err := a.reserveQuota(ctx, 0, changes...); err != nil {
		return err
	}
	return a.permit(ctx, result, changes...)
}

// permitMove is permit for the move of the file or directory from to the path to.
func (a *attempt) permitMove(ctx context.Context, from, to string) error {
	switch info, err := a.cfg.Disk.StatWithoutRecord(from); {
	case err != nil:
		return err
	case from == to:
	case info.Mode.IsRegular():
		return a.permitWithinQuota(ctx, job.Result{}, removing(from), writing(to, info.Size))
	default:
		// Check first: while the directory is counted, the uploads into it could not publish.
		if err := a.checkNoUploadBelow(from); err != nil {
			return err
		}
		if err := a.countMove(ctx, from, to); err != nil {
			return err
		}
	}
	return a.permit(ctx, job.Result{})
}

// publishChanges commits c, which has Changes. It returns the ledger's reason if c is refused.
func (a *attempt) publishChanges(ctx context.Context, c *ledger.Publish) error {
	return a.untilGranted(ctx, true, func() (*ledger.Grant, error) {
		if err := a.observe(c.Changes); err != nil {
			return nil, err
		}
		err := a.ask(ctx, c)
		why := &ledger.Reserve{Attempt: c.Attempt, Changes: c.Changes}
		if known, _ := a.cfg.Queue.AllKnow(why); !known || !errors.Is(err, errWithdrawn) {
			return &ledger.Grant{Current: true}, err
		}
		// A Publish answers only yes or no. A Reserve makes the same checks, and gives the reason.
		var grant ledger.Grant
		if err := a.cfg.Queue.ProposeRetry(ctx, why, &grant); err != nil || !grant.Current || grant.Err != nil {
			return &grant, err
		}
		return &grant, a.ask(ctx, c)
	})
}

// countMove tells the ledger what moving the directory from to the path to does to the groups'
// holdings, and reserves room for that.
func (a *attempt) countMove(ctx context.Context, from, to string) error {
	if _, err := a.quotaAt(to); err != nil {
		return err
	}
	begin := &ledger.BeginMove{Attempt: a.job.Attempt()}
	if known, err := a.cfg.Queue.AllKnow(begin); !known {
		return err // nothing is counted until every DM is upgraded
	}
	var basis ledger.MoveBasis
	if err := a.untilGranted(ctx, true, func() (*ledger.Grant, error) {
		basis = ledger.MoveBasis{}
		return &basis.Grant, a.cfg.Queue.ProposeRetry(ctx, begin, &basis)
	}); err != nil {
		return err
	}

	count := &ledger.CountMove{Attempt: a.job.Attempt(), Shifts: ledger.Shifts{}}
	if basis.NeedsCount(from, to) {
		for e, err := range a.cfg.Disk.TreeWithoutRecords(ctx, from) {
			if errors.Is(e.Err, job.ErrNotFound) {
				continue
			} else if err := cmp.Or(err, e.Err); err != nil {
				return err
			}
			if e.Mode.IsRegular() {
				count.Shifts.AddFile(basis, e.Path, to+e.Path[len(from):], e.Size)
			}
		}
	}
	// Do not wait: a group's first count, for one, cannot go on until this move has ended.
	return a.untilGranted(ctx, false, func() (*ledger.Grant, error) {
		var grant ledger.Grant
		return &grant, a.cfg.Queue.ProposeRetry(ctx, count, &grant)
	})
}

// untilGranted calls request, and returns its error or the refusal in its Grant. If patient is set,
// it repeats a request whose refusal is not final, for up to refusalTimeout.
func (a *attempt) untilGranted(ctx context.Context, patient bool, request func() (*ledger.Grant, error)) error {
	defer a.meter.during(elsewhere)()
	for began := time.Now(); ; {
		switch grant, err := request(); {
		case err != nil:
			return err
		case !grant.Current:
			return errWithdrawn
		case grant.Err == nil:
			return nil
		case !patient, grant.Err.Code.Final(), time.Since(began) > refusalTimeout, !etc.Sleep(ctx, refusalPause):
			return grant.Err
		}
	}
}
