package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// What the screen shows at most; --json has all.
const (
	maxWaits      = 6
	maxFailingFES = 4
)

type status struct {
	IDs  []string `arg:"" optional:"" name:"id" help:"Show these jobs, each with its history and why it waits."`
	Name string   `placeholder:"N" help:"Show the jobs of this name as one, with progress and ETA."`
}

// A screen is what status prints.
type screen struct {
	Node     string     `json:"node"`
	Leader   string     `json:"leader,omitempty"`
	Stale    bool       `json:"stale,omitempty"`
	Problems []string   `json:"problems,omitempty"`
	Nodes    []nodeJSON `json:"nodes"`
	CanLose  int        `json:"can_lose"`

	Slots       int    `json:"slots"`
	SlotsUsed   int    `json:"slots_used"`
	SlotsReason string `json:"slots_reason,omitempty"`
	Rate        int64  `json:"bytes_per_second"`

	Disk struct {
		Free     int64 `json:"free"`
		Reserved int64 `json:"reserved"`
		Total    int64 `json:"total"`
		KeepFree int64 `json:"keep_free"`
	} `json:"disk"`

	Jobs    map[job.State]int `json:"jobs"`
	Waiting []waitJSON        `json:"waiting,omitempty"`
	Pauses  []archive.Pause   `json:"pauses,omitempty"`
	Boosts  map[string]int    `json:"boosts,omitempty"` // by FES node
}

type waitJSON struct {
	Kind   job.Kind  `json:"kind"`
	User   string    `json:"user"`
	Jobs   int       `json:"jobs"`
	Bytes  int64     `json:"bytes"`
	Oldest time.Time `json:"oldest"`
	Reason string    `json:"reason"`
}

func (c *status) run(ctx context.Context, s *session) error {
	ids, err := parseIDs(c.IDs)
	switch {
	case err != nil:
		return err
	case len(ids) > 0 && c.Name != "":
		return usage("give job ids or --name, not both")
	case len(ids) > 0:
		return s.showJobs(ctx, ids)
	case c.Name != "":
		return s.showSet(ctx, c.Name)
	}
	st, err := s.status(ctx)
	if err != nil {
		return err
	}
	if sc := newScreen(st); s.json {
		s.emit(sc)
	} else {
		sc.print(s, st)
	}
	return nil
}

func (s *session) status(ctx context.Context) (archive.Status, error) {
	v, err := s.caller.View(ctx)
	if err != nil {
		return archive.Status{}, err
	}
	return v.Status(ctx)
}

func newScreen(st archive.Status) screen {
	sc := screen{
		Node: st.Node, Leader: st.Leader, Stale: st.Leader == "", Problems: problems(st), CanLose: max(st.CanLose, 0),
		Slots: st.Slots, SlotsUsed: st.Transfers, SlotsReason: st.SlotsReason, Rate: st.Rate,
		Nodes: []nodeJSON{}, Jobs: map[job.State]int{}, Pauses: st.Pauses, Boosts: map[string]int{},
	}
	sc.Disk.Free, sc.Disk.Reserved, sc.Disk.Total, sc.Disk.KeepFree = st.Free, st.Reserved, st.Total, st.KeepFree
	for _, n := range st.Nodes {
		sc.Nodes = append(sc.Nodes, publicNode(st, n))
	}
	for _, state := range job.States() {
		sc.Jobs[state] = 0
	}
	for _, l := range st.Lanes {
		sc.Jobs[l.State] += l.Jobs
	}
	for _, f := range st.FES {
		if f.Boost != 0 {
			sc.Boosts[f.Name] = f.Boost
		}
	}
	for _, w := range st.Waits {
		i := slices.IndexFunc(sc.Waiting, func(o waitJSON) bool { return o.Kind == w.Kind && o.User == w.User && o.Reason == w.Reason })
		if i < 0 {
			i, sc.Waiting = len(sc.Waiting), append(sc.Waiting, waitJSON{Kind: w.Kind, User: w.User, Oldest: w.Oldest, Reason: w.Reason})
		}
		sum := &sc.Waiting[i]
		if sum.Jobs, sum.Bytes = sum.Jobs+w.Jobs, sum.Bytes+w.Bytes; w.Oldest.Before(sum.Oldest) {
			sum.Oldest = w.Oldest
		}
	}
	return sc
}

