package mover

import (
	"context"
	"errors"

	"gridms/mover/disk"
	"gridms/queue/job"
)

// remove moves a file to the trash.
func (a *attempt) remove(ctx context.Context) (job.Result, error) {
	j := &a.job
	// If an attempt removed the file but its report was lost, its trash entry is the only proof.
	// So fence returns errRemoved for such an attempt, which keeps that attempt in a.tempFiles.
	errRemoved := errors.New("removed")
	fence := func(earlier job.Attempt) error {
		removed, err := a.cfg.Disk.Fence(j.Path, earlier)
		if err == nil && removed {
			return errRemoved
		}
		return err
	}
	if err := a.fence(fence); errors.Is(err, errRemoved) && j.Result != nil {
		return *j.Result, nil
	} else if err != nil {
		return job.Result{}, err
	}

	info, err := a.cfg.Disk.Stat(j.Path)
	if j.Parent != 0 && errors.Is(err, job.ErrNotFound) {
		return job.Result{}, nil // another job has removed the file since "remove -r" listed it
	} else if err != nil {
		return job.Result{}, err
	}
	if err := a.checkOlderThanTree(info); err != nil {
		return job.Result{}, err
	}
	if err := a.markUnreadable(); err != nil {
		a.cfg.Log.Warn("cannot mark a file as damaged", "job", j.ID, "error", err)
	}
	result := job.Result{Size: info.Size, ModTime: info.ModTime}
	a.noteTempFile()
	by := disk.Remover{User: j.User, Client: j.Attached, Removal: j.Removal}
	err = a.cfg.Disk.Remove(j.Path, j.Attempt(), by, func() error {
		if err := a.permit(ctx, result, removing(j.Path)); err != nil {
			return err
		}
		return a.audit(Auditor.Removal)
	})
	if err != nil && errors.Is(a.fence(fence), errRemoved) {
		err = nil
	}
	return result, err
}

// checkOlderThanTree keeps a member of "remove -r" from removing a file that arrived after the command was given.
// info describes the file. The member checks, and not the listing, because only the member has the lock on the path.
func (a *attempt) checkOlderThanTree(info disk.Info) error {
	j := &a.job
	if j.Parent == 0 {
		return nil
	}
	tree, err := a.cfg.Queue.Job(j.Parent)
	if errors.Is(err, job.ErrNotFound) {
		tree = *j // the tree job has left the history
	} else if err != nil {
		return err
	}
	// A store, a move and an undelete all set the ctime.
	newer, err := a.cfg.Disk.ChangedAfter(j.Path, info, tree.Submitted)
	if err != nil || !newer {
		return err
	}
	// The ctime is also set by the removal of another hard link, by an earlier attempt of this job, and by a job
	// of --after that reads the file. In those cases the record decides, if there is one.
	switch r := info.Record; {
	case r != nil && (info.Links > 1 || j.Attempts > 1 || len(tree.After) > 0):
		newer = r.Archived.After(tree.Submitted) || info.ModTime.After(r.ModTime)
	case info.Links > 1:
		newer = info.ModTime.After(tree.Submitted)
	}
	if !newer {
		return nil
	}
	return job.Errorf(job.ErrConflict, "%s was kept, since it was stored or changed after remove -r was given", j.Path)
}

// undelete brings a file back from the trash.
func (a *attempt) undelete(ctx context.Context) (job.Result, error) {
	j := &a.job
	if err := a.fence(a.fenceDisk); err != nil {
		return job.Result{}, err
	}
	a.noteTempFile()
	err := a.cfg.Disk.Undelete(j.Path, j.Entry, j.Attempt(), func(size int64) error {
		return a.permitWithinQuota(ctx, job.Result{}, writing(j.Path, size))
	})
	// j.Committed means that an earlier attempt found the path free and got the right to publish.
	// No other job has had the path since, so a file there is the one that attempt undeleted.
	if j.Committed && (errors.Is(err, job.ErrNotFound) || errors.Is(err, job.ErrConflict)) {
		err = nil
	}
	if err != nil {
		_ = a.fence(a.fenceDisk) // attempts that it cannot clear stay in a.tempFiles
		return job.Result{}, err
	}
	a.forgetTempFile()
	f, err := a.cfg.Disk.Open(j.Path)
	if err != nil {
		return job.Result{}, err
	}
	defer f.Close()
	if f.Damaged() { // the removal took it off the list of damaged files, so list it again
		if err := a.markDamaged(ctx, f, f.DamageCause()); err != nil {
			return job.Result{}, err
		}
	}
	return job.Result{Size: f.Size, ModTime: f.ModTime}, f.Sync()
}
