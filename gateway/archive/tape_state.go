package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gridms/dmf/hsm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// Attributes returns what DMF says of each path, or an error: its state, and
// with all set also the other columns of dmattr. The answer is newer than the
// call, and a file for which a recall has been accepted is never shown as OFL.
// On a plain disk every file is REG. What is not a file is N/A.
func (c *Caller) Attributes(ctx context.Context, paths []string, all bool) ([]hsm.Attributes, []error) {
	answers, errs := make([]hsm.Attributes, len(paths)), make([]error, len(paths))
	paths = slices.Clone(paths)
	var open []int // the files that only DMF knows about
	for i := range paths {
		var info Info
		if paths[i], errs[i] = c.Resolve("", paths[i]); errs[i] == nil {
			info, errs[i] = c.Stat(paths[i])
		}
		switch {
		case errs[i] != nil:
		case !info.mode.IsRegular():
			answers[i] = unmanaged(info, hsm.Unmanaged)
		case c.archive.mover.DMF() == nil:
			answers[i] = unmanaged(info, hsm.DiskOnly)
		default:
			open = append(open, i)
		}
	}

	line := &c.archive.polls.states
	if all {
		line = &c.archive.polls.attributes
	}
	for part := range slices.Chunk(open, queue.Chunk) {
		known := line.ask(ctx, choose(paths, part), func(ctx context.Context, paths []string) map[string]hsm.Attributes {
			return c.archive.askDMF(ctx, paths, all)
		})
		for _, i := range part {
			if answers[i] = maps.Clone(known[paths[i]]); answers[i] == nil {
				if _, errs[i] = c.Stat(paths[i]); errs[i] == nil {
					errs[i] = errNoDMF
				}
			}
		}
	}
	return answers, errs
}

// unmanaged returns the attributes of what DMF has never touched.
func unmanaged(info Info, state hsm.State) hsm.Attributes {
	return hsm.Attributes{
		"bfid": "0", "emask": "0", "fhandle": fmt.Sprint(info.Inode), "flags": "0", "nregn": "0", "owner": fmt.Sprint(info.UID),
		"projid": "0", "sitetag": "0", "size": fmt.Sprint(info.size), "space": fmt.Sprint(info.Blocks * 512), "state": string(state),
	}
}

// askDMF leaves out the files that DMF does not answer for.
func (a *Archive) askDMF(ctx context.Context, paths []string, all bool) map[string]hsm.Attributes {
	// In this order: a job that has ended by now has its effect in DMF's answer.
	staging := a.staging(ctx, paths)
	known := map[string]hsm.Attributes{}
	if all {
		known, _ = a.mover.DMF().PollAttributes(ctx, paths)
	} else {
		states, _ := a.mover.DMF().States(ctx, paths)
		for p, state := range states {
			known[p] = hsm.Attributes{"state": string(state)}
		}
	}
	for _, p := range staging {
		if known[p]["state"] == string(hsm.TapeOnly) {
			known[p]["state"] = string(hsm.Recalling)
		}
	}
	return known
}

// staging returns the files that a job is to recall. DMF hears of them only when
// it is their turn. Without a leader, it goes by what this DM has heard.
func (a *Archive) staging(ctx context.Context, paths []string) (wanted []string) {
	brief, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	_ = a.queue.Sync(brief)
	_ = a.queue.Read(func(v *ledger.View) { // DMF's own word is then all there is
		if !slices.ContainsFunc(v.LiveLanes(), func(l ledger.Tally) bool { return l.Kind == job.Stage }) {
			return
		}
		for _, p := range paths {
			live := job.Filter{Path: p, Kinds: []job.Kind{job.Stage}, States: []job.State{job.Queued, job.Recalling}, Limit: 1}
			if len(v.Find(live)) > 0 {
				wanted = append(wanted, p)
			}
		}
	})
	return wanted
}
