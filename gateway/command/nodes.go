package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

type nodes struct {
	Action  string `arg:"" optional:"" complete:"add,remove" help:"add or remove."`
	DM      string `arg:"" optional:"" name:"dm" complete:"dm" help:"The name of the DM."`
	Address string `arg:"" optional:"" help:"For add, its peer address. Default: the one in the config."`
}

type nodeJSON struct {
	Name     string    `json:"name"`
	Up       bool      `json:"up"`
	Running  int       `json:"running"`
	Role     string    `json:"role"`
	Draining bool      `json:"draining,omitempty"`
	Taking   bool      `json:"taking_jobs"`
	Rate     int64     `json:"bytes_per_second"`
	Address  string    `json:"address,omitempty"`
	Version  string    `json:"version,omitempty"`
	Lag      uint64    `json:"lag"`
	Digest   string    `json:"config_digest,omitempty"`
	Reload   string    `json:"reload_error,omitempty"`
	CanLose  *int      `json:"can_lose,omitempty"` // DMs that the cluster can lose; set only by "nodes"
	Replica  string    `json:"queue_error,omitempty"`
	Disk     string    `json:"disk_error,omitempty"`
	DMF      string    `json:"dmf_error,omitempty"`
	DMFSince time.Time `json:"dmf_error_since,omitzero"`
	Skew     *float64  `json:"clock_skew_seconds,omitempty"`

	State archive.Condition `json:"state"`
}

func publicNode(st archive.Status, n archive.NodeStatus) nodeJSON {
	role := "follower"
	if n.Name == st.Leader {
		role = "leader"
	} else if !n.Voter {
		role = "joining"
	}
	var skew *float64
	if n.Skew != nil {
		skew = new(float64(n.Skew.Milliseconds()) / 1000)
	}
	return nodeJSON{
		Name: n.Name, Up: n.Up, Running: n.Running, Role: role, Draining: n.Draining, Taking: n.Taking, Rate: n.Rate,
		Address: n.Address, Version: n.Version, Lag: n.Lag, Digest: n.Digest, Reload: n.ReloadError,
		Replica: n.Replica, Disk: n.Disk, DMF: n.DMF, DMFSince: n.DMFSince, Skew: skew, State: archive.ConditionOf(st, n),
	}
}

// clockCondition is "ok", or how far a DM's clock is ahead of the cluster's time.
func clockCondition(n archive.NodeStatus) string {
	switch {
	case n.Skew == nil:
		return "-"
	case *n.Skew > archive.MaxSkew:
		return "+" + archive.FormatSkew(*n.Skew)
	case *n.Skew < -archive.MaxSkew:
		return "-" + archive.FormatSkew(-*n.Skew)
	}
	return "ok"
}

func tolerance(st archive.Status) string {
	switch {
	case st.Leader == "":
		return "there is no leader, so this may be stale"
	case st.CanLose <= 0:
		return "no spare DM: one failure stops the cluster"
	}
	return "the cluster can lose " + count(st.CanLose, "DM")
}

func (c *nodes) run(ctx context.Context, s *session) (err error) {
	switch {
	case c.Action == "add" && c.DM != "":
		err = s.caller.Administration().AddNode(ctx, c.DM, c.Address)
	case c.Action == "remove" && c.DM != "" && c.Address == "":
		err = s.caller.Administration().RemoveNode(ctx, c.DM)
	case c.Action != "":
		err = usage(`use "nodes", "nodes add DM [HOST:PORT]" or "nodes remove DM"`)
	}
	if err != nil {
		return err
	}
	st, err := s.status(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"DM", "ROLE", "STATE", "JOBS", "LAG", "VERSION", "CONFIG", "ADDRESS", "CLOCK"}}
	for _, n := range st.Nodes {
		p := publicNode(st, n)
		p.CanLose = new(max(st.CanLose, 0))
		if s.json {
			s.emit(p)
		}
		rows = append(rows, []string{
			n.Name, p.Role, string(p.State), strconv.Itoa(n.Running), strconv.FormatUint(n.Lag, 10),
			Clip(cmp.Or(n.Version, "-"), 20), fmt.Sprintf("%.9s", cmp.Or(n.Digest, "-")), cmp.Or(n.Address, "-"), clockCondition(n),
		})
	}
	if !s.json {
		s.columns(rows)
		s.printf("%s", tolerance(st))
	}
	return nil
}

