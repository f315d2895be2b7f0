package ledger

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/queue/job"
	"gridms/queue/sched"
	"gridms/test/testutil"
)

const modelSlots = 2

// A model drives a ledger with random commands, many of them stale or repeated.
// Beside it, it keeps its own account of what users were told.
type model struct {
	*bench
	heardLanes map[job.Lane]sched.Queue // from Census.News
	heardUse   map[useKey]sched.Use
	before     map[job.ID]job.Job
	attempts   []job.Attempt
	cancelled  map[job.ID]bool // cancel said yes, and there was no retry since
	granted    map[job.ID]bool // an attempt was allowed to publish, likewise
	ceiling    int64
}

func TestAnyHistoryKeepsTheInvariantsAndReplicates(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	const fullRun = 100 // histories
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": fmt.Sprint(fullRun), "rapid.steps": "60"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	drawn, histories := map[string]int{}, 0
	rapid.Check(t, func(rt *rapid.T) {
		dir, _ := os.MkdirTemp(t.TempDir(), "")
		m := &model{bench: openBench(rt, filepath.Join(dir, "a")), cancelled: map[job.ID]bool{}, granted: map[job.ID]bool{}}
		defer m.Close()
		m.entryLevel = pick(rt, BaseLevel, BaseLevel, Level) // a command of a higher level then upgrades the file half-way
		replica := openBench(rt, filepath.Join(dir, "b"))
		defer replica.Close()

		rt.Repeat(map[string]func(*rapid.T){
			"": m.check, "submit": m.submitOne, "submit more": m.submitOne, "attach": m.attachOne, "plan": m.planSome, "plan more": m.planSome,
			"probe": m.probeOne, "checkpoint": m.checkpointOne, "publish": m.publishOne, "report": m.reportOne, "act": m.actOne, "chore": m.chore,
			"submit a list": m.submitList, "act on all": m.actOnAll, "mishap": m.mishap,
			"submit a tree": m.submitTree, "list": m.reportOnTree, "list more": m.reportOnTree, "run a member": m.runMember,
			"client": m.clientCall, "note": m.note, "clock": m.stepClock, "scrub": m.scrubSome, "holdings": m.holdings,
			"outage": m.outage,
			"snapshot": func(*rapid.T) {
				m.must(replica.Restore(bytes.NewReader(m.snapshot())))
			},
		})
		histories++
		for _, entry := range m.log {
			name, _, _ := bytes.Cut(entry.Data, []byte(" "))
			drawn[string(name)]++
		}
		m.drain(rt)
		m.checkTrees(rt, m.jobs())

		// The replica takes the rest of the log in other batches than the original.
		for part := range slices.Chunk(m.log[replica.Applied():], rapid.IntRange(1, 50).Draw(rt, "batch")) {
			_, err := replica.Apply(part)
			m.must(err)
		}
		if got, want := replica.dump(), m.dump(); got != want {
			rt.Fatalf("the replica differs:\n%s\nwant:\n%s", got, want)
		}
	})
	if histories < fullRun {
		t.Logf("%d histories are too few to expect every command", histories)
		return
	}
	for _, c := range commands {
		if name, _ := c.kind(); drawn[name] == 0 {
			t.Errorf("no history has the command %q; teach the model to draw it", name)
		}
	}
}

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "pick") }

func rarely(t *rapid.T) bool { return pick(t, false, false, false, true) }

func anyPath(t *rapid.T) string { return pick(t, "/a", "/b", "/c") }

func (m *model) jobs() []job.Job {
	return read(m.bench, func(v *View) []job.Job { return v.Jobs(v.Find(job.Filter{})) })
}

// anyJob favours the jobs that match, but may name any other, or none.
func (m *model) anyJob(t *rapid.T, match func(job.Job) bool) job.ID {
	if fit := slices.DeleteFunc(m.jobs(), func(j job.Job) bool { return !match(j) }); len(fit) > 0 && !rarely(t) {
		return pick(t, fit...).ID
	}
	return job.ID(rapid.IntRange(1, int(m.site().LastID)+1).Draw(t, "id"))
}

func waits(w job.Wait) func(job.Job) bool { return func(j job.Job) bool { return j.Wait == w } }

