package tape

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// RecallCounts count how recalls have ended while this DM led.
type RecallCounts struct {
	Online, Failed, TimedOut atomic.Int64
	Dropped                  atomic.Int64 // dropped or left pending by the HSM, for no known reason
	Cancelled                atomic.Int64 // no job wanted the file any more
}

// RecallCounts returns the live counters, not a copy.
func (m *Manager) RecallCounts() *RecallCounts { return &m.counts }

// A recall is what the leader remembers of one file that is coming from tape.
type recall struct {
	ledger.File // as of this round

	key    job.TapeKey
	status hsm.Status // the HSM's last answer
	polled int        // the round in which its state was last queried

	request   request
	accepted  bool // the HSM has taken a request of ours
	inherited bool // an earlier leader may have made a request, which the HSM would not show
	shown     bool // the HSM has shown the recall since the last request
	drops     drops
	began     time.Time // when the first try began; before File.Since if tries were dropped

	// Since the last request: whether the HSM has been told to cancel, and whether it has agreed.
	cancelSent, cancelled bool

	source       *source   // as of this round
	steadyBegan  time.Time // began, on this DM's monotonic clock
	pendingSince time.Time // since when the HSM is known to have this try
	stuck        stuck
}

// recalls follows the files that are coming from tape.
type recalls struct {
	*Manager
	round    int
	files    map[string]*recall
	judge    judge
	progress progress

	sending  bool         // requests are on their way to the HSM
	receipts chan receipt // receives one when sending ends
	sender   sync.WaitGroup
}

// followRecalls runs a round of check every poll interval until term ends. The recalls admitted
// during one interval go to the HSM together.
func (m *Manager) followRecalls(term context.Context) {
	ctx, cancel := context.WithCancel(term)
	r := m.newRecalls()
	defer r.sender.Wait()
	defer cancel()
	for r.check(ctx); etc.Sleep(ctx, m.poll); {
		r.check(ctx)
	}
}

func (m *Manager) newRecalls() *recalls {
	return &recalls{
		Manager: m, receipts: make(chan receipt, 1),
		judge:    judge{failed: map[string]time.Time{}, dropped: map[string]droppedRecall{}},
		progress: progress{sources: map[string]*source{}},
	}
}

// decisions are what one round has found to do.
type decisions struct {
	online, unwanted, lost, refused, overdue []ledger.Recall

	failed  []ledger.FailedRecall
	dropped []drop
	mended  []string // the volumes to clear from the list of bad ones

	ask, cancel []*recall
}

// check is one round. It ends the recalls that are over, and asks for the files that
// the HSM is not recalling.
func (r *recalls) check(ctx context.Context) {
	r.round++
	r.takeReceipt() // first, so that the states polled below are newer than the accepted requests
	files, err := r.load(ctx)
	if err != nil {
		return
	}
	trouble := r.pollStates(ctx, files)
	if !r.hsmWorks() {
		r.judge.lastExcuse = r.round
		for _, f := range files {
			f.request.times, f.drops.requested, f.drops.begun = 0, false, false
		}
	}
	r.trackProgress(files, time.Now(), r.hsmWorks())
	r.rotateIfBlocked(files, r.queue.Volumes)
	var d decisions
	// Successes come first, since they decide whether a drop counts as a failure.
	for _, f := range files {
		if f.status.State.Online() {
			r.noteSuccess(f, &d)
		}
	}
	for _, f := range files {
		r.decide(f, trouble, &d)
	}
	r.send(ctx, d.ask, d.cancel)
	r.record(ctx, &d)
}

