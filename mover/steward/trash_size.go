package steward

import (
	"context"
	"errors"
	"maps"
	"time"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A trashCounter corrects the ledger's size of the trash from the disk. It counts when a term begins, and after the
// trash or the groups have changed. Between two counts it rests for restFactor times as long as the last count took,
// but for at most maxRest. After maxRest it counts in any case, since another program may have changed the trash.
type trashCounter struct {
	*Steward

	// As the last count began:
	changes, expired int64
	groups           ledger.Groups

	ended time.Time
	rest  time.Duration
}

func (c *trashCounter) count(ctx context.Context) {
	counted := &ledger.TrashCounted{Groups: map[string]ledger.Amount{}}
	if known, _ := c.cfg.Queue.AllKnow(counted); !known || time.Since(c.ended) < c.rest {
		return
	}
	var was ledger.Trash
	var groups ledger.Groups
	if c.cfg.Queue.Read(func(v *ledger.View) { was, groups = v.Site().Trash, v.Groups() }) != nil {
		return
	}
	began, expired := time.Now(), c.expiredFiles.Load()
	if was.Changes == c.changes && expired == c.expired && groups.Equal(c.groups) && began.Sub(c.ended) < maxRest {
		return
	}
	for e, err := range c.cfg.Disk.Trash(ctx, c.cfg.Disk.Root()) {
		if ctx.Err() != nil || errors.Is(err, job.ErrUnavailable) {
			return
		} else if err == nil { // the chore that empties the trash reports an unreadable entry
			groups.AddFile(counted.Groups, e.Path, e.Size)
		}
	}
	took := time.Since(began)
	if was.Counted && maps.Equal(was.Groups, counted.Groups) || c.propose(ctx, counted) {
		c.changes, c.expired, c.groups = was.Changes, expired, groups
		c.ended, c.rest = time.Now(), min(restFactor*took, maxRest)
	}
}
