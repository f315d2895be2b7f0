package sched

import "gridms/etc"

// Admission by tape leaves 1/headroom of each recall budget free, so that an urgent file need not
// wait for other recalls to end. A budget that holds fewer than headroom files keeps nothing free.
const headroom = 10

// A recallBudget holds the files that count as Recalled and the limits on them, in total and by FES node.
type recallBudget struct {
	all   Recalled
	byFES map[string]Recalled // before this plan
	added map[string]Recalled // by this plan, by FES node

	most, mostByFES Recalled
	filesKey        string // the config key behind most.Files
}

func (p *Policy) newRecallBudget(s *Snapshot) recallBudget {
	c := p.cfg.Recall
	b := recallBudget{
		byFES:     s.Recalled,
		added:     map[string]Recalled{},
		most:      Recalled{c.Files, c.Bytes.Of(s.Capacity)},
		mostByFES: Recalled{c.FESFiles, c.FESBytes.Of(s.Capacity)},
		filesKey:  "recall.files",
	}
	if c.Order == byPriority && c.Window < c.Files {
		b.most.Files, b.filesKey = c.Window, "recall.window"
	}
	for _, r := range s.Recalled {
		b.all = b.all.plus(r)
	}
	return b
}

func (r Recalled) with(size int64) Recalled { return r.plus(Recalled{1, size}) }

func (r Recalled) plus(other Recalled) Recalled {
	return Recalled{r.Files + other.Files, r.Bytes + other.Bytes}
}

// partOf returns the fraction of budget that r takes, in files or in bytes, whichever is larger.
func (r Recalled) partOf(budget Recalled) float64 {
	return max(float64(r.Files)/float64(budget.Files), float64(r.Bytes)/float64(max(1, budget.Bytes)))
}

// tightest returns the recall budget for one FES node's jobs: the lower of the site's and the node's limits.
func (b *recallBudget) tightest(fes string) Recalled {
	if fes == "" {
		return b.most
	}
	return Recalled{min(b.most.Files, b.mostByFES.Files), min(b.most.Bytes, b.mostByFES.Bytes)}
}

// usable returns how much of budget may be filled, given that out is in use. If headroom is
// kept, it also returns a phrase that says so, for messages.
func usable(budget, out Recalled, keepHeadroom bool) (Recalled, string) {
	if !keepHeadroom || out.Files < headroom-1 {
		return budget, ""
	}
	return Recalled{budget.Files - budget.Files/headroom, budget.Bytes - budget.Bytes/headroom}, ", but for what is kept for higher priorities"
}

// exceeded returns why one more file of size bytes does not fit the recall budgets, or nil. A
// file larger than a budget's bytes fits if nothing else uses that budget.
func (b *recallBudget) exceeded(fes string, size int64, keepHeadroom bool) reason {
	if why := b.exceededByFES(fes, size, keepHeadroom); why != nil {
		return why
	}
	switch limit, rest := usable(b.most, b.all, keepHeadroom); {
	case b.all.Files >= limit.Files:
		return because("the recall budget of %s is in use (%s)%s", count(b.most.Files, "file"), b.filesKey, rest)
	case b.all.Files > 0 && b.all.Bytes+size > limit.Bytes:
		return because("%s of the recall budget of %s is in use (recall.bytes)", etc.FormatBytes(b.all.Bytes), etc.FormatBytes(b.most.Bytes))
	}
	return nil
}

func (b *recallBudget) exceededByFES(fes string, size int64, keepHeadroom bool) reason {
	out := b.byFES[fes].plus(b.added[fes])
	switch limit, rest := usable(b.mostByFES, out, keepHeadroom); {
	case fes == "":
	case out.Files >= limit.Files:
		return because("FES node %s has used its recall budget of %s (recall.fes_files)%s", fes, count(b.mostByFES.Files, "file"), rest)
	case out.Files > 0 && out.Bytes+size > limit.Bytes:
		return because("FES node %s has used %s of its recall budget of %s (recall.fes_bytes)", fes, etc.FormatBytes(out.Bytes), etc.FormatBytes(b.mostByFES.Bytes))
	}
	return nil
}

func (p *planner) recall(l *lane, w Waiting) {
	p.plan.Recalls = append(p.plan.Recalls, w.ID)
	p.recalls.all, p.recalls.added[l.FES] = p.recalls.all.with(w.Size), p.recalls.added[l.FES].with(w.Size)
	l.take(w)
}

// startRecalls spends the budgets: first on as many volumes as there are drives, and then, if
// budget is left, on the volumes that the drives will read next.
func (p *planner) startRecalls() {
	if len(p.layout.bundles[recallLanes]) == 0 || p.recalls.exceeded("", 0, false) != nil {
		return
	}
	a := p.newAdmission()
	a.fillDrives()
	p.freshBooks().chargeReads(true)
	if leftOver := a.spend(); leftOver && a.loaded {
		a.surplus = true
		a.spend()
	}
	if a.loaded {
		p.open = a.stillOpen()
	}
}

// spend admits recalls in order of priority, and reports whether budget and room are left. When a
// file does not fit a budget, no later file may use that budget; otherwise a large file could starve.
func (a *admission) spend() (leftOver bool) {
	b := &a.recalls
	r := a.newRace(a.bundles, &gate{admitsBundle: func(*bundle) bool { return true }, admitsFES: a.mayRecallFor})
	leftOver = true
	r.skip = func(b *bundle, oldest Waiting) bool { return a.sortsByTape(oldest) && a.mustWaitForTape(b, oldest) }
	for l, head := r.next(); l != nil; l, head = r.next() {
		if len(a.plan.Recalls) >= maxRecalls {
			a.plan.More = true
			return false
		}
		// Admit the head, unless tape order picks another job. Skip that search if not even an
		// empty file fits the budget.
		next, keepHeadroom := pick{lane: l, Waiting: head}, a.inTapeOrder(l.Lane, head)
		if keepHeadroom && b.exceeded(l.FES, 0, true) == nil {
			next = a.choose(l, head)
		}
		switch {
		case next.lane == nil:
			a.misses++
			r.drop()
		case b.exceededByFES(next.lane.FES, next.Size, keepHeadroom) != nil:
			a.stopped[next.lane.FES] = true
		case b.exceeded(next.lane.FES, next.Size, keepHeadroom) != nil:
			return false
		case a.claimSpace(next.lane, next.Waiting):
			next.lane.account.charge(float64(next.Size) + jobCharge)
			a.recall(next.lane, next.Waiting)
			a.book(next)
		default:
			leftOver = false
			r.drop()
		}
	}
	return leftOver
}

// mayRecallFor reports whether the budget of a FES node may take another file.
func (a *admission) mayRecallFor(fes string) bool {
	return !a.stopped[fes] && a.recalls.exceededByFES(fes, 0, false) == nil
}
