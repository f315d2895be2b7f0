package ledger

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/queue/job"
	"gridms/test/testutil"
)

var (
	// "/g-x" sorts before "/g/a" as text, and after it in the walk.
	diskFiles       = []string{"/g/a", "/g/d/x", "/g/d/y", "/g/n/x", "/g/z/x", "/g-x", "/h/d/x", "/h/z"}
	diskDirectories = []string{"/g/d", "/g/n", "/g/z", "/h/d", "/a"}

	groupings = []Groups{
		{{"g", []string{"/g"}, Amount{3, 12}}, {"nested", []string{"/g/n"}, Amount{Bytes: 6}}, {"h", []string{"/h"}, Amount{}}},
		{{"g", []string{"/g", "/h/d"}, Amount{Files: 2}}, {"h", []string{"/h"}, Amount{Bytes: 5}}},
	}
)

// A diskModel is a disk with attempts that change it, and a walk that counts it. Each of them takes
// one small step at a time, in any order.
type diskModel struct {
	*bench
	disk     map[string]int64 // sizes by path
	attempts []*modelAttempt
	walker   *modelWalker

	meddles bool // this history has other programs and reloads, which may take a group beyond its quota
	drifted bool // another program has changed the disk since the last lap began
	mending bool // the current lap began after that change
}

type modelAttempt struct {
	job.Attempt
	changes  []Change
	from, to string // of a directory
	steps    int    // how many it has taken
}

type modelWalker struct {
	Walk
	names   []string // as listed when the walker was opened, like a page of names that is never read again
	seen    []Seen
	at      string
	done    bool
	command *Walked // built from a view, and not yet applied
}

func TestHoldingsEqualTheDiskAndNoQuotaIsPassed(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.steps": "60"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		dir, _ := os.MkdirTemp(t.TempDir(), "")
		m := &diskModel{bench: openBench(rt, filepath.Join(dir, "a")), disk: map[string]int64{"/g/d/x": 2, "/h/d/x": 3, "/h/z": 1}, meddles: rarely(rt)}
		defer m.Close()
		m.do(&SetGroups{groupings[0]}, nil)
		m.finishLap(rt)
		m.finishLap(rt)

		rt.Repeat(map[string]func(*rapid.T){"": m.check, "several steps": func(rt *rapid.T) {
			for range 4 {
				pick(rt, m.begin, m.step, m.step, m.step, m.step, m.walk, m.walk, m.walk, m.settle, m.mishap)(rt)
				m.check(rt)
			}
		}})

		for len(m.attempts) > 0 {
			m.end(m.attempts[0], false)
		}
		m.settle(rt)
		for range 3 { // the rest of a lap, a short lap and a whole one
			m.finishLap(rt)
			m.check(rt)
		}
		left := read(m.bench, func(v *View) int {
			return one[int](v, "SELECT (SELECT count(*) FROM changed_path) + (SELECT count(*) FROM reservation)")
		})
		if left > 0 || m.drifted || !read(m.bench, (*View).AllCounted) {
			rt.Fatalf("all has ended and the disk was walked, but:\n%s", m.dump())
		}
	})
}

func (m *diskModel) amountAt(path string) Amount {
	if size, ok := m.disk[path]; ok {
		return OneFile(size)
	}
	return Amount{}
}

func (m *diskModel) below(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.disk)), func(p string) bool { return !job.Within(p, dir) })
}

