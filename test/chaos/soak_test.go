package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/site"
	"gridms/test/testutil"
)

var soakFor = flag.Duration("soak", 0, "how long the soak runs; without this it is skipped")

const (
	// The history is bounded by count, which holds a whole shift however slow the
	// machine is.
	historyJobs = 1000

	// Until this many jobs have run, the history fills, and with it SQLite's caches.
	warmUpJobs = historyJobs * 3 / 2

	// A soak goes on past its time until it has so many shifts after the warm-up.
	leastShifts = 4

	auditSize, auditKeep = 100_000, 2
)

var soakConfig = fmt.Sprintf(`
queue.history_jobs = %d
audit.max_size = %d
audit.keep = %d
disk.trash = "10m"
gateway.attached_max_wait = "30s"

[[user]]
name = %q
paths = ["$ROOT/%[4]s"]
fes_paths = ["/"]
`, historyJobs, auditSize, auditKeep, oldUser)

// A soak is a series of shifts on the same daemons. Each is a chaos test, after
// which its files are removed, so that every shift starts as the one before.
type soak struct {
	*world
	old *oldClients

	newest job.ID           // of the jobs that have been judged
	books  map[account]sums // of those jobs
	aged   []string         // what is due to leave the trash

	struck, ran tally
	readings    []reading // one for each shift
	warmUp      int       // how many of those began before the history was full
}

func TestASoakLeaksNothingAndAccountsForEveryByte(t *testing.T) {
	if *soakFor <= 0 {
		site.Skip(t, "it runs only when told for how long, as by -soak 30m -timeout 1h")
	}
	s := &soak{world: newWorld(t, soakConfig), books: map[account]sums{}, struck: tally{}, ran: tally{}}
	s.survivor, s.old = s.DM, s.newOldClients()
	s.must(os.Mkdir(s.Path("tmp"), 0o700))
	s.must(os.Mkdir(s.Archive(oldUser).Path, 0o755))
	t.Setenv("TMPDIR", s.Path("tmp"))
	s.launch()

	began := time.Now()
	for n := 1; (n <= s.warmUp+leastShifts || time.Since(began) < *soakFor) && !t.Failed(); n++ {
		if s.newest < warmUpJobs {
			s.warmUp = n
		}
		s.shift, s.stories, s.errands, s.trespass, s.snapshots = fmt.Sprintf("shift%d/", n), nil, nil, nil, nil
		s.damageStories, s.began = nil, map[string]time.Time{}
		r := s.work()
		t.Logf("shift %d ended after %v and %d jobs: %v", n, time.Since(began).Round(time.Second), s.newest, r)
		s.readings = append(s.readings, r)
	}
	t.Logf("seed %d, %d shifts in %v; %d jobs; %d elections, of which %s won %v\nfaults: %v\ncommands of old clients: %v\n%s",
		*seed, len(s.readings), time.Since(began).Round(time.Second), s.newest, site.Elections(s.DMs...),
		s.survivor.Name, s.scrape()["gridms_dm_raft_terms_led_total"], s.struck, s.ran, s.statement())
	if !t.Failed() {
		wantFlat(t, s.readings, s.warmUp)
	}
}

func (s *soak) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// work runs one shift, judges it and clears it away.
func (s *soak) work() reading {
	errand := func(k *worker, ctx context.Context) { s.old.errand(ctx, k) }
	s.struck.add(s.runUnderFaults(errand, errand, errand))
	for _, e := range s.errands {
		s.ran.add(e.ran)
	}

	testutil.Until(s.t, "the last shift's trash is purged", func() bool { return !slices.ContainsFunc(s.aged, overdue) })
	e := s.gather(s.newest)
	s.balance(e)
	r := s.measureAtRest()
	s.judge(e)
	if !s.t.Failed() {
		s.removeShiftFiles()
	}
	return r
}

// run sends a command that must succeed, while there are no faults.
func (s *soak) run(user string, words ...any) site.Result {
	return s.Failover(user, testutil.Timeout, s.DMs...).Run(s.t.Context(), words...).Want(0)
}

// judge holds the daemons still while it reads the disks.
func (s *soak) judge(e *evidence) {
	for _, dm := range s.DMs {
		dm.Signal(syscall.SIGSTOP)
		defer dm.Signal(syscall.SIGCONT)
	}
	e.readDisks()
	for _, g := range append(guarantees, guarantee{"old clients are served as well", (*verdict).oldClients}) {
		v := &verdict{evidence: e, t: s.t}
		if g.check(v); v.breaches > 0 {
			s.t.Errorf("%d breaches of %q", v.breaches, g.name)
		}
	}
}

