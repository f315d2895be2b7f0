package sched

import (
	"maps"

	"gridms/etc"
)

// A recallBudget counts the files that are out against what may be.
type recallBudget struct {
	all   Recalled
	byFES map[string]Recalled

	most, mostByFES Recalled
	filesKey        string // the config key behind most.Files
}

func (p *Policy) newRecallBudget(s *Snapshot) recallBudget {
	c := p.cfg.Recall
	b := recallBudget{
		byFES:     map[string]Recalled{},
		most:      Recalled{c.Files, c.Bytes.Of(s.Capacity)},
		mostByFES: Recalled{c.FESFiles, c.FESBytes.Of(s.Capacity)},
		filesKey:  "recall.files",
	}
	if c.Order == byPriority && c.Window < c.Files {
		b.most.Files, b.filesKey = c.Window, "recall.window"
	}
	maps.Copy(b.byFES, s.Recalled)
	for _, r := range s.Recalled {
		b.all = Recalled{b.all.Files + r.Files, b.all.Bytes + r.Bytes}
	}
	return b
}

func (r Recalled) with(size int64) Recalled { return Recalled{r.Files + 1, r.Bytes + size} }

// exceeded checks one more file against the budgets. A file that is larger
// than a budget of bytes passes when it is alone.
func (b *recallBudget) exceeded(fes string, size int64) reason {
	if why := b.exceededByFES(fes, size); why != nil {
		return why
	}
	switch {
	case b.all.Files >= b.most.Files:
		return because("the recall budget of %s is in use (%s)", count(b.most.Files, "file"), b.filesKey)
	case b.all.Files > 0 && b.all.Bytes+size > b.most.Bytes:
		return because("%s of the recall budget of %s is in use (recall.bytes)", etc.FormatBytes(b.all.Bytes), etc.FormatBytes(b.most.Bytes))
	}
	return nil
}

func (b *recallBudget) exceededByFES(fes string, size int64) reason {
	switch out := b.byFES[fes]; {
	case fes == "":
	case out.Files >= b.mostByFES.Files:
		return because("FES node %s has used its recall budget of %s (recall.fes_files)", fes, count(b.mostByFES.Files, "file"))
	case out.Files > 0 && out.Bytes+size > b.mostByFES.Bytes:
		return because("FES node %s has used %s of its recall budget of %s (recall.fes_bytes)", fes, etc.FormatBytes(out.Bytes), etc.FormatBytes(b.mostByFES.Bytes))
	}
	return nil
}

func (p *planner) recall(l *lane, w Waiting) {
	p.plan.Recalls = append(p.plan.Recalls, w.ID)
	p.recalls.all, p.recalls.byFES[l.FES] = p.recalls.all.with(w.Size), p.recalls.byFES[l.FES].with(w.Size)
	l.pop()
}

// startRecalls spends the budgets in order of priority. Nothing overtakes a
// file that a budget has stopped, or a large one would never get its turn.
func (p *planner) startRecalls(lanes []*lane) {
	b := &p.recalls
	if len(lanes) == 0 || b.exceeded("", 0) != nil {
		return
	}
	p.enter(lanes)
	stopped := map[string]bool{}
	r := p.newRace(lanes, func(l *lane) bool {
		return !stopped[l.FES] && p.barred(l.Lane) == nil && b.exceededByFES(l.FES, 0) == nil
	})
	for l, w := r.next(); l != nil; l, w = r.next() {
		switch {
		case len(p.plan.Recalls) >= maxRecalls:
			p.plan.More = true
			return
		case b.exceededByFES(l.FES, w.Size) != nil:
			stopped[l.FES] = true
		case b.exceeded(l.FES, w.Size) != nil:
			return
		case p.claimSpace(l, w):
			l.account.charge(float64(w.Size) + jobCharge)
			p.recall(l, w)
		default:
			l.out = true
		}
	}
}