func (m *model) anyAttempt(t *rapid.T) job.Attempt {
	if len(m.attempts) > 0 && rarely(t) {
		return pick(t, m.attempts...)
	}
	return m.attempt(m.anyJob(t, func(j job.Job) bool { return j.Active }))
}

func (m *model) anyRequest(t *rapid.T) job.Request {
	path := anyPath(t)
	r := pick(t, store(path, 10), restore(path, "pool"), restore(path, "other"), remove(path), job.Request{Kind: job.Stage, Path: path})
	switch r.Kind {
	case job.Store:
		r.Replace, r.UntilTape, r.DeleteSource = rarely(t), rarely(t), rarely(t)
	case job.Stage:
		r.Pin = pick(t, 0, time.Minute)
	default:
	}
	if r.Kind == job.Restore && r.FES == "other" && rarely(t) {
		r = job.Request{Kind: job.Verify, Path: path, FromTape: true}
	}
	r.Hold, r.Lease = rarely(t), pick(t, 0, 0, time.Minute)
	if rarely(t) {
		r.After = []job.ID{m.anyJob(t, func(j job.Job) bool { return !j.State.Finished() })}
	}
	return r
}

func (m *model) submitList(t *rapid.T) {
	c := &Submit{Token: fmt.Sprint("list ", len(m.log))}
	for range 4 {
		c.Requests = append(c.Requests, m.anyRequest(t))
	}
	m.do(c, nil)
}

func (m *model) scrubSome(t *rapid.T) {
	pass := m.site().Scrub
	m.do(&BeginScrub{Previous: pass.Began}, nil)
	m.do(&AdvanceScrub{From: m.site().Scrub.After, To: fmt.Sprint("/", len(m.log)), Paths: []string{anyPath(t)}, FromTape: pick(t, true, false)}, nil)
	m.do(&ScrubWalked{Files: 3, ReachedEnd: rarely(t)}, nil)
}

// outage fails a job's login to its FES node, and then does what the steward does about that.
func (m *model) outage(t *rapid.T) {
	timeout := pick(t, time.Nanosecond, time.Hour)
	j := m.job(m.anyJob(t, func(j job.Job) bool { return j.Wait == job.ForProbe && NeedsLogin(&j) }))
	if !NeedsLogin(&j) {
		return
	}
	refused := Finding{ID: j.ID, Err: errorf(job.ErrFailed, "refused"), Unreachable: true, NoLogin: &NoLogin{timeout}}
	m.do(&Probe{Findings: []Finding{refused}, Retry: patient}, nil)
	m.do(&TriedLogin{FES: j.FES, Err: pick(t, "refused", "refused", "")}, nil)
	m.do(&GiveUp{IDs: []job.ID{j.ID, m.anyJob(t, func(j job.Job) bool { return NeedsLogin(&j) })}, Timeout: timeout}, nil)
}

func (m *model) actOnAll(t *rapid.T) {
	c := &Act{Action: pick(t, job.Cancel, job.Hold, job.Resume)}
	for _, j := range m.jobs() {
		if !rarely(t) {
			c.IDs = append(c.IDs, j.ID)
		}
	}
	var outcomes []Outcome
	m.do(c, &outcomes)
	for _, o := range outcomes {
		m.cancelled[o.ID] = m.cancelled[o.ID] || c.Action == job.Cancel && o.Err == nil
	}
}

func (m *model) submitOne(t *rapid.T) {
	r := m.anyRequest(t)
	ticket := m.ticket(Submit{Poll: rarely(t)}, r)
	if j := m.job(ticket.ID); string(identity(&j.Request)) != string(identity(&r)) || j.State == job.Done && !ticket.Recheck {
		t.Fatalf("%+v got %+v, which is %+v", r, ticket, j)
	}
}

func (m *model) attachOne(t *rapid.T) {
	id := m.attach(pick(t, "s1", "s2"), pick(t, job.Store, job.Restore), anyPath(t))
	delete(m.cancelled, id)
	m.ceiling = max(m.ceiling, m.site().Promised)
}

func (m *model) planSome(t *rapid.T) {
	p := m.plan(m.anyJob(t, waits(job.ForSlot)), m.anyJob(t, waits(job.ForSlot)))
	p.Slots, p.Ceiling, p.Recalls = modelSlots, m.site().Landed+pick[int64](t, 0, 15, 2*firstStep), []job.ID{m.anyJob(t, waits(job.ForRecall))}
	m.ceiling = max(p.Ceiling, m.site().Promised)
	m.do(p, nil)
}

