package command

import (
	"context"
	"time"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

type status struct {
	IDs  []string `arg:"" optional:"" name:"id" help:"Show these jobs, each with its history and why it waits."`
	Name string   `placeholder:"N" help:"Show the jobs of this name as one, with progress and ETA."`
	FES  string   `name:"fes" placeholder:"FES" complete:"fes" help:"Show this FES node: last contact, success and error, its backlog, and what blocks it."`
	All  bool     `help:"Leave nothing out to fit the screen."`
}

// The values of overview.DMF.
const (
	dmfNone    = "none" // a plain disk
	dmfHealthy = "healthy"
	dmfFailing = "failing"
)

// An overview is what status prints.
type overview struct {
	Node     string     `json:"node"`
	Leader   string     `json:"leader,omitempty"`
	Stale    bool       `json:"stale,omitempty"`
	Problems []string   `json:"problems,omitempty"`
	Nodes    []nodeJSON `json:"nodes"`
	CanLose  int        `json:"can_lose"`
	DMF      string     `json:"dmf"`

	Health archive.Health `json:"health"`

	DamagedFiles int `json:"damaged_files"`
	BadVolumes   int `json:"bad_volumes"`

	Scrub *scrubJSON `json:"scrub,omitempty"`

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

	Trash *trashSizeJSON `json:"trash,omitempty"`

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
	case len(ids) > 0 && c.Name+c.FES != "", c.Name != "" && c.FES != "":
		return usage("give only one of job ids, --name and --fes")
	case c.FES != "":
		return s.showFES(ctx, c.FES, c.All)
	case len(ids) > 0:
		return s.showJobs(ctx, ids)
	case c.Name != "":
		return s.showSet(ctx, c.Name)
	}
	v, err := s.caller.View(ctx)
	if err != nil {
		return err
	}
	st, health, err := v.StatusAndHealth(ctx)
	if err != nil {
		return err
	}
	if o := newOverview(st, health, v.HasDMF()); s.json {
		s.emit(o)
	} else {
		s.show(o.page(st), c.All)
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

func newOverview(st archive.Status, health archive.Health, hasDMF bool) overview {
	o := overview{
		DMF: dmfHealthy, DamagedFiles: st.DamagedFiles, BadVolumes: len(st.BadVolumes), Waiting: sumWaits(st.Waits),
		Node: st.Node, Leader: st.Leader, Stale: st.Leader == "", CanLose: max(st.CanLose, 0),
		Health: health, Problems: archive.Sentences(health.Problems),
		Slots: st.Slots, SlotsUsed: st.Transfers, SlotsReason: st.SlotsReason, Rate: st.Rate,
		Nodes: []nodeJSON{}, Jobs: map[job.State]int{}, Pauses: st.Pauses, Boosts: map[string]int{},
	}
	o.Trash = publicTrashSize(st)
	o.Scrub = publicScrub(st.Scrub)
	o.Disk.Free, o.Disk.Reserved, o.Disk.Total, o.Disk.KeepFree = st.Free, st.Reserved, st.Total, st.KeepFree
	for _, n := range st.Nodes {
		o.Nodes = append(o.Nodes, publicNode(st, n))
		if n.Up && n.DMF != "" {
			o.DMF = dmfFailing
		}
	}
	if !hasDMF {
		o.DMF = dmfNone
	}
	for _, state := range job.States() {
		o.Jobs[state] = 0
	}
	for _, l := range st.Totals {
		o.Jobs[l.State] += l.Jobs
	}
	for _, f := range st.FES {
		if f.Boost != 0 {
			o.Boosts[f.Name] = f.Boost
		}
	}
	return o
}

// sumWaits merges lanes with archive.JoinWaits, so that a user's waiting jobs are totalled by reason.
func sumWaits(lanes []archive.Wait) (sums []waitJSON) {
	for _, w := range archive.JoinWaits(lanes) {
		sums = append(sums, waitJSON{Kind: w.Kind, User: w.User, Jobs: w.Jobs, Bytes: w.Bytes, Oldest: w.Oldest, Reason: w.Reason})
	}
	return sums
}
