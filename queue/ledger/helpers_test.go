package ledger

import (
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

const plenty = 1 << 60

var patient = Retry{Limit: 2, Backoff: time.Second}

// fataler is what testing.TB and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A bench is a ledger, a clock, and the log of what was applied.
type bench struct {
	*Ledger
	t   fataler
	now time.Time // steady time
	log []Entry

	entryLevel int // of the entries to come
}

func newBench(t testing.TB) *bench {
	t.Helper()
	b := openBench(t, filepath.Join(t.TempDir(), "queue.db"))
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func openBench(t fataler, path string) *bench {
	t.Helper()
	l, err := Open(path, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return &bench{Ledger: l, t: t, entryLevel: Level, now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)}
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("%v", err)
	}
}

func (b *bench) apply(commands ...Command) [][]byte {
	b.t.Helper()
	from := len(b.log)
	for _, c := range commands {
		data, err := Encode(c, b.entryLevel, b.now)
		b.must(err)
		b.log = append(b.log, Entry{uint64(len(b.log) + 1), data})
	}
	replies, err := b.Apply(b.log[from:])
	b.must(err)
	return replies
}

func (b *bench) do(c Command, reply any) {
	b.t.Helper()
	if answer := b.apply(c)[0]; reply != nil {
		b.must(Unmarshal(answer, reply))
	}
}

func read[T any](b *bench, f func(*View) T) (x T) {
	b.t.Helper()
	b.must(b.Read(func(v *View) { x = f(v) }))
	return x
}

func (b *bench) site() Site { return read(b, (*View).Site) }

func (b *bench) file(path string) File { return read(b, func(v *View) File { return v.File(path) }) }

func (b *bench) job(id job.ID) job.Job {
	return read(b, func(v *View) job.Job {
		j, _ := v.Job(id)
		return j
	})
}

func store(path string, size int64) job.Request {
	return job.Request{Kind: job.Store, User: "u", Path: path, FES: "pool", FESPath: "/pool" + path, WantSize: &size, Terms: job.Terms{Vacant: true}}
}

func restore(path, fes string) job.Request {
	return job.Request{Kind: job.Restore, User: "u", Path: path, FES: fes, FESPath: "/pool" + path}
}

func remove(path string) job.Request { return job.Request{Kind: job.Remove, User: "u", Path: path} }

func (b *bench) ticket(c Submit, r job.Request) Ticket {
	b.t.Helper()
	if c.Requests = []job.Request{r}; c.Token == "" {
		c.Token = fmt.Sprint("entry ", len(b.log))
	}
	var tickets []Ticket
	b.do(&c, &tickets)
	return tickets[0]
}

func (b *bench) submit(r job.Request) job.ID { return b.ticket(Submit{}, r).ID }

func (b *bench) plan(ids ...job.ID) *Plan {
	p := &Plan{Basis: b.site().Plans, Slots: 100, Ceiling: plenty}
	for _, id := range ids {
		p.Starts = append(p.Starts, sched.Start{ID: id, Node: "dm1"})
	}
	return p
}

func (b *bench) start(ids ...job.ID) { b.do(b.plan(ids...), nil) }

func (b *bench) attempt(id job.ID) job.Attempt { return job.Attempt{Job: id, N: b.job(id).Attempts} }

func (b *bench) publish(a job.Attempt) (granted bool) {
	b.do(&Publish{Attempt: a}, &granted)
	return granted
}

// complete takes a job that waits for a slot through a good attempt.
func (b *bench) complete(id job.ID) {
	b.t.Helper()
	b.start(id)
	if !b.publish(b.attempt(id)) {
		b.t.Fatalf("job %d may not publish: %+v", id, b.job(id))
	}
	b.do(&Report{Attempt: b.attempt(id), Result: &job.Result{Size: new(b.job(id)).Bytes()}}, nil)
}

func (b *bench) fail(id job.ID, code job.Code) {
	b.start(id)
	b.do(&Report{Attempt: b.attempt(id), Err: errorf(code, "no luck"), Retry: patient}, nil)
}

func (b *bench) probe(id job.ID, size int64, offline bool) {
	b.do(&Probe{Findings: []Finding{{ID: id, Size: size, Offline: offline}}}, nil)
}

func (b *bench) recall(ids ...job.ID) {
	p := b.plan()
	p.Recalls = ids
	b.do(p, nil)
}

func (b *bench) act(action job.Action, id job.ID) Outcome {
	var outcomes []Outcome
	b.do(&Act{Action: action, By: "u", IDs: []job.ID{id}}, &outcomes)
	return outcomes[0]
}

func (b *bench) claim(paths ...string) (won []File) {
	b.do(&Claim{Paths: paths}, &won)
	return won
}

// pass lets time go by, under a leader that has led for ever.
func (b *bench) pass(d time.Duration) {
	b.now = b.now.Add(d)
	b.tick(Timers{Leading: 1000 * time.Hour, History: 1000 * time.Hour, HistoryJobs: 1 << 30, Fairshare: time.Hour})
}

// timers fills in the times, for DMs whose clocks agree with the queue's.
func (b *bench) timers(at Timers) Timers {
	at.Finished = b.Census().Finished()
	at.Now = b.now.Add(b.Clock().Offset)
	at.Expiry = func(keep time.Duration) time.Time { return b.Clock().WithoutSteps(b.now, keep) }
	return at
}

func (b *bench) tick(at Timers) {
	due := func(v *View) *Tick { return v.Tick(b.timers(at)) }
	for c := read(b, due); !c.Idle(); c = read(b, due) {
		b.do(c, nil)
	}
}

// expect checks a job's place, written as "state" or "state/wait".
func (b *bench) expect(id job.ID, want string) {
	b.t.Helper()
	j := b.job(id)
	if got := strings.TrimSuffix(string(j.State)+"/"+string(j.Wait), "/"); got != want {
		b.t.Fatalf("job %d is %s, want %s: %+v", id, got, want, j)
	}
}

func (b *bench) snapshot() []byte {
	s, err := b.Snapshot()
	b.must(err)
	data, err := io.ReadAll(s)
	b.must(err)
	b.must(s.Close())
	return data
}

// dump spells every row of every table.
func (b *bench) dump() string {
	return read(b, func(v *View) string {
		var all []string
		for _, table := range column[string](v, "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name") {
			columns := strings.Join(column[string](v, "SELECT 'quote(' || name || ')' FROM pragma_table_info(?)", table), " || ' ' || ")
			all = append(append(all, table), column[string](v, "SELECT "+columns+" FROM "+table+" ORDER BY 1")...)
		}
		return strings.Join(all, "\n")
	})
}