// load returns the recalls that the ledger lists, oldest first, and forgets the others.
func (r *recalls) load(ctx context.Context) ([]*recall, error) {
	var rows []ledger.File
	var bad []ledger.BadVolume
	err := r.queue.Read(func(v *ledger.View) {
		rows, bad = v.Files(ledger.Recalling, r.queue.Now().Add(time.Hour), -1), v.BadVolumes()
	})
	if err != nil {
		return nil, err
	}
	r.judge.beginRound(bad, r.queue.Now())
	files, byPath := make([]*recall, len(rows)), make(map[string]*recall, len(rows))
	for i, row := range rows {
		f := r.files[row.Path]
		if f == nil {
			last := r.judge.dropped[row.Path]
			delete(r.judge.dropped, row.Path)
			f = &recall{key: r.keyOf(ctx, row), request: last.request, drops: last.drops, stuck: last.stuck, began: row.Since}
			if !last.began.IsZero() && r.jobStillWaits(row.Path, last) {
				f.began = last.began
			}
			f.inherited = r.files == nil && r.traits.HidesRecalls
			f.steadyBegan = time.Now().Add(f.began.Sub(r.queue.Now()))
		} else if f.Jobs == 0 && row.Jobs > 0 {
			f.began = r.queue.Now() // the new jobs get the whole of recall_timeout
		}
		f.File = row
		files[i], byPath[row.Path] = f, f
	}
	r.files = byPath
	return files, nil
}

// jobStillWaits reports whether a job that was set back by a dropped recall waits for the file's next one.
func (r *recalls) jobStillWaits(path string, last droppedRecall) bool {
	var jobs []job.Job
	_ = r.queue.Read(func(v *ledger.View) { // an error only puts the timeout off
		jobs = v.Jobs(v.Find(job.Filter{Path: path, States: []job.State{job.Recalling}}))
	})
	return slices.ContainsFunc(jobs, func(j job.Job) bool { return j.Setbacks > 0 && !j.Submitted.After(last.at) })
}

// keyOf returns f's tape key with the current hints applied. If the ledger has no key, as while
// some DM is too old to store keys, it derives one from a stat of the file.
func (r *recalls) keyOf(ctx context.Context, f ledger.File) job.TapeKey {
	key := f.Tape
	if key.Archived.IsZero() {
		info, _ := r.disk.Stat(f.Path) // the poll finds out if the file has gone
		key.Archived = keyByTime(info).Archived
	}
	return r.placed(ctx, key, f.Path, hsm.Status{})
}

// decide adds to d what to do about one recall. A recall can end only in a round that has polled its state.
func (r *recalls) decide(f *recall, trouble error, d *decisions) {
	idle := !f.status.State.BeingRecalled()
	f.shown = f.shown || !idle
	if f.polled != r.round {
		if f.Jobs > 0 && idle && f.request.due(r.poll) {
			d.ask = append(d.ask, f) // this does no harm if the file has come meanwhile
		} else if f.Jobs == 0 && r.mayCancel(f) {
			d.cancel = append(d.cancel, f)
		}
		return
	}
	refusal := r.refusal(f)
	switch err := r.explainByDisk(f.Path, r.readable(f.Path, f.status, trouble)); {
	case errors.Is(err, job.ErrUnavailable):
		// An outage puts the timeout off. A file that alone gets no state must still time out.
		if why, _ := r.hsm.WhyNoState(f.Path); why != "" && r.late(f) {
			err = job.Errorf(job.ErrFailed, "%s has not recalled %s within %s, and does not tell its state: %s",
				r.traits.Name, f.Path, etc.FormatDuration(r.limits.RecallTimeout.D()), shorten(why))
			d.overdue = append(d.overdue, ledger.Recall{Path: f.Path, Err: job.AsError(err)})
		}
	case err == nil:
		d.online = append(d.online, ledger.Recall{Path: f.Path, Online: true})
	case !errors.Is(err, ErrOffline):
		d.lost = append(d.lost, ledger.Recall{Path: f.Path, Err: job.AsError(err)})
	case refusal != nil:
		d.refused = append(d.refused, ledger.Recall{Path: f.Path, Err: job.AsError(refusal)})
	case r.late(f):
		err = job.Errorf(job.ErrFailed, "%s has not recalled %s%s within %s; look at its tape",
			r.traits.Name, f.Path, fromVolume(f.key), etc.FormatDuration(r.limits.RecallTimeout.D()))
		d.overdue = append(d.overdue, ledger.Recall{Path: f.Path, Err: job.AsError(err)})
	case f.Jobs == 0:
		r.decideUnwanted(f, d)
	case r.mustGiveWay(f):
		r.giveWay(f, d)
	case !idle:
		f.drops.begun = true
		if f.request.at.IsZero() && (f.stuck.count > 0 || r.judge.failedBefore(f)) {
			d.ask = append(d.ask, f) // the recall that the HSM shows may be the old, stuck one
		}
	case r.noteFailure(f, d):
	case f.request.due(r.poll):
		d.ask = append(d.ask, f)
	}
}