func (m *model) probeOne(t *rapid.T) {
	id := m.anyJob(t, waits(job.ForProbe))
	f := Finding{ID: id, Size: 10, Offline: m.job(id).Kind.Reads() && pick(t, true, false), Err: m.anyError(t)}
	if f.Offline && m.Level() > BaseLevel {
		f.Tape = m.anyKey(t)
	}
	m.do(&Probe{Findings: []Finding{f}, Retry: patient}, nil)
}

func (m *model) anyError(t *rapid.T) *job.Error {
	if !rarely(t) {
		return nil
	}
	return errorf(pick(t, job.ErrFailed, job.ErrUnavailable, job.ErrMismatch), "no luck")
}

func (m *model) checkpointOne(t *rapid.T) {
	a := m.anyAttempt(t)
	was := m.job(a.Job)
	m.do(&Checkpoint{a.Job, job.Checkpoint{Attempt: a.N, Offset: max(was.Saved(), pick[int64](t, 3, 6))}}, nil)
	if c := m.job(a.Job).Checkpoint; was.Checkpoint != nil && was.Checkpoint.Attempt == 0 && c.Attempt != 0 {
		t.Fatalf("an attempt that may have published can be resumed: %+v", c)
	}
}

func (m *model) publishOne(t *rapid.T) {
	a := m.anyAttempt(t)
	j := m.job(a.Job)
	granted := m.publish(a)
	if want := j.Active && j.Attempts == a.N && j.State == job.Running; granted != want || granted && m.cancelled[a.Job] {
		t.Fatalf("attempt %d was granted %v by %+v", a.N, granted, j)
	}
	m.granted[a.Job] = m.granted[a.Job] || granted
}

func (m *model) reportOne(t *rapid.T) {
	r := &Report{Attempt: m.anyAttempt(t), Result: &job.Result{Size: 10}, Err: m.anyError(t), Retry: patient}
	r.Offline = m.job(r.Attempt.Job).Kind != job.Remove && rarely(t)
	m.do(r, nil)
}

func (m *model) actOne(t *rapid.T) {
	action := pick(t, job.Cancel, job.Cancel, job.Hold, job.Resume, job.Retry, job.Boost)
	id := m.anyJob(t, func(j job.Job) bool { return j.State != job.Done })
	was := m.job(id)
	switch o := m.act(action, id); {
	case action == job.Cancel && o.Err == nil:
		if m.cancelled[id] = true; m.granted[id] {
			t.Fatalf("job %d was cancelled after it was allowed to publish", id)
		}
	case action == job.Retry && o.Changed && was.State.Finished():
		m.noteRetry(was)
		for _, member := range m.before {
			if member.Parent == id && member.Error != nil {
				m.noteRetry(member)
			}
		}
	}
}

func (m *model) noteRetry(was job.Job) {
	m.cancelled[was.ID], m.granted[was.ID] = false, m.granted[was.ID] && len(was.TempFiles) > 0
}

func (m *model) chore(t *rapid.T) {
	path := anyPath(t)
	tidy := m.job(m.anyJob(t, func(j job.Job) bool { return j.State.Finished() && j.Wait != "" }))
	failure := m.anyError(t)
	m.do(pick[Command](t,
		&Recalled{Files: []Recall{{Path: path, Online: failure == nil && !rarely(t), Err: failure}}, Retry: patient},
		&RecallsFailed{Files: []FailedRecall{{Path: path, Volume: pick(t, "", "L1"), Err: errorf(job.ErrFailed, "bad tape")}}, Retry: patient},
		&ClearVolumes{Names: []string{"L1"}},
		&NoteArchiving{Verdicts: []Verdict{{m.anyJob(t, func(j job.Job) bool { return j.State == job.Archiving }), failure}}},
		&Archived{Verdicts: []Verdict{{m.anyJob(t, func(j job.Job) bool { return j.State == job.Archiving }), failure}}},
		&Tidied{Verdict: Verdict{tidy.ID, failure}, Chore: tidy.Wait, TempFiles: tidy.TempFiles},
		&Claim{Paths: []string{path}, Short: rarely(t)},
		&Released{Paths: []string{path}, Again: rarely(t)},
		&Evict{Paths: []string{path}},
	), nil)
}

