package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// Chunk is the most jobs or files that one command should name, so that no
// entry holds up the log.
const Chunk = 500

// maxHistory is how many events a job keeps: the first one and the most recent ones.
const maxHistory = 16

// A tx applies a batch of commands.
type tx struct {
	*View
	now  time.Time
	site Site

	// Changes that are gathered in memory until flush writes them.
	lanes   map[job.Lane]*Tally
	fes     map[string]*FES
	volumes map[string]*sched.Volume

	cachedGroups *Groups // nil until groups is called

	// Saving one job never changes another, since the command may hold a copy of that
	// one. What follows for other jobs and files is noted here, and done when the
	// command ends.
	departed     []departure // locks that were given up
	filesToCheck []string    // paths that may have lost their last job, or the last that is not held
	woken        []job.ID    // jobs whose turn may have come, or whose parent has finished
	blockers     []job.ID    // jobs that another job has begun to wait for, while the scrub has jobs

	trees       map[job.ID]*job.Tree // see changeTree
	lastCascade job.ID               // the tree job for which the command last started a cascade, or 0

	// What to announce after the commit.
	changes  changes
	finished []job.Job
	settled  []job.ID
}

func begin(v *View, census *Census) *tx {
	t := &tx{View: v, site: v.Site(), lanes: map[job.Lane]*Tally{}, fes: map[string]*FES{}, volumes: map[string]*sched.Volume{}}
	t.trees = map[job.ID]*job.Tree{}
	t.changes = changes{census: census, lanes: map[int64]*changedLane{}, fes: map[string]*FES{}, traffic: map[TrafficKey]Traffic{}}
	if t.pendingPaths == nil {
		t.pendingPaths = loadPendingPaths(v)
	}
	return t
}

// run applies one entry, and returns the encoded reply.
func (t *tx) run(entry Entry) []byte {
	c, err := decode(entry.Data)
	t.fail(err)
	if t.err != nil {
		return nil
	}
	if c.level > max(BaseLevel, t.site.Level) {
		t.raiseLevel(c.level)
	}
	t.setTime(c)
	reply := c.apply(t)
	if t.lastCascade != 0 { // so that an action on a small tree needs no Tick
		t.stepCascade(t.lastCascade)
	}
	t.giveWay()
	for t.advanceLines(); len(t.woken)+len(t.trees) > 0; t.advanceLines() {
		if len(t.woken) == 0 {
			t.updateTrees()
			continue
		}
		j := t.load(t.woken[0])
		t.woken = t.woken[1:]
		if j != nil && !j.State.Finished() && (len(j.Awaits) > 0 || j.Wait == job.ForTurn) {
			t.advance(j)
			t.save(j)
			t.giveWay()
		}
	}
	if t.site.Run.due(t.now) {
		t.writePendingPaths()
	}
	t.site.Applied, t.lastCascade = entry.Index, 0
	return t.doc(reply)
}

// doc returns the stored form of what x points to.
func (t *tx) doc(x any) []byte {
	doc, err := marshal(x, t.site.Level)
	t.fail(err)
	return doc
}

// flush writes the changes that were gathered in memory.
func (t *tx) flush() {
	byID := func(a, b *Tally) int { return cmp.Compare(a.id, b.id) }
	for _, l := range slices.SortedFunc(maps.Values(t.lanes), byID) {
		if l.Jobs == 0 {
			t.exec("DELETE FROM lane WHERE id = ?", l.id)
		} else {
			t.exec("UPDATE lane SET jobs = ?, bytes = ? WHERE id = ?", l.Jobs, l.Bytes, l.id)
		}
	}
	clear(t.lanes)
	for _, name := range slices.Sorted(maps.Keys(t.fes)) {
		t.exec("INSERT OR REPLACE INTO fes VALUES (?, ?)", name, t.doc(t.fes[name]))
	}
	maps.Copy(t.changes.fes, t.fes)
	clear(t.fes)
	t.writeTraffic()
	t.writeVolumes()
	t.exec("UPDATE site SET doc = ?", t.doc(&t.site))
}