// problems lists what an operator has to look at, the gravest first.
func problems(st archive.Status) (all []string) {
	add := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	if st.Leader == "" {
		add("no leader: %s last heard of one %s, so this is stale and nothing can be changed", st.Node, ago(st.Heard))
	}
	if st.Trouble != "" {
		add("the queue on %s: %s", st.Node, st.Trouble)
	}
	for _, n := range st.Nodes {
		switch {
		case !n.Up && st.Leader != "":
			add("%s is down", n.Name)
		case n.Up && n.Replica != "" && n.Name != st.Node:
			add("the queue on %s: %s", n.Name, n.Replica)
		}
		if n.Up && n.Disk != "" {
			add("the shared disk on %s: %s", n.Name, n.Disk)
		}
		if n.Up && n.DMF != "" {
			add("DMF fails on %s since %s (%s): %s", n.Name, when(n.DMFSince), ago(n.DMFSince), n.DMF)
		}
	}
	if st.Total > 0 && st.Free <= st.KeepFree {
		add("the shared disk is full: %s are free, and keep_free is %s", etc.FormatBytes(st.Free), etc.FormatBytes(st.KeepFree))
	}
	digests := map[string]bool{}
	for _, n := range st.Nodes {
		if n.Up && n.Digest != "" {
			digests[n.Digest] = true
		}
	}
	if len(digests) > 1 {
		add(`the DMs run different configs; see "nodes"`)
	}
	var more []string
	shown := 0
	for _, f := range st.FES {
		if f.Failures == 0 || f.Name == "" {
			continue
		}
		if shown++; shown > maxFailingFES {
			more = append(more, f.Name)
		} else {
			add("%s has had %s in a row, the last %s: %s", f.Name, count(f.Failures, "failure"), ago(f.LastFailure), f.LastError)
		}
	}
	if len(more) > 0 {
		add("also failing: %s", strings.Join(more, ", "))
	}
	return all
}

func (sc screen) print(s *session, st archive.Status) {
	for _, p := range sc.Problems {
		s.field("PROBLEM", "%s", p)
	}
	for _, p := range sc.Pauses {
		s.field("PAUSED", "%s", scopeOf(p))
	}
	if len(sc.Problems)+len(sc.Pauses) > 0 {
		s.printf("")
	}
	s.field("leader", "%s; %s", cmp.Or(sc.Leader, "none"), tolerance(st))
	label, width, dmf := "DMs", 0, "no fault seen"
	for _, n := range st.Nodes {
		width = max(width, len(n.Name))
	}
	for _, n := range st.Nodes {
		s.field(label, "%-*s  %-8s %3d running  %10s", width, n.Name, condition(st, n), n.Running, rate(float64(n.Rate)))
		if label = ""; n.Up && n.DMF != "" {
			dmf = "failing; see above"
		}
	}
	s.field("DMF", "%s; %s being recalled, %d waiting for tape", dmf, count(sc.Jobs[job.Recalling], "job"), sc.Jobs[job.Archiving])
	if st.Total == 0 {
		s.field("disk", "not measured")
	} else {
		s.field("disk", "%s free of %s, %s reserved, keep_free %s",
			etc.FormatBytes(st.Free), etc.FormatBytes(st.Total), etc.FormatBytes(st.Reserved), etc.FormatBytes(st.KeepFree))
	}
	s.field("slots", "%d of %d in use, %s", sc.SlotsUsed, sc.Slots, rate(float64(sc.Rate)))
	if sc.SlotsReason != "" {
		s.field("", "%s", sc.SlotsReason)
	}
	for _, f := range st.FES {
		if f.Boost != 0 {
			s.field("boost", "%s by %d", f.Name, f.Boost)
		}
	}
	s.field("jobs", "%s", byState(sc.Jobs))
	label = "waiting"
	for _, w := range sc.Waiting[:min(len(sc.Waiting), maxWaits)] {
		s.field(label, "%s of %s, the oldest from %s: %s", count(w.Jobs, string(w.Kind)+" job"), w.User, ago(w.Oldest), w.Reason)
		label = ""
	}
}
