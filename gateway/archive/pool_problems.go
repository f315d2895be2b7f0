package archive

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gridms/queue"
	"gridms/queue/job"
)

// fesMemory is how long a FES node's refused login, its failed job, or its failure while it has no jobs, counts as
// a problem. Nothing says when such a fault is over, but a node that still has it will have shown it again by then.
const fesMemory = time.Hour

// poolFacts is what a Status says of one FES node.
type poolFacts struct {
	FES
	outcome queue.FESOutcome
	full    *queue.FullFES
	hasJobs bool
	removed bool
}

func factsOf(st Status, name string) poolFacts {
	p := poolFacts{FES: FES{Name: name}, outcome: st.FESOutcomes[name], hasJobs: st.UnfinishedByFES[name] > 0, removed: slices.Contains(st.RemovedFES, name)}
	if i, found := slices.BinarySearchFunc(st.FES, name, func(f FES, name string) int { return cmp.Compare(f.Name, name) }); found {
		p.FES = st.FES[i]
	}
	if i := slices.IndexFunc(st.FullFES, func(full queue.FullFES) bool { return full.Name == name }); i >= 0 {
		p.full = &st.FullFES[i]
	}
	return p
}

// withoutFES returns st without the facts of FES nodes, apart from FullFES.
func withoutFES(st Status) Status {
	st.FES, st.UnfinishedByFES, st.FESOutcomes, st.RemovedFES = nil, nil, nil, nil
	return st
}

// problems is the one judgement of a FES node: the site's health, the node's PoolState and
// its FESStatus all follow from it. The first problem gives the state.
func (p poolFacts) problems(now time.Time) (f findings) {
	if p.removed {
		f.addf(FESRemoved, p.Name, "%s has left the config, but still has jobs", p.Name)
		return f
	}
	recent := func(t time.Time) bool { return now.Sub(t) < fesMemory }
	failed := p.outcome.LastFailed
	switch {
	case p.Down():
		f.addf(FESUnreachable, p.Name, "%s", p.failures())
	case p.Failures > 0 && p.Name != "" && (p.hasJobs || recent(p.LastFailure)):
		f.addf(FESFailing, p.Name, "%s", p.failures())
	case p.full == nil && failed.Code == job.ErrFailed && recent(failed.At) && failed.At.After(later(p.lastSuccess(), p.Recovered)):
		text := fmt.Sprintf("nothing has succeeded on %s since a job failed %s", p.Name, Ago(failed.At))
		f.addf(FESFailing, p.Name, "%s", because(text, failed.What))
	}
	if p.full != nil {
		f.addf(FESFull, p.Name, "%s is full, so restores to it wait, such as job %d", p.Name, p.full.Job)
	}
	if refused := p.Calls.RefusedLogin; refused.At.After(p.Calls.Login.At) && recent(refused.At) {
		text := fmt.Sprintf("%s was refused its last login, %s", p.Name, Ago(refused.At))
		f.addf(FESRefused, p.Name, "%s", because(text, refused.What))
	}
	return f
}

func (p poolFacts) lastSuccess() time.Time { return later(p.LastSuccess, p.outcome.LastSuccess) }

func (p poolFacts) failures() string {
	text := fmt.Sprintf("%s has had %d failures in a row, the last %s", p.Name, p.Failures, Ago(p.LastFailure))
	if p.Down() {
		text = fmt.Sprintf("%s has been unreachable since a failure %s", p.Name, Ago(p.Outage.Since))
	} else if p.Failures == 1 {
		text = fmt.Sprintf("%s had a failure %s", p.Name, Ago(p.LastFailure))
	}
	return because(text, p.LastError)
}

// poolKinds has a row for each kind of problem that a FES node can have.
var poolKinds = map[ProblemKind]struct {
	state   PoolState
	summary string // of several nodes
}{
	FESUnreachable: {PoolUnreachable, "%d FES nodes are unreachable: %s"},
	FESFailing:     {PoolFailing, "%d FES nodes are failing: %s"},
	FESFull:        {PoolFull, "%d FES nodes are full, so restores to them wait: %s"},
	FESRefused:     {PoolRefused, "%d FES nodes cannot log in: %s"},
	FESRemoved:     {PoolRemoved, "%d FES nodes have left the config, but still have jobs: %s"},
}

// suspectFES returns, by name, the FES nodes of which st records a fault, however old. No other node can have a problem.
func suspectFES(st Status) []string {
	names := slices.Clone(st.RemovedFES)
	for name, outcome := range st.FESOutcomes {
		if outcome.LastFailed.Code != "" {
			names = append(names, name)
		}
	}
	for _, node := range st.FES {
		if node.Down() || node.Failures > 0 || !node.Calls.RefusedLogin.At.IsZero() {
			names = append(names, node.Name)
		}
	}
	for _, node := range st.FullFES {
		names = append(names, node.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *findings) checkFES(st Status) {
	var each findings
	subjects := map[ProblemKind][]string{}
	for _, name := range suspectFES(st) {
		for _, p := range factsOf(st, name).problems(st.Now) {
			each, subjects[p.Kind] = append(each, p), append(subjects[p.Kind], name)
		}
	}
	for kind, names := range subjects {
		f.summarize(kind, poolKinds[kind].summary, names)
	}
	*f = append(*f, each...)
}