type drain struct {
	DM   string `arg:"" name:"dm" complete:"dm" help:"The name of the DM."`
	Wait bool   `help:"Wait until it has handed over the lead and finished its transfers. Exit 0 only if stopping it is then safe."`
}

type drainJSON struct {
	Node     string `json:"node"`
	Draining bool   `json:"draining"`
	Safe     *bool  `json:"safe_to_stop,omitempty"`
	Message  string `json:"message"`
}

func (s *session) drained(d drainJSON) { s.report(d, "%s", d.Message) }

func (c *drain) run(ctx context.Context, s *session) error {
	if err := s.caller.Administration().Drain(ctx, c.DM, true); err != nil {
		return err
	}
	if !c.Wait {
		s.drained(drainJSON{Node: c.DM, Draining: true, Message: c.DM + " takes no new jobs"})
		return nil
	}
	st, n, err := c.awaitIdle(ctx, s)
	if err != nil {
		return err
	}
	safe, message := safeToStop(st, n)
	if safe || s.json {
		s.drained(drainJSON{c.DM, true, &safe, message})
	}
	if !safe {
		s.warnf("%s", message)
		return exitStatus(job.ErrFailed.Exit())
	}
	return nil
}

// leaderlessLimit is how long "drain --wait" waits while there is no leader. Draining the leader
// itself causes an election.
const leaderlessLimit = 15 * time.Second

// awaitIdle waits until the DM runs no jobs and does not lead. It also waits long enough for a DM that
// stopped just before this command to show as down.
func (c *drain) awaitIdle(ctx context.Context, s *session) (st archive.Status, n archive.NodeStatus, err error) {
	began := time.Now()
	for lastLed := began; ; {
		if st, err = s.status(ctx); err != nil {
			return st, n, err
		}
		i := slices.IndexFunc(st.Nodes, func(n archive.NodeStatus) bool { return n.Name == c.DM })
		if i < 0 || !st.Nodes[i].Draining {
			return st, n, job.Errorf(job.ErrFailed, "%s was undrained or removed meanwhile", c.DM)
		}
		n = st.Nodes[i]
		hasSuccessor := slices.ContainsFunc(st.Nodes, func(other archive.NodeStatus) bool { return other.Voter && other.Taking && !other.Draining })
		idle := n.Running == 0 && (st.Leader != n.Name || !hasSuccessor)
		switch {
		case st.Leader != "" && idle && (len(st.Nodes) == 1 || st.AllHeardSince(began)):
			return st, n, nil
		case st.Leader != "":
			lastLed = time.Now()
		case time.Since(lastLed) > leaderlessLimit:
			return st, n, job.Errorf(job.ErrUnavailable, "there is no leader, so it is not known whether stopping %s is safe", c.DM)
		}
		if s.io.Terminal {
			s.draw(fmt.Sprintf("%s runs %s; the leader is %s", n.Name, count(n.Running, "job"), cmp.Or(st.Leader, "being elected")))
		}
		if !etc.Sleep(ctx, redraw) {
			return st, n, ctx.Err()
		}
	}
}

// safeToStop reports whether the drained, idle DM n can be stopped without costing the others their quorum. It
// does not count on other drained DMs, since whoever drained them may have been told the same.
func safeToStop(st archive.Status, n archive.NodeStatus) (safe bool, message string) {
	var drained []string
	for _, other := range st.Nodes {
		if other.Name != n.Name && other.Up && other.Voter && other.Draining {
			drained = append(drained, other.Name)
		}
	}
	switch {
	case len(st.Nodes) == 1:
		return true, n.Name + " is drained and safe to stop; it is the only DM, so the queue rests until it is back"
	case n.Up && n.Voter && st.CanLose < 1:
		return false, n.Name + ` is drained, but do not stop it: the others would have no quorum; see "nodes"`
	case n.Up && n.Voter && st.CanLose-len(drained) < 1:
		return false, fmt.Sprintf("%s is drained, but do not stop it: the others would have no quorum once %s, also drained, is stopped; undrain that first",
			n.Name, strings.Join(drained, " or "))
	}
	return true, n.Name + " is drained and safe to stop"
}

type undrain struct {
	DM string `arg:"" name:"dm" complete:"dm" help:"The name of the DM."`
}

func (c *undrain) run(ctx context.Context, s *session) error {
	if err := s.caller.Administration().Drain(ctx, c.DM, false); err != nil {
		return err
	}
	s.drained(drainJSON{Node: c.DM, Message: c.DM + " may take jobs again"})
	return nil
}