func (m *model) mishap(t *rapid.T) {
	switch pick(t, "time", "silence", "restart", "detach", "pause", "drain", "recovery") {
	case "time":
		m.pass(pick(t, time.Second, 40*time.Second))
	case "silence":
		m.do(&Tick{Lost: []job.Attempt{m.anyAttempt(t)}}, nil)
	case "restart":
		m.do(&Boot{Node: "dm1", ID: fmt.Sprint(len(m.log))}, nil)
	case "detach":
		j := m.job(m.anyJob(t, func(j job.Job) bool { return j.Attached }))
		m.do(&Detach{ID: j.ID, Handle: j.Client.Handle + j.FESPath}, nil)
	case "pause":
		m.do(&Pause{Scope: sched.Pause{Kind: job.Verify}, On: rarely(t)}, nil)
	case "drain":
		m.do(&Drain{Node: "dm1", On: rarely(t)}, nil)
	case "recovery":
		m.do(&Recovered{}, nil)
	}
}

func (m *model) clientCall(t *rapid.T) {
	switch pick(t, "collect", "renew", "grow") {
	case "collect":
		m.do(&Collect{IDs: []job.ID{m.anyJob(t, func(j job.Job) bool { return j.State == job.Done })}}, nil)
	case "renew":
		m.do(&Renew{IDs: []job.ID{m.anyJob(t, func(j job.Job) bool { return j.Lease > 0 })}, Every: pick(t, 0, 3)}, nil)
	case "grow":
		upload := m.anyJob(t, func(j job.Job) bool { return j.Active && j.Attached && j.Kind == job.Store })
		m.do(&Grow{Attempt: m.attempt(upload), Need: firstStep + 1, Want: 2 * firstStep, Ceiling: m.ceiling}, nil)
	}
}

// holdings draws the commands that count files. TestHoldingsEqualTheDiskAndNoQuotaIsPassed checks their
// results. Here they must leave the other rows right, and replicate.
func (m *model) holdings(t *rapid.T) {
	a, walk := m.anyAttempt(t), m.site().Walk
	changes := []Change{{Path: anyPath(t), After: OneFile(10)}}
	c := pick[Command](t,
		&SetGroups{Groups{{Name: "g", Paths: []string{anyPath(t)}, Quota: Amount{Files: pick[int64](t, 0, 1)}}}},
		&OpenWalk{},
		&TrashCounted{Groups: map[string]Amount{"g": OneFile(3)}}, &TrashPurged{Groups: map[string]Amount{"g": OneFile(2)}},
		&Walked{Epoch: walk.Epoch, From: walk.After, After: pick(t, "", "/b"), Counts: map[string]Count{"g": {Amount: OneFile(3)}}},
		&Reserve{Attempt: a, Changes: changes},
		&Publish{Attempt: a, Changes: changes},
		&Settle{read(m.bench, (*View).Unsettled)},
		&BeginMove{a},
		&CountMove{Attempt: a},
	)
	reply := m.apply(c)[0]
	if _, publishes := c.(*Publish); publishes && string(reply) == "true" {
		m.granted[a.Job] = true
	}
}

// note draws the commands that touch no job.
func (m *model) note(t *rapid.T) {
	call := job.Event{At: m.now.Add(pick(t, -time.Hour, time.Hour)), What: "a call"}
	m.do(pick[Command](t,
		&NoteDamage{Found: []Damage{{Path: anyPath(t), Cause: "rot", Found: m.now}}},
		&NoteDamage{Cleared: []string{anyPath(t)}},
		&NoteDamage{Found: []Damage{Unreadable(anyPath(t), "L1", "media error", m.now)}, Readable: []string{anyPath(t)}},
		&Called{Calls: map[string]Calls{"pool": {Login: call}}},
		&BoostFES{FES: "pool", Boost: pick(t, 0, 5)},
		&Mark{},
	), nil)
}

