package archive

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/queue"
)

// lockoutWindow is how long a refused login counts as a problem of the site. A
// node that still needs to log in will have tried again by then.
const lockoutWindow = time.Hour

// Problems lists what needs an operator. It starts with one problem of each kind, the gravest
// first, so that many of one kind do not hide the others.
func Problems(st Status) (all []string) {
	groups := slices.Concat(clusterProblems(st), nodeProblems(st), tapeProblems(st), quotaProblems(st), fesProblems(st))
	groups = append(groups, scrubProblems(st.Scrub))
	for _, group := range groups {
		all = append(all, group[:min(len(group), 1)]...)
	}
	for _, group := range groups {
		all = append(all, group[min(len(group), 1):]...)
	}
	return all
}

// A problemGroup holds the messages for one kind of problem.
type problemGroup []string

func (p *problemGroup) addf(format string, args ...any) {
	*p = append(*p, fmt.Sprintf(format, args...))
}

func clusterProblems(st Status) []problemGroup {
	var leader, queue, down, full, noRoom problemGroup
	if st.Leader == "" && st.Heard.IsZero() {
		leader.addf("no leader: %s has not heard of one yet, so this is stale and nothing can be changed", st.Node)
	} else if st.Leader == "" {
		leader.addf("no leader: %s last heard of one %s, so this is stale and nothing can be changed", st.Node, Ago(st.Heard))
	}
	if st.Trouble != "" {
		queue.addf("the queue on %s: %s", st.Node, st.Trouble)
	}
	var silent []string
	for _, n := range st.Nodes {
		if !n.Up && st.Leader != "" {
			silent = append(silent, n.Name)
		}
	}
	if len(silent) == 1 {
		down.addf("%s is down", silent[0])
	} else if len(silent) > 1 {
		down.addf("%d DMs are down: %s", len(silent), strings.Join(silent, ", "))
	}
	if st.Total > 0 && st.Free <= st.KeepFree {
		full.addf("the shared disk is full: %s are free, and keep_free is %s", etc.FormatBytes(st.Free), etc.FormatBytes(st.KeepFree))
	}
	if st.NoRoom != "" && st.Leader != "" {
		noRoom.addf("the shared disk is short of space, and no room can be made: %s", st.NoRoom)
	}
	return []problemGroup{leader, queue, damageProblems(st), down, noRoom, full}
}

func damageProblems(st Status) (p problemGroup) {
	if st.DamagedFiles > 1 {
		p.addf(`%d archived files are damaged; "damaged" lists them`, st.DamagedFiles)
	}
	for _, d := range st.Damaged {
		p.addf("%s is damaged: %s; store a good copy under that name", d.Path, d.Cause)
	}
	return p
}

func nodeProblems(st Status) []problemGroup {
	var replicas, disks, dmf, clocks, configs problemGroup
	digests := map[string]bool{}
	for _, n := range st.Nodes {
		if !n.Up {
			continue
		}
		if n.Replica != "" && n.Name != st.Node {
			replicas.addf("the queue on %s: %s", n.Name, n.Replica)
		}
		if n.Disk != "" {
			disks.addf("the shared disk on %s: %s", n.Name, n.Disk)
		}
		if n.DMF != "" {
			dmf.addf("%s fails on %s since %s (%s): %s", st.HSM, n.Name, n.DMFSince.Local().Format(time.DateTime), Ago(n.DMFSince), n.DMF)
		}
		if n.Skew != nil && n.Skew.Abs() > queue.MaxSkew {
			clocks.addf("the clock of %s is %s the cluster's time; synchronize the clocks of all DMs", n.Name, DescribeSkew(*n.Skew))
		}
		if n.Digest != "" {
			digests[n.Digest] = true
		}
	}
	if st.Jump != 0 {
		clocks.addf("the cluster's time has jumped within the last hour, to %s what it was; nothing expires early for that, but see that the clocks are right", DescribeSkew(st.Jump))
	}
	if len(digests) > 1 {
		configs.addf(`the DMs run different configs; see "nodes"`)
	}
	return []problemGroup{replicas, disks, dmf, clocks, configs}
}

func fesProblems(st Status) []problemGroup {
	var failing, lockedOutNodes problemGroup
	var failingNames, lockedOutNames []string
	for _, f := range st.FES {
		if f.Failures > 0 && f.Name != "" {
			failing, failingNames = append(failing, failures(f)), append(failingNames, f.Name)
		}
		if lockedOut(f) && time.Since(f.Calls.RefusedLogin.At) < lockoutWindow {
			lockedOutNodes, lockedOutNames = append(lockedOutNodes, lockout(f)), append(lockedOutNames, f.Name)
		}
	}
	withSummary := func(p problemGroup, format string, names []string) problemGroup {
		if len(names) < 3 {
			return p
		}
		return slices.Insert(p, 0, fmt.Sprintf(format, len(names), strings.Join(names, ", ")))
	}
	return []problemGroup{
		withSummary(failing, "%d FES nodes are failing: %s", failingNames),
		withSummary(lockedOutNodes, "%d FES nodes cannot log in: %s", lockedOutNames),
	}
}

func failures(f FES) string {
	text := fmt.Sprintf("%s has had %d failures in a row, the last %s", f.Name, f.Failures, Ago(f.LastFailure))
	if f.Failures == 1 {
		text = fmt.Sprintf("%s had a failure %s", f.Name, Ago(f.LastFailure))
	}
	return because(text, f.LastError)
}

// lockedOut reports whether the node's last login was refused.
func lockedOut(f FES) bool { return f.Calls.RefusedLogin.At.After(f.Calls.Login.At) }

func lockout(f FES) string {
	return because(fmt.Sprintf("%s was refused its last login, %s", f.Name, Ago(f.Calls.RefusedLogin.At)), f.Calls.RefusedLogin.What)
}

func because(text, why string) string {
	if why == "" {
		return text
	}
	return text + ": " + why
}

// DescribeSkew returns "25s behind" or "15d ahead of".
func DescribeSkew(skew time.Duration) string {
	if skew < 0 {
		return FormatSkew(-skew) + " behind"
	}
	return FormatSkew(skew) + " ahead of"
}

// FormatSkew rounds a positive skew to seconds, or to minutes if it is large.
func FormatSkew(skew time.Duration) string {
	if skew > 5*time.Minute {
		return etc.FormatDuration(skew.Round(time.Minute))
	}
	return etc.FormatDuration(skew.Round(time.Second))
}

// Ago returns "3m20s ago".
func Ago(t time.Time) string {
	return etc.FormatAge(t) + " ago"
}
