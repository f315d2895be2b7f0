package steward

import (
	"context"
	"errors"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// keepHoldings puts the groups of this DM's config in force, and settles the changes whose attempts
// have left the outcome unknown. It does nothing while any DM is too old to count holdings.
func (s *Steward) keepHoldings(ctx context.Context) {
	set := &ledger.SetGroups{Groups: s.cfg.Queue.Settings().Groups}
	if known, _ := s.cfg.Queue.AllKnow(set); !known {
		return
	}
	var (
		inForce   ledger.Groups
		unsettled []ledger.Unsettled
	)
	if s.cfg.Queue.Read(func(v *ledger.View) { inForce, unsettled = v.Groups(), v.Unsettled() }) != nil {
		return
	}
	s.settle(ctx, unsettled)
	if !inForce.Equal(set.Groups) && s.propose(ctx, set) {
		select {
		case s.regrouped <- struct{}{}:
		default:
		}
	}
}

// settle tells the ledger what is at the path of each change. After an error that may pass, the change
// stays unsettled. After a final error the path counts as empty, and a later lap of the walk corrects that.
func (s *Steward) settle(ctx context.Context, changes []ledger.Unsettled) {
	var c ledger.Settle
	for _, u := range changes {
		var err error
		if u.Directory {
			_, err = s.cfg.Disk.StatWithoutRecord(u.Path)
			u.Gone = errors.Is(err, job.ErrNotFound)
		} else {
			u.Found, err = s.cfg.Mover.AmountAt(u.Path)
		}
		if err == nil || job.AsError(err).Code.Final() {
			c.Changes = append(c.Changes, u)
		}
	}
	if len(c.Changes) > 0 {
		s.propose(ctx, &c)
	}
}
