package tape

import (
	"context"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue/job"
)

// downTimeout is how long a query of an Inventory waits for an HSM that is already known to be failing.
const downTimeout = 10 * time.Second

// A Copy is what an Inventory learned of one file's tape copy.
type Copy struct {
	State  hsm.State // as Attributes shows it
	Volume string    // from the HSM or the hint file; empty if unknown, or if the file is not on tape

	// OnTape says that the HSM has a whole copy on tape, and that no recall has shown the copy or its volume to be bad.
	OnTape bool

	// MaybeOnBadVolume says that OnTape is false only because Volume is unknown while some volume is bad.
	MaybeOnBadVolume bool

	// Err is job.ErrUnavailable if the HSM gave no answer, and job.ErrNotFound if the file has gone.
	// The other fields are then zero.
	Err error
}

// An Inventory asks the HSM about the files of one listing, a page at a time. It is not safe for concurrent use.
type Inventory struct {
	m      *Manager
	query  func(context.Context, []string) (map[string]hsm.Status, error)
	gaveUp bool
}

// Inventory starts a listing. If share is set, each query waits up to a second in order to share a call to
// the HSM with other users' queries. That suits a short listing, which scripts may repeat rapidly.
func (m *Manager) Inventory(share bool) *Inventory {
	if share {
		return &Inventory{m: m, query: m.hsm.PollStatuses}
	}
	return &Inventory{m: m, query: m.hsm.Statuses}
}

// PageSize returns how many paths to pass to Copies at once, so that the calls to the HSM are full.
func (v *Inventory) PageSize() int {
	const least, most = 1000, 10_000
	return min(max(v.m.limits.Batch, least), most)
}

// Copies returns the Copy of each path. It recalls nothing. It reads this DM's replica of the queue, so the
// caller should first let the replica catch up. Once the HSM has failed for a whole page, the Inventory
// stops asking it: otherwise a long listing would wait out the HSM's timeout for every page.
func (v *Inventory) Copies(ctx context.Context, paths []string) ([]Copy, error) {
	badVolumes, err := v.m.queue.BadVolumes()
	if err != nil {
		return nil, err
	}
	bad := map[string]bool{}
	for _, volume := range badVolumes {
		bad[volume.Name] = true
	}
	staging := map[string]bool{}
	for _, p := range v.m.stagingNow(paths) { // before the query, for the reason given in shownAttributes
		staging[p] = true
	}
	statuses, trouble := v.ask(ctx, paths)

	copies := make([]Copy, len(paths))
	noAnswer := v.m.noAnswer()
	for i, p := range paths {
		c, status := &copies[i], statuses[p]
		switch {
		case status.State == "" && trouble != nil:
			c.Err = noAnswer
		case status.State == "": // the HSM's client reports no trouble about a file that does not exist
			c.Err = job.Errorf(job.ErrNotFound, "%s: no such file in the archive", p)
		case status.State.OnTape():
			c.Volume = v.m.placed(ctx, job.TapeKey{}, p, status).Volume
			recallFailed := status.RecallError != "" && !status.State.Online()
			whole := status.State.WholeOnTape() && !recallFailed
			c.MaybeOnBadVolume = whole && c.Volume == "" && len(bad) > 0
			c.OnTape = whole && !c.MaybeOnBadVolume && !bad[c.Volume]
		}
		c.State = status.State
		if c.State == hsm.TapeOnly && staging[p] {
			c.State = hsm.Recalling
		}
	}
	return copies, ctx.Err()
}

func (v *Inventory) ask(ctx context.Context, paths []string) (map[string]hsm.Status, error) {
	if v.gaveUp {
		return nil, v.m.noAnswer()
	}
	if v.m.Down() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, downTimeout)
		defer cancel()
	}
	statuses, trouble := v.query(ctx, paths)
	v.gaveUp = trouble != nil && len(statuses) == 0 && v.m.Down() != nil
	return statuses, trouble
}
