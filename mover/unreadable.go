package mover

import (
	"context"

	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue"
)

// checkTapeCopy decides whether a store may rely on the tape copy of f.
// If the copy counts as unreadable, it lists f as damaged and returns errDiffers, so that the store
// repairs f. If the copy is only in doubt, it returns tape.ErrOffline, so that a recall decides.
func (a *attempt) checkTapeCopy(ctx context.Context, f *disk.File) error {
	defer a.meter.during(elsewhere)()
	switch c := a.cfg.Tape.CheckCopy(ctx, a.job.Path); {
	case c.Damage != nil:
		if err := a.cfg.Queue.NoteDamageBy(ctx, a.job.Attempt(), []queue.Damage{*c.Damage}, nil); err != nil {
			return err
		}
		if listed, err := a.cfg.Queue.IsDamaged(a.job.Path); err != nil || !listed {
			return tape.ErrOffline // some DM is too old to keep the list, which a repair needs
		}
		f.UnmarkedDamage, f.Unreadable = c.Damage.Cause, true
		return errDiffers
	case c.Doubtful:
		return tape.ErrOffline
	}
	return nil
}

// markUnreadable copies to the file's record that it cannot be recalled, if the queue lists it so.
// A removal takes the file off that list, and only the record can tell a later undelete.
func (a *attempt) markUnreadable() error {
	listed, err := a.cfg.Queue.DamageOf(a.job.Path)
	if err != nil || !listed.Unreadable {
		return err
	}
	f, err := a.cfg.Disk.Open(a.job.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	if f.Record == nil || f.Damaged() {
		return nil // a store never trusts the tape copy of such a file
	}
	marked := *f.Record
	marked.Damage = listed.Cause
	return a.writeRecord(f, marked)
}