// stepClock checks that a step leaves each backoff, lease and pin the time that it had left.
func (m *model) stepClock(t *rapid.T) {
	left := func() (all []time.Duration) {
		now := m.timers(Timers{}).Now
		for _, j := range m.jobs() {
			if j.Wait == job.ForBackoff {
				all = append(all, j.Due.Sub(now))
			}
			if leased(&j) {
				all = append(all, j.Expires.Sub(now))
			}
		}
		for _, path := range []string{"/a", "/b", "/c"} {
			if f := m.file(path); !f.Pin.IsZero() {
				all = append(all, f.Pin.Sub(now))
			}
		}
		return all
	}
	before := left()
	m.do(&SetClock{Offset: pick(t, 0, 10*time.Minute, -10*time.Minute, 360*time.Hour)}, nil)
	if after := left(); !slices.Equal(after, before) {
		t.Fatalf("the deadlines were %v away, and after a step are %v away", before, after)
	}
}

// check works out from the jobs alone what every derived row should be.
func (m *model) check(t *rapid.T) {
	jobs, site := m.jobs(), m.site()
	var reserved int64
	lanes, slots, recalling, now := map[job.Lane]int{}, map[string]bool{}, map[string]int{}, map[job.ID]job.Job{}
	for _, j := range jobs {
		now[j.ID] = j
		lanes[j.Lane()]++
		if j.Active {
			if reserved += j.Space(); j.Kind.Transfers() {
				slots[j.Client.Session+map[bool]string{false: j.ID.String()}[j.Attached]] = true
			}
			if !slices.Contains(m.attempts, j.Attempt()) {
				m.attempts = append(m.attempts, j.Attempt())
			}
		}
		if j.State == job.Recalling {
			recalling[j.Path]++
		}
		m.checkJob(t, j, jobs)
	}
	m.before = now
	if queued := slices.DeleteFunc(slices.Clone(jobs), func(j job.Job) bool { return !j.Scrub || j.State.Finished() }); int(site.Scrub.Queued) != len(queued) {
		t.Fatalf("the scrub has %d jobs, but %+v", len(queued), site.Scrub)
	}
	m.checkVolumes(t, jobs)
	m.checkTrees(t, jobs)
	m.checkCensus(t, jobs)
	if damaged := read(m.bench, func(v *View) []Damage { return v.Damaged("", -1) }); len(damaged) != site.DamagedFiles {
		t.Fatalf("%d files count as damaged, and these are listed: %v", site.DamagedFiles, damaged)
	}

	for _, l := range read(m.bench, (*View).Lanes) {
		if lanes[l.Lane] -= l.Jobs; lanes[l.Lane] == 0 {
			delete(lanes, l.Lane)
		}
	}
	budgeted := 0
	for _, path := range []string{"/a", "/b", "/c"} {
		f := m.file(path)
		if f.Jobs != recalling[path] || f.Jobs > 0 && f.Phase != Recalling {
			t.Fatalf("%d jobs recall %+v", recalling[path], f)
		}
		if f.Phase == staged && !slices.ContainsFunc(jobs, func(j job.Job) bool { return j.Path == path && j.Turn != 0 && j.State != job.Held }) {
			t.Fatalf("no job that could run wants %+v", f)
		}
		if f.Phase == Recalling {
			reserved += f.Size
		}
		if f.Phase == Recalling || f.Phase == staged {
			budgeted++
		}
	}
	for _, f := range read(m.bench, (*View).FES) {
		budgeted -= f.RecalledFiles
	}
	if len(lanes) > 0 || budgeted != 0 || site.Transfers != len(slots) || len(slots) > modelSlots || site.Promised-site.Landed != reserved || site.Promised > m.ceiling {
		t.Fatalf("lanes are off by %v and the budget by %d; %d slots and %d bytes are in use under a ceiling of %d, but %+v", lanes, budgeted, len(slots), reserved, m.ceiling, site)
	}
}