// begin starts a store, a removal, or the move of a file or of a directory.
func (m *diskModel) begin(t *rapid.T) {
	a, path := &modelAttempt{}, pick(t, diskFiles...)
	r := job.Request{Kind: pick(t, job.Store, job.Store, job.Remove, job.Move, job.Move), Path: path, Attached: true}
	switch {
	case r.Kind == job.Store:
		a.changes = []Change{{Path: path, After: OneFile(pick[int64](t, 0, 2, 5))}}
	case r.Kind == job.Remove:
		a.changes = []Change{{Path: path}}
	case rarely(t):
		r.To = pick(t, diskFiles...)
		a.changes = []Change{{Path: path}, {Path: r.To}}
	default:
		a.from, a.to = pick(t, diskDirectories...), pick(t, diskDirectories...)
		r.Path, r.To = a.from, a.to
	}
	busy := read(m.bench, func(v *View) bool { return v.busy(r.Path) || v.busy(r.To) })
	if busy || r.Path == r.To || len(m.attempts) == 3 {
		return
	}
	r.Client = job.Client{Node: "dm1", Session: fmt.Sprint(len(m.log)), Handle: fmt.Sprint(len(m.log))}
	var id job.ID
	m.do(&Attach{Request: r}, &id)
	m.start(id)
	m.expect(id, "running")
	a.Attempt = m.attempt(id)
	m.attempts = append(m.attempts, a)
}

// step takes one attempt through the next of its steps: reserve, publish, change the disk, report.
func (m *diskModel) step(t *rapid.T) {
	if len(m.attempts) == 0 {
		m.begin(t)
		return
	}
	a, ok := pick(t, m.attempts...), true
	switch a.steps++; {
	case a.steps == 1 && a.from != "":
		ok = m.countMove(a)
	case a.steps == 1:
		var grant Grant
		m.do(&Reserve{Attempt: a.Attempt, Changes: m.observe(a), Headroom: pick[int64](t, 0, 9)}, &grant)
		ok = grant.Err == nil || rarely(t) // Publish must refuse by itself
	case a.steps == 2:
		c := &Publish{Attempt: a.Attempt, Changes: m.observe(a)}
		if m.do(c, &ok); ok && rarely(t) {
			m.do(c, nil)
		}
	case a.steps == 3:
		m.changeDisk(a)
	default:
		m.end(a, true)
	}
	if !ok {
		m.end(a, false)
	}
}

func (m *diskModel) observe(a *modelAttempt) []Change {
	for i, c := range a.changes {
		a.changes[i].Before = m.amountAt(c.Path)
	}
	if len(a.changes) == 2 {
		a.changes[1].After = a.changes[0].Before
	}
	return a.changes
}

func (m *diskModel) countMove(a *modelAttempt) bool {
	var basis MoveBasis
	if m.do(&BeginMove{a.Attempt}, &basis); basis.Err != nil || len(m.below(a.from)) == 0 || len(m.below(a.to)) > 0 {
		return false
	}
	c := &CountMove{Attempt: a.Attempt, Shifts: Shifts{}}
	if basis.NeedsCount(a.from, a.to) {
		for _, p := range m.below(a.from) {
			c.Shifts.AddFile(basis, p, a.to+strings.TrimPrefix(p, a.from), m.disk[p])
		}
	}
	var grant Grant
	m.do(c, &grant)
	return grant.Err == nil
}

func (m *diskModel) changeDisk(a *modelAttempt) {
	for _, c := range a.changes {
		if delete(m.disk, c.Path); c.After.Files == 1 {
			m.disk[c.Path] = c.After.Bytes
		}
	}
	if a.from != "" {
		for _, p := range m.below(a.from) {
			m.disk[a.to+strings.TrimPrefix(p, a.from)] = m.disk[p]
			delete(m.disk, p)
		}
	}
}

// end reports the success of an attempt, or loses the attempt and sweeps its temporary file.
func (m *diskModel) end(a *modelAttempt, success bool) {
	m.attempts = slices.DeleteFunc(m.attempts, func(other *modelAttempt) bool { return other == a })
	if success {
		report := &Report{Attempt: a.Attempt, Result: &job.Result{}}
		m.apply(report, report)
	} else {
		m.apply(&Tick{Lost: []job.Attempt{a.Attempt}}, &Tidied{Verdict: Verdict{ID: a.Job}, Chore: job.ForSweep, TempFiles: []int{a.N}})
	}
}

