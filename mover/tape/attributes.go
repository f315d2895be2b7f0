package tape

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// syncTimeout is how long a user's state query waits for this replica to catch up with the leader.
const syncTimeout = 2 * time.Second

// Down returns job.ErrUnavailable while the HSM's daemon does not answer this DM.
func (m *Manager) Down() error {
	if m.hsm.Answers() {
		return nil
	}
	return m.noAnswer()
}

// noAnswer is shown to users in place of the HSM's own errors, which may name other
// users' files.
func (m *Manager) noAnswer() error {
	return job.Errorf(job.ErrUnavailable, `%s does not answer, or refuses; see "status", and repeat the command`, m.traits.Name)
}

// Attributes returns, for each path, its attributes or an error. The attributes are only the
// state unless all is set. They come from a query that starts after this call. A file that a
// stage job is going to recall is shown as hsm.Recalling, never as hsm.TapeOnly.
func (m *Manager) Attributes(ctx context.Context, paths []string, all bool) ([]hsm.Attributes, []error) {
	answers, errs := make([]hsm.Attributes, len(paths)), make([]error, len(paths))
	known := m.shownAttributes(ctx, paths, all)
	for i, p := range paths {
		answers[i] = maps.Clone(known[p])
		if answers[i] != nil {
			continue
		}
		_, errs[i] = m.disk.StatWithoutRecord(p)
		if errs[i] == nil {
			errs[i] = m.noAnswer()
		}
	}
	return answers, errs
}

// shownAttributes returns the attributes as users see them. It omits files that the HSM gave no answer for.
func (m *Manager) shownAttributes(ctx context.Context, paths []string, all bool) map[string]hsm.Attributes {
	known := make(map[string]hsm.Attributes, len(paths))
	for part := range slices.Chunk(paths, queue.Chunk) {
		// Read the queue first, so that the HSM's answer reflects any stage job that has already ended.
		staging := m.staging(ctx, part)
		m.pollInto(ctx, known, part, all)
		for _, p := range staging {
			if hsm.State(known[p]["state"]) == hsm.TapeOnly {
				known[p] = maps.Clone(known[p])
				known[p]["state"] = string(hsm.Recalling)
			}
		}
	}
	return known
}

func (m *Manager) pollInto(ctx context.Context, known map[string]hsm.Attributes, paths []string, all bool) {
	if all {
		if found, err := m.hsm.PollAttributes(ctx, paths); !errors.Is(err, hsm.ErrUnsupported) {
			maps.Copy(known, found)
			return
		}
	}
	states, _ := m.hsm.PollStates(ctx, paths) // the caller reports each file that got no state
	for p, state := range states {
		known[p] = hsm.Attributes{"state": string(state)}
		if all && state == hsm.TapeOnly {
			known[p]["space"] = "0" // a stat would not say so on ScoutFS, which counts offline blocks
		}
	}
}

// staging returns the paths that have an unfinished stage job. The HSM does not know of such a recall until
// the scheduler admits it. If there is no leader, the answer comes from this DM's possibly stale replica.
func (m *Manager) staging(ctx context.Context, paths []string) []string {
	if !m.HasTape() {
		return nil // not worth a round trip to the leader
	}
	brief, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	_ = m.queue.Sync(brief)
	return m.stagingNow(paths)
}

// stagingNow is staging from this DM's replica as it is, without asking the leader.
func (m *Manager) stagingNow(paths []string) (wanted []string) {
	if !slices.ContainsFunc(m.queue.Census().Totals(), func(t ledger.Total) bool { return t.Kind == job.Stage && !t.State.Finished() }) {
		return nil
	}
	_ = m.queue.Read(func(v *ledger.View) { // on a failure, the HSM's state is shown unchanged
		for _, p := range paths {
			live := job.Filter{Path: p, Kinds: []job.Kind{job.Stage}, States: []job.State{job.Queued, job.Recalling}, Limit: 1}
			if len(v.Find(live)) > 0 {
				wanted = append(wanted, p)
			}
		}
	})
	return wanted
}

// Tag sets the site tag of files, reads the tags back, and returns an error for each file that
// lacks the new tag. The check matters because a site may use a tag to request a second tape copy.
func (m *Manager) Tag(ctx context.Context, paths []string, tag uint32) []error {
	if errors.Is(m.hsm.Tag(ctx, paths, tag), hsm.ErrUnsupported) {
		refusal := job.Errorf(job.ErrImpossible, "this site lets no tags be set; that takes the key dmtag in [dmf]")
		return slices.Repeat([]error{refusal}, len(paths))
	}
	answers, errs := m.Attributes(ctx, paths, true)
	for i := range paths {
		if got := answers[i]["sitetag"]; errs[i] == nil && got != fmt.Sprint(tag) {
			errs[i] = job.Errorf(job.ErrFailed, "%s did not set the tag, which is still %s; the log of this DM says more", m.traits.Name, got)
		}
	}
	return errs
}