// removeShiftFiles removes the shift's files as their owners would, and makes the trash
// old enough to be purged during the next shift.
func (s *soak) removeShiftFiles() {
	site.Leader(s.DMs...)
	for _, user := range []string{"lofar", "atlas", oldUser} {
		dir := s.Archive(user + "/" + s.shift).Path
		testutil.Until(s.t, dir+" is removed", func() bool { return s.As(user).Run("rm", "-rf", dir).Exit == 0 })
		s.Archive(user + "/" + s.shift).WantAbsent()
	}
	for _, pool := range s.FES {
		s.must(os.RemoveAll(pool.File(s.shift).Path))
	}

	var err error
	s.aged, err = filepath.Glob(s.Root + "/.gridms/trash/*/*")
	s.must(err)
	// Each label sorts after its directory, and must be aged first.
	for _, path := range slices.Backward(s.aged) {
		s.must(age(path))
	}
}

var removedAt = regexp.MustCompile(`"removed":"[^"]*"`)

// age backdates an entry's directory or label, or a memo. Two days are enough for an empty one
// too, and the rest makes up for a step of the queue's time, which delays a purge.
func age(path string) error {
	then := time.Now().Add(-48*time.Hour - 2*mostSkew)
	if text, err := os.ReadFile(path); err == nil {
		text = removedAt.ReplaceAllLiteral(text, fmt.Appendf(nil, `"removed":%q`, then.UTC().Format(time.RFC3339)))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			return err
		}
	}
	if err := os.Chtimes(path, then, then); !os.IsNotExist(err) {
		return err
	}
	return nil // it has been purged already
}

// overdue reports whether an entry's directory or label is still there and old. A DM
// that dies while it purges leaves an empty directory, whose day begins only then.
func overdue(path string) bool {
	info, err := os.Lstat(strings.TrimSuffix(path, ".json"))
	if err != nil {
		info, err = os.Lstat(path)
	}
	return err == nil && time.Since(info.ModTime()) > 24*time.Hour
}

// An account and its sums are a line of "usage --by user,kind".
type (
	account struct {
		User string
		Kind job.Kind
	}
	sums struct{ Files, Bytes, Failed int64 }
)

// balance adds a shift's jobs to the books, which must then agree with usage,
// although the queue has forgotten most of those jobs.
func (s *soak) balance(e *evidence) {
	if len(e.jobs) >= historyJobs {
		s.t.Fatalf("a shift made %d jobs or more, which the history may not hold; lower -faults", len(e.jobs))
	}
	for _, j := range e.jobs {
		s.newest = max(s.newest, j.ID)
		sum := s.books[account{j.User, j.Kind}]
		switch j.State {
		case job.Done:
			if sum.Files++; j.Size != nil {
				sum.Bytes += *j.Size
			}
		case job.Failed:
			sum.Failed++
		default:
			continue
		}
		s.books[account{j.User, j.Kind}] = sum
	}
	type line struct {
		account
		sums
	}
	usage := map[account]sums{}
	for _, l := range site.JSON[line](s.run("ops", "usage", "--by", "user,kind", "--json")) {
		usage[l.account] = l.sums
	}
	if !maps.Equal(usage, s.books) {
		s.t.Errorf("usage says\n%v\nand the jobs add up to\n%v", usage, s.books)
	}
}

// statement prints the books.
func (s *soak) statement() string {
	var lines []string
	var all sums
	line := func(a account, sum sums) string {
		return fmt.Sprintf("%-6s %-9s %6d done %12d bytes %5d failed", a.User, a.Kind, sum.Files, sum.Bytes, sum.Failed)
	}
	for a, sum := range s.books {
		lines = append(lines, line(a, sum))
		if a.Kind == job.Store || a.Kind == job.Restore {
			all = sums{all.Files + sum.Files, all.Bytes + sum.Bytes, all.Failed + sum.Failed}
		}
	}
	slices.Sort(lines)
	return strings.Join(append(lines, line(account{"all", "copies"}, all)), "\n")
}

func (t tally) add(more tally) {
	for name, n := range more {
		t[name] += n
	}
}
