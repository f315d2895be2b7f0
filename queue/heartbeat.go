package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"gridms/etc/bytejson"
	"gridms/queue/job"
	"gridms/queue/sched"
)

const (
	// BeatInterval is how often a DM should call Heartbeat.
	BeatInterval = 250 * time.Millisecond

	// A DM that has been silent for downAfter gets no new jobs. It keeps its running jobs until its lease ends.
	downAfter = 2 * time.Second
)

// Vitals are what a DM's mover says of itself.
type Vitals struct {
	Ready    bool       `json:"ready"` // the DM considers itself able to take jobs
	Attempts []Progress `json:"attempts,omitempty"`
	Moved    int64      `json:"moved"` // bytes, since it started
	Load     float64    `json:"load"`

	FESRates map[string]int64 `json:"fes_rates,omitempty"` // bytes a second, of the FES nodes that are busy

	// DiskPrompt says that the shared disk has lately answered every probe of this DM without delay.
	DiskPrompt bool `json:"disk_prompt,omitempty"`

	Disk     string    `json:"disk,omitempty"` // what is wrong with the shared disk
	DMF      string    `json:"dmf,omitempty"`  // what is wrong with the HSM's commands
	DMFSince time.Time `json:"dmf_since,omitzero"`
	Hints    string    `json:"hints,omitempty"` // what is wrong with the tape hints

	Unanswered string `json:"unanswered,omitempty"` // the files to which the HSM keeps giving no state

	RoundTrips map[string]time.Duration `json:"round_trips,omitempty"` // to the FES nodes that are distant
}

// Progress is how far one attempt has come.
type Progress struct {
	job.Attempt
	Done    int64         `json:"done"`
	Written int64         `json:"written,omitempty"` // to the shared disk
	Idle    time.Duration `json:"idle,omitempty"`    // spent waiting for the FES node, since the last byte
}

// A pulse is one heartbeat. It goes to the leader's memory, never to the log.
type pulse struct {
	Node    string    `json:"node"`
	Version string    `json:"version"`
	Digest  string    `json:"digest"`
	Index   uint64    `json:"index"`
	Replica string    `json:"replica,omitempty"` // why its replica has halted
	Clock   time.Time `json:"clock,omitzero"`    // its wall clock; a DM of the previous release sends none
	Vitals

	ReloadError      string `json:"reload_error,omitempty"`
	CertificateError string `json:"certificate_error,omitempty"`

	// The leader fills these in.
	Up   bool           `json:"up"`
	Lag  uint64         `json:"lag"`
	Rate int64          `json:"rate"`
	Skew *time.Duration `json:"skew,omitempty"`
}

// An overview is the leader's in-memory state of the site. It is the reply to every heartbeat,
// so that each DM can show the whole site without another request.
type overview struct {
	Leader string           `json:"leader"`
	Nodes  map[string]pulse `json:"nodes"`
	Takers []string         `json:"takers"` // the DMs that may be given jobs

	Steady *steadyTime   `json:"steady,omitempty"`
	Jump   time.Duration `json:"jump,omitempty"`

	Slots       int           `json:"slots"`
	SlotsReason string        `json:"slots_reason,omitempty"`
	SlotsHome   int           `json:"slots_home,omitempty"` // the slot count from which the next leader starts tuning
	SlotsUsed   int           `json:"slots_used,omitempty"` // as of the last plan; 0 unless transfers share a slot
	Space       space         `json:"space"`
	Reservation sched.Memory  `json:"reservation,omitzero"`
	Yields      []job.Attempt `json:"yields,omitempty"`
	NoRoom      string        `json:"no_room,omitempty"`
	NotOnTape   *NotOnTape    `json:"not_on_tape,omitempty"`

	received time.Time
	rollCall time.Time // since when this leader has been seen to await a DM's first heartbeat
}

// Heartbeat tells the leader how this DM is. Success renews the lease of each attempt in v, as
// of the time of the call. It returns the attempts that should stop, because they are stalled
// and other jobs wait for their slots.
func (q *Queue) Heartbeat(ctx context.Context, v Vitals) ([]job.Attempt, error) {
	settings := q.Settings()
	p := pulse{
		Node: q.node, Version: q.version, Digest: settings.Digest, ReloadError: settings.ReloadError, CertificateError: settings.CertificateError,
		Index: q.ledger.Applied(), Clock: q.wall(), Vitals: v,
	}
	halted := q.cluster.Trouble()
	if halted != nil {
		p.Replica = halted.Error()
	}
	question, err := bytejson.Marshal(p)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, downAfter)
	defer cancel()
	asked := time.Now()
	answer, err := q.cluster.Ask(ctx, question)
	if err != nil {
		return nil, err
	}
	o := &overview{received: time.Now()}
	if err := bytejson.Unmarshal(answer, o); err != nil {
		return nil, err
	}
	if o.Steady != nil && o.Leader != q.node {
		q.steady.set(*o.Steady, time.Since(asked))
	}
	o.noteRollCall(q.overview.Load())
	q.overview.Store(o)
	return o.Yields, halted
}

func (q *Queue) answer(_ context.Context, question []byte) ([]byte, error) {
	t := q.term.Load()
	if t == nil {
		return nil, errors.New("this DM does not lead")
	}
	var p pulse
	if err := bytejson.Unmarshal(question, &p); err != nil {
		return nil, err
	}
	t.hear(p)
	return bytejson.Marshal(t.overview())
}

func (o *overview) fresh() bool { return o.Leader != "" && time.Since(o.received) < downAfter }

// slotsUsed returns how many slots are in use, given the ledger's count of transfers.
func (o *overview) slotsUsed(transfers int) int {
	if o.SlotsUsed == 0 {
		return transfers
	}
	return min(transfers, o.SlotsUsed)
}

// roundTrips returns the round-trip time to each distant FES node, from the nearest DM that reports one.
func (o *overview) roundTrips() map[string]time.Duration {
	all := map[string]time.Duration{}
	for _, n := range o.Nodes {
		for fes, took := range n.RoundTrips {
			if least, ok := all[fes]; n.Up && (!ok || took < least) {
				all[fes] = took
			}
		}
	}
	return all
}

func (o *overview) progress() map[job.Attempt]Progress {
	all := map[job.Attempt]Progress{}
	for _, n := range o.Nodes {
		for _, p := range n.Attempts {
			all[p.Attempt] = p
		}
	}
	return all
}

// noDisk returns an error only if it is certain that no DM has the shared disk.
func (o *overview) noDisk() error {
	for _, n := range o.Nodes {
		if n.Disk == "" && (n.Up || n.Version == "") { // no Version: the leader has not heard from this DM yet
			return nil
		}
	}
	if why := o.Nodes[o.Leader].Disk; why != "" && o.fresh() {
		return job.Errorf(job.ErrUnavailable, "no DM has the shared disk: %s", why)
	}
	return nil
}

// DiskWorksElsewhere reports whether another DM takes jobs and has Vitals.DiskPrompt, as of the last heartbeats.
func (q *Queue) DiskWorksElsewhere() bool {
	o := q.overview.Load()
	return o.fresh() && slices.ContainsFunc(o.Takers, func(name string) bool { return name != q.node && o.Nodes[name].DiskPrompt })
}

// Progress returns the bytes done by each running job, as of the last heartbeats.
func (q *Queue) Progress(context.Context) map[job.ID]int64 {
	done, latest := map[job.ID]int64{}, map[job.ID]int{}
	for a, p := range q.overview.Load().progress() {
		if a.N > latest[a.Job] {
			done[a.Job], latest[a.Job] = p.Done, a.N
		}
	}
	return done
}
