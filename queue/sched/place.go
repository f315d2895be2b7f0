package sched

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"gridms/queue/job"
)

// facts are what `require` and `rank` can ask about a job and a DM.
type facts struct {
	Kind      string   `expr:"kind"`
	User      string   `expr:"user"`
	Group     string   `expr:"group"`
	Class     string   `expr:"class"`
	FES       string   `expr:"fes"`
	FESLabels []string `expr:"fes_labels"`
	Size      int      `expr:"size"`

	Node    string   `expr:"node"`
	Labels  []string `expr:"labels"`
	Close   bool     `expr:"close"`
	Load    float64  `expr:"load"`
	Running int      `expr:"running"`
}

func (p *Policy) facts(l job.Lane, size int64, n Node, running int) facts {
	fes := p.site.FES[l.FES]
	return facts{
		Kind: string(l.Kind), User: l.User, Group: l.Group, Class: classOf(l), FES: l.FES, FESLabels: fes.Labels, Size: int(size),
		Node: n.Name, Labels: p.site.Nodes[n.Name].Labels, Close: slices.Contains(fes.Close, n.Name), Load: n.Load, Running: running,
	}
}

type expression struct{ program *vm.Program }

func compile(key, source string, result expr.Option) (*expression, error) {
	if source == "" {
		return nil, nil
	}
	program, err := expr.Compile(source, expr.Env(facts{}), expr.DisableBuiltin("now"), result)
	if err != nil {
		return nil, fmt.Errorf("schedule.%s: %s", key, firstLine(err))
	}
	return &expression{program}, nil
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// holds evaluates a `require`. A nil expression is always true.
func (e *expression) holds(f facts) (bool, error) {
	if e == nil {
		return true, nil
	}
	v, err := expr.Run(e.program, f)
	ok, _ := v.(bool)
	return ok, err
}

// value evaluates a `rank`. A DM for which that fails ranks last.
func (e *expression) value(f facts) float64 {
	if e == nil {
		return 0
	}
	v, _ := expr.Run(e.program, f)
	if rank, ok := v.(float64); ok {
		return rank
	}
	return math.Inf(-1)
}

// place returns the best DM for a transfer, or "" if none can take it now. The
// highest rank wins, then the fewest transfers, then the lowest load.
func (p *planner) place(l job.Lane, size int64, soft bool) string {
	var best Node
	var bestRank float64
	var bestRunning int
	for _, n := range p.Nodes {
		dm := scope{ofNode, n.Name}
		if l.Node != "" && l.Node != n.Name || p.atLimit(dm, soft) != nil {
			continue
		}
		running, rank := p.running(dm), 0.0
		if p.require != nil || p.rank != nil {
			f := p.facts(l, size, n, running)
			if ok, _ := p.require.holds(f); !ok {
				continue
			}
			rank = p.rank.value(f)
		}
		if best.Name == "" || cmp.Or(cmp.Compare(bestRank, rank), cmp.Compare(running, bestRunning), cmp.Compare(n.Load, best.Load)) < 0 {
			best, bestRank, bestRunning = n, rank, running
		}
	}
	return best.Name
}

// choreNode returns the DM for a job that takes no slot, or "" if every DM that meets require is busy.
func (p *planner) choreNode(l job.Lane) string {
	best, least := "", choresPerNode
	for _, n := range p.Nodes {
		if p.chores[n.Name] < least && (l.Node == "" || l.Node == n.Name) && p.mayRunChore(l, n) {
			best, least = n.Name, p.chores[n.Name]
		}
	}
	return best
}

// mayRunChore reports whether n meets require for a job that takes no slot. Such a job moves no data, so its size is 0.
func (p *planner) mayRunChore(l job.Lane, n Node) bool {
	if p.require == nil {
		return true
	}
	ok, _ := p.require.holds(p.facts(l, 0, n, p.running(scope{ofNode, n.Name})))
	return ok
}
