package archive

import (
	"fmt"
	"slices"
)

// Health is the one judgement of the site that status, the dashboard and the metrics show.
type Health struct {
	Verdict Verdict `json:"verdict"`

	// Problems starts with one problem of each kind, the gravest first, so that many of one kind do not hide the others.
	Problems []Problem `json:"problems"`
}

// A Verdict sums up a Health in one word.
type Verdict string

// The verdicts. Warning and Critical are also the severities of problems.
const (
	Healthy  Verdict = "healthy"
	Paused   Verdict = "paused" // nothing is wrong, but an admin keeps some jobs from starting
	Warning  Verdict = "warning"
	Critical Verdict = "critical"
)

// Verdicts returns all verdicts, from the best to the worst.
func Verdicts() []Verdict { return []Verdict{Healthy, Paused, Warning, Critical} }

// A Problem is something that needs an operator. Message and Advice may quote users' text.
type Problem struct {
	Kind     ProblemKind `json:"kind"`
	Severity Verdict     `json:"severity"`
	Subject  string      `json:"subject,omitempty"` // a DM, FES node, group, volume or path; empty for the site, or for several
	Message  string      `json:"message"`           // what is wrong
	Advice   string      `json:"advice"`            // what to do
}

// String returns the problem as one sentence.
func (p Problem) String() string { return p.Message + "; " + p.Advice }

// Sentences returns each problem as one sentence.
func Sentences(problems []Problem) (sentences []string) {
	for _, p := range problems {
		sentences = append(sentences, p.String())
	}
	return sentences
}

// Judge returns the health of the site. It reads nothing but st and remembers nothing, so all DMs
// agree, and a problem ends with its cause.
func Judge(st Status) Health {
	var found findings
	found.checkCluster(st)
	found.checkNodes(st)
	found.checkConfigs(st)
	found.checkDisk(st)
	found.checkDamage(st)
	found.checkTapes(st)
	found.checkQuotas(st)
	found.checkFES(st)
	found.checkScrub(st.Scrub)

	h := Health{Verdict: Healthy, Problems: found.gravestFirst()}
	switch {
	case slices.ContainsFunc(found, func(p Problem) bool { return p.Severity == Critical }):
		h.Verdict = Critical
	case len(found) > 0:
		h.Verdict = Warning
	case len(st.Pauses) > 0:
		h.Verdict = Paused
	}
	return h
}

// Has reports whether there is a problem of this kind.
func (h Health) Has(kind ProblemKind) bool {
	return slices.ContainsFunc(h.Problems, func(p Problem) bool { return p.Kind == kind })
}

// findings collects problems.
type findings []Problem

func (f *findings) addf(kind ProblemKind, subject, format string, args ...any) {
	about := kind.about()
	*f = append(*f, Problem{Kind: kind, Severity: about.severity, Subject: subject, Message: fmt.Sprintf(format, args...), Advice: about.advice})
}

func (f findings) gravestFirst() []Problem {
	firsts, rest := []Problem{}, []Problem{}
	for _, kind := range ProblemKinds() {
		ofKind := slices.DeleteFunc(slices.Clone(f), func(p Problem) bool { return p.Kind != kind })
		if len(ofKind) > 0 {
			firsts, rest = append(firsts, ofKind[0]), append(rest, ofKind[1:]...)
		}
	}
	return append(firsts, rest...)
}

// A Condition is the state of one DM in a word.
type Condition string

// The conditions of a DM.
const (
	NodeUp       Condition = "up"
	NodeFaulty   Condition = "faulty" // its copy of the queue, its shared disk or its HSM fails
	NodeDraining Condition = "draining"
	NodeDrained  Condition = "drained"
	NodeDown     Condition = "down"    // a problem only if it was not drained
	NodeUnknown  Condition = "unknown" // there is no leader to ask
)

// Conditions returns all conditions, from the best to the worst.
func Conditions() []Condition {
	return []Condition{NodeUp, NodeFaulty, NodeDraining, NodeDrained, NodeDown, NodeUnknown}
}

// ConditionOf returns the condition of n, which is one of st.Nodes.
func ConditionOf(st Status, n NodeStatus) Condition {
	switch {
	case !n.Up && st.Leader == "":
		return NodeUnknown
	case !n.Up:
		return NodeDown
	case n.Draining && n.Running > 0:
		return NodeDraining
	case n.Draining:
		return NodeDrained
	case n.Replica != "" || n.Disk != "" || n.DMF != "":
		return NodeFaulty
	}
	return NodeUp
}