func (r *recalls) late(f *recall) bool { return r.overdue(f.began, r.limits.RecallTimeout.D()) }

// decideUnwanted handles a recall that no job wants any more: it cancels it if it may, and otherwise
// waits for it to stop. The file's space stays reserved for as long as the HSM may be filling it,
// unless the recall must give way like any other.
func (r *recalls) decideUnwanted(f *recall, d *decisions) {
	f.drops = drops{}
	if r.mayCancel(f) {
		d.cancel = append(d.cancel, f)
	} else if r.stopped(f) || r.mustGiveWay(f) {
		d.unwanted = append(d.unwanted, ledger.Recall{Path: f.Path})
	}
}

// stopped reports whether the HSM is not recalling a file, nor about to.
func (r *recalls) stopped(f *recall) bool {
	switch {
	case f.status.State.BeingRecalled():
		return false
	case f.cancelled:
		return true
	case !r.traits.HidesRecalls:
		return f.request.due(r.poll)
	case f.accepted || f.inherited:
		return f.shown || f.status.RecallError != "" // being offline proves nothing
	default:
		return f.request.at.IsZero() || !r.sending // no request has reached the HSM
	}
}

// explainByDisk replaces the HSM's error err with that of a stat, if the file or the whole disk
// has gone. Otherwise it returns err.
func (r *recalls) explainByDisk(path string, err error) error {
	if err == nil || errors.Is(err, ErrOffline) {
		return err
	}
	if _, gone := r.disk.Stat(path); errors.Is(gone, job.ErrNotFound) || errors.Is(gone, job.ErrUnavailable) {
		return gone
	}
	return err
}

// record puts a round's findings in the ledger.
func (r *recalls) record(ctx context.Context, d *decisions) {
	r.clearVolumes(ctx, d.mended, false)
	r.end(ctx, d.online, ledger.Retry{}, &r.counts.Online)
	r.end(ctx, d.unwanted, ledger.Retry{}, &r.counts.Cancelled)
	r.end(ctx, d.lost, r.queue.Retry(), &r.counts.Failed)
	r.end(ctx, d.refused, ledger.Retry{}, &r.counts.Failed)
	if r.listOverdue(ctx, d.overdue) == nil {
		r.end(ctx, d.overdue, ledger.Retry{}, &r.counts.TimedOut)
	}
	r.recordFailures(ctx, d.failed)
	r.recordDrops(ctx, d.dropped)
}

func (r *recalls) end(ctx context.Context, ended []ledger.Recall, retry ledger.Retry, count *atomic.Int64) {
	for part := range slices.Chunk(ended, queue.Chunk) {
		r.endBy(ctx, &ledger.Recalled{Files: part, Retry: retry}, part, count)
	}
}

// endBy commits a command that ends these recalls, and forgets them.
func (r *recalls) endBy(ctx context.Context, c ledger.Command, ended []ledger.Recall, count *atomic.Int64) {
	if r.commit(ctx, c) {
		count.Add(int64(len(ended)))
	}
	for _, f := range ended {
		delete(r.files, f.Path)
	}
}

// byVolume groups files by volume, and sorts each group by position, then by archive time. The
// groups are in the order in which their volumes first appear in files.
func byVolume(files []*recall) (groups [][]*recall) {
	index := map[string]int{}
	for _, f := range files {
		i, ok := index[f.key.Volume]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[f.key.Volume] = i
		}
		groups[i] = append(groups[i], f)
	}
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b *recall) int {
			return cmp.Or(cmp.Compare(a.key.Position, b.key.Position), a.key.Archived.Compare(b.key.Archived))
		})
	}
	return groups
}

// fromVolume returns " from volume L00123" for a message, if the volume is known.
func fromVolume(key job.TapeKey) string {
	if key.Volume == "" {
		return ""
	}
	return " from volume " + key.Volume
}