func (m *diskModel) settle(*rapid.T) {
	c := &Settle{read(m.bench, (*View).Unsettled)}
	for i, u := range c.Changes {
		c.Changes[i].Found, c.Changes[i].Gone = m.amountAt(u.Path), len(m.below(u.Path)) == 0
	}
	m.apply(c, c)
}

func (m *diskModel) mishap(t *rapid.T) {
	switch kind := pick(t, "lost attempt", "lost attempt", "election", "other program", "reload"); {
	case kind == "lost attempt" && len(m.attempts) > 0:
		m.end(pick(t, m.attempts...), false)
	case kind == "election":
		m.walker = nil
	case kind == "reload" && m.meddles:
		m.do(&SetGroups{pick(t, groupings...)}, nil)
	case kind == "other program" && m.meddles:
		path := pick(t, diskFiles...)
		if len(m.site().DirectoryMoves) > 0 || read(m.bench, func(v *View) bool { return new(v.changedPath(path)).unsettled() }) {
			return
		}
		if delete(m.disk, path); pick(t, true, false) {
			m.disk[path] = 7
		}
		m.drifted, m.mending = true, false
	}
}

// walk takes the next step of the walk: open, read a name, make the command from a view, or apply it.
func (m *diskModel) walk(t *rapid.T) {
	switch w := m.walker; {
	case w == nil:
		m.openWalk()
	case w.command != nil:
		var applied bool
		m.do(w.command, &applied)
		m.do(w.command, nil)
		if applied && w.done && len(w.Only) == 0 && m.mending {
			m.drifted = false
		}
		if w.After, w.seen, w.command = w.at, nil, nil; !applied || w.done {
			m.walker = nil
		}
	case w.done || w.at != w.After && pick(t, true, false):
		w.command = read(m.bench, func(v *View) *Walked { return v.Walked(w.Epoch, w.After, w.at, w.seen, nil) })
	case len(w.names) == 0:
		w.at, w.done = "", true
	default:
		w.at, w.names = w.names[0], w.names[1:]
		if size, ok := m.disk[w.at]; ok {
			w.seen = append(w.seen, Seen{Path: w.at, Size: size})
		}
	}
}

func (m *diskModel) openWalk() {
	w, newLap := &modelWalker{}, !m.site().Walk.InLap()
	if m.do(&OpenWalk{}, &w.Walk); !w.InLap() {
		return
	}
	w.at, w.names = w.After, slices.DeleteFunc(m.below("/"), w.Behind)
	slices.SortFunc(w.names, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	m.walker, m.mending = w, m.mending || newLap
}

func (m *diskModel) finishLap(t *rapid.T) {
	for m.openWalk(); m.walker != nil; {
		m.walk(t)
	}
}

// check compares the quotas with the disk, and the counters with the disk as it was before the unsettled changes.
func (m *diskModel) check(t *rapid.T) {
	groups := read(m.bench, (*View).Groups)
	onDisk := map[string]Amount{}
	for path, size := range m.disk {
		onDisk[groups.Of(path).Name] = onDisk[groups.Of(path).Name].plus(OneFile(size))
	}
	settled := maps.Clone(onDisk)
	for _, p := range read(m.bench, (*View).allUnsettled) {
		settled[groups.Of(p.Path).Name] = settled[groups.Of(p.Path).Name].plus(p.Counted).minus(m.amountAt(p.Path))
	}
	mustMatch := !m.drifted && len(m.site().DirectoryMoves) == 0
	for _, h := range read(m.bench, (*View).Holdings) {
		has := onDisk[h.Name]
		if beyond := h.Quota.Files > 0 && has.Files > h.Quota.Files || h.Quota.Bytes > 0 && has.Bytes > h.Quota.Bytes; beyond && !m.meddles {
			t.Fatalf("%q holds %v, beyond its quota of %v", h.Name, has, h.Quota)
		}
		if mustMatch && h.Counted() && h.Amount != settled[h.Name] {
			t.Fatalf("%q is counted as %v, and holds %v; the disk is %v", h.Name, h.Amount, settled[h.Name], m.disk)
		}
	}
}