// count adds j to its lane's totals (n is 1) or removes it (n is -1), and returns the lane's id.
func (t *tx) count(j *job.Job, n int) int64 {
	lane := j.Lane()
	l := t.lanes[lane]
	if l == nil {
		l = &Tally{Lane: lane, id: laneID(lane)}
		stored := scan(t.View, func(l *Tally) []any { return []any{&l.Jobs, &l.Bytes} }, "SELECT jobs, bytes FROM lane WHERE id = ?", l.id)
		if len(stored) == 0 {
			t.exec("INSERT INTO lane VALUES (?, ?, ?, 0, 0)", l.id, t.doc(new(lane)), isLive(lane))
		}
		l.Jobs, l.Bytes = first(stored).Jobs, first(stored).Bytes
		t.lanes[lane] = l
	}
	l.Jobs += n
	l.Bytes += int64(n) * j.Bytes()
	t.changes.noteLane(l, j, n)
	return l.id
}

// A row is a job being changed. Commands change the job and call save, which
// updates counters, lanes and locks from the difference, so that they cannot
// drift from the rows.
type row struct {
	job.Job
	was job.Job // as stored; zero for a new job

	identity int64 // the identityHash of a new job
}

// load returns nil if there is no such job.
func (t *tx) load(id job.ID) *row {
	j, ok := t.Job(id)
	if !ok {
		return nil
	}
	return &row{Job: j, was: j}
}

func (t *tx) save(j *row) {
	was := &j.was
	if j.State.Finished() && j.Wait != job.ForDeletion {
		j.Wait = ""
		if len(j.TempFiles) > 0 && !j.Active {
			j.Wait = job.ForSweep
		}
	}
	if c := j.Checkpoint; c != nil && !j.Active && !slices.Contains(j.TempFiles, c.Attempt) {
		j.Checkpoint = nil // its file is gone
	}
	t.account(was, &j.Job)
	if was.Active && !j.Active {
		t.endAttempt(was)
	}
	t.countRecalling(was, &j.Job)
	t.countScrub(was, &j.Job)
	t.yieldTurn(j)
	if j.Recursive {
		t.cascadeChange(j)
	} else if j.Parent != 0 {
		t.countMember(j)
	}
	if j.State.Finished() && !was.State.Finished() {
		t.recordUse(&j.Job)
		t.wakeDependents(j.ID)
		if !routine(&j.Job) {
			t.finished = append(t.finished, j.Job)
		}
	}
	if j.Settled() && !was.Settled() {
		t.settled = append(t.settled, j.ID)
	}
	t.write(j)
	j.was = j.Job
}

func (t *tx) write(j *row) {
	isNew := j.was.ID == 0
	if !isNew {
		t.count(&j.was, -1)
	} else if j.Turn == 0 {
		t.openLine(j.Path)
	}
	lane := t.count(&j.Job, +1)
	t.indexByTape(j, lane)
	columns := []any{
		lane,
		when(j.Active, j.Node),
		when(j.Wait == job.ForBackoff, stamp(j.Due)),
		when(leased(&j.Job), stamp(j.Expires)),
		when(forgettable(&j.Job), t.historyStamp(&j.Job)),
		when(j.Name != "", j.Name),
		t.doc(&j.Job),
		int64(j.ID),
	}
	if isNew {
		t.exec("INSERT INTO job (lane, node, due, expires, finished, name, doc, id, path, identity) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			append(columns, j.Path, j.identity)...)
		t.notePath(j)
	} else {
		t.exec("UPDATE job SET lane = ?, node = ?, due = ?, expires = ?, finished = ?, name = ?, doc = ? WHERE id = ?", columns...)
	}
}

func leased(j *job.Job) bool { return j.Lease > 0 && !j.State.Finished() && !j.Committed }

func forgettable(j *job.Job) bool { return j.State.Finished() && j.Wait == "" && !j.Active }

// account updates the slots and space in use when a job changes from was to j.
func (t *tx) account(was, j *job.Job) {
	holds := func(j *job.Job) (slots int, space int64) {
		if !j.Active || !j.Kind.Transfers() {
			return 0, 0
		}
		return 1, j.Space()
	}
	oldSlots, oldSpace := holds(was)
	slots, space := holds(j)
	t.site.occupy(j.Client.Session, slots-oldSlots)
	t.site.reserve(oldSpace, space)
}

// addEvent adds an event to the job's history.
func (t *tx) addEvent(j *row, format string, args ...any) {
	if len(j.History) >= maxHistory {
		j.History = slices.Delete(slices.Clone(j.History), 1, 2)
	}
	j.History = append(j.History, job.Event{At: t.now, What: fmt.Sprintf(format, args...)})
}