func (m *model) checkJob(t *rapid.T, j job.Job, all []job.Job) {
	// One command may move a job twice: back to the queue, and on from there.
	if was, ok := m.before[j.ID]; ok && !was.State.CanBecome(j.State) && (!was.State.CanBecome(job.Queued) || !job.Queued.CanBecome(j.State)) {
		t.Fatalf("job %d went from %s to %s", j.ID, was.State, j.State)
	}
	if m.cancelled[j.ID] && j.State != job.Cancelled || j.State == job.Done && j.Kind != job.Stage && j.Kind != job.Verify && !j.Recursive && !m.granted[j.ID] {
		t.Fatalf("cancelled %v, granted %v, but %+v", m.cancelled[j.ID], m.granted[j.ID], j)
	}
	for _, id := range j.After {
		if j.Attempts > 0 && m.job(id).State != job.Done {
			t.Fatalf("job %d started before job %d was done", j.ID, id)
		}
	}
	ahead := m.file(j.Path).Phase == Releasing || slices.ContainsFunc(all, func(o job.Job) bool {
		return o.Turn != 0 && o.Turn < j.Turn && clash(&o, &j)
	})
	past := j.Active || j.State == job.Recalling || j.Wait == job.ForProbe || j.Wait == job.ForRecall || j.Wait == job.ForSlot
	if ahead && past || !ahead && j.Wait == job.ForTurn {
		t.Fatalf("a job is ahead on its path: %v, but %+v", ahead, j)
	}
}

func clash(a, b *job.Job) bool {
	writes := func(j *job.Job) bool {
		return j.FromTape || !j.Kind.Reads() && j.State != job.Archiving && j.State != job.Done
	}
	there := func(j *job.Job) bool { return !j.Recursive && (j.DeleteSource || j.Kind == job.Restore && !j.Attached) }
	repeat := a.Recursive && string(identity(&a.Request)) == string(identity(&b.Request))
	return repeat || a.Path == b.Path && (writes(a) || writes(b)) || there(a) && there(b) && a.FES == b.FES && a.FESPath == b.FESPath
}

// drain lets everything go well from here on. Every job must then end, and
// nothing stay promised.
func (m *model) drain(t *rapid.T) {
	m.do(&Drain{Node: "dm1"}, nil)
	for round := 0; len(read(m.bench, (*View).LiveLanes)) > 0 || len(read(m.bench, func(v *View) []job.Job { return v.Active("") })) > 0 || round < 3; round++ {
		if round > 500 {
			t.Fatalf("jobs are stuck:\n%s", m.dump())
		}
		for _, j := range m.jobs() {
			if next := m.nextStep(j); next != nil {
				m.apply(next...)
			}
		}
		m.pass(maxBackoff)
		for _, path := range []string{"/a", "/b", "/c"} {
			m.apply(&Recalled{Files: []Recall{{Path: path, Online: true}}}, &Claim{Paths: []string{path}}, &Released{Paths: []string{path}})
		}
		if len(read(m.bench, (*View).LiveLanes)) > 0 {
			continue
		}
		m.pass(time.Hour)
	}
	for _, path := range []string{"/a", "/b", "/c"} {
		m.apply(&Claim{Paths: []string{path}}, &Released{Paths: []string{path}})
	}
	left := read(m.bench, func(v *View) int {
		return one[int](v, "SELECT (SELECT count(*) FROM turn) + (SELECT count(*) FROM file) + (SELECT count(*) FROM dependency)")
	})
	if s := m.site(); left != 0 || s.Transfers != 0 || s.Promised != s.Landed {
		t.Fatalf("every job has ended, but something is left:\n%s", m.dump())
	}
}

func (m *model) nextStep(j job.Job) []Command {
	switch {
	case j.Active:
		return []Command{&Publish{Attempt: j.Attempt()}, &Report{Attempt: j.Attempt(), Result: &job.Result{Size: 10}}}
	case j.State == job.Held:
		return []Command{&Act{Action: job.Resume, IDs: []job.ID{j.ID}}}
	case j.State == job.Archiving:
		return []Command{&Archived{Verdicts: []Verdict{{ID: j.ID}}}}
	case j.InPass(j.Tree.Pass):
		return []Command{&TreeReport{Tree: j.ID, Pass: j.Tree.Pass, End: true}}
	case j.Wait == job.ForProbe:
		return []Command{&Probe{Findings: []Finding{{ID: j.ID, Size: 10}}}}
	case j.Wait == job.ForSlot, j.Wait == job.ForRecall:
		p := m.plan(j.ID)
		p.Recalls = []job.ID{j.ID}
		return []Command{p}
	case j.Wait == job.ForDeletion, j.Wait == job.ForSweep:
		return []Command{&Tidied{Verdict: Verdict{ID: j.ID}, Chore: j.Wait, TempFiles: j.TempFiles}}
	}
	return nil
}
