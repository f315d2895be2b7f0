package admin

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

const aboveZero = -1

func awaitMetrics(t *testing.T, dm *site.DM, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		testutil.Until(t, fmt.Sprint(name, " is ", value), func() bool {
			got, ok := dm.Metrics()[name]
			return ok && (got == value || value == aboveZero && got > 0)
		})
	}
}

func awaitHealth(t *testing.T, dm *site.DM, status int, body string) {
	t.Helper()
	testutil.Until(t, "/healthz says "+body, func() bool {
		gotStatus, got := dm.Get("/healthz", "")
		return gotStatus == status && got == body+"\n"
	})
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.Command(site.Need(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	site.Spawn(t, cmd).Wait().Want(0)
}

func TestTheMetricsFollowFilesToTapeAndBack(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: `
dmf.poll = "50ms"
[[group]]
name = "lofar"
paths = ["$ROOT/lofar"]
max_bytes = "1TB"
max_files = 1000`})
	const unmigrated = "gridms_cluster_oldest_unmigrated_age_seconds"
	removed, f := s.OnDisk("removed", 1000), s.OnDisk("a", 9000)
	lofar.Run("remove", removed.Archived).Want(0)
	awaitMetrics(t, s.DM, map[string]float64{"gridms_dm_moved_bytes_total": aboveZero, `gridms_cluster_finished_bytes_total{kind="store"}`: 10000})
	s.DM.Restart() // a new leader finds the file in the history
	awaitMetrics(t, s.DM, map[string]float64{unmigrated: aboveZero})
	if _, page := s.DM.Get("/", site.WebPassword); !regexp.MustCompile(`Not on tape.*/lofar/</span>a<`).MatchString(page) {
		t.Errorf("the dashboard does not name the file: %s", page)
	}
	s.Tape.Offline(f.Archived)
	awaitMetrics(t, s.DM, map[string]float64{unmigrated: 0})
	later := s.OnDisk("later", 500)

	resume := s.Tape.Stall()
	id := lofar.Submit("restore", f.Archived, f.Back)
	awaitMetrics(t, s.DM, map[string]float64{
		`gridms_cluster_jobs{kind="restore",state="recalling"}`:                   1,
		`gridms_cluster_job_bytes{kind="restore",state="recalling"}`:              9000,
		`gridms_cluster_oldest_job_age_seconds{kind="restore",state="recalling"}`: aboveZero,
		`gridms_cluster_oldest_recall_age_seconds`:                                aboveZero,
		`gridms_cluster_disk_reserved_bytes`:                                      9000,
		`gridms_cluster_fes_jobs{fes="pool01"}`:                                   1,
	})
	resume()
	lofar.Do("wait", id)
	lofar.Run("restore", later.Archived, later.Back, "--adler32", "1").Want(4)
	awaitMetrics(t, s.DM, map[string]float64{
		`gridms_cluster_jobs{kind="restore",state="recalling"}`:           0,
		`gridms_cluster_finished_jobs_total{kind="restore",state="done"}`: 1,
		`gridms_cluster_recall_duration_seconds_count`:                    1,
		`gridms_cluster_recall_duration_seconds_sum`:                      aboveZero,
		`gridms_cluster_mismatches_total{kind="restore"}`:                 1,
		`gridms_cluster_share_used_ratio{group="lofar"}`:                  1,
		`gridms_dm_raft_terms_led_total`:                                  1,
		`gridms_dm_recalls_total{outcome="online"}`:                       1,
		`gridms_cluster_unmigrated_bytes`:                                 500,
		unmigrated:                                                        aboveZero,
	})

	_, metrics := s.DM.Get("/metrics", "")
	if strings.Contains(metrics, s.Dir) {
		t.Errorf("the metrics name a path: %s", metrics)
	}
	named := func(text string) []string {
		return regexp.MustCompile(`\bgridms_(dm|cluster)_\w+`).FindAllString(text, -1)
	}
	served := named(strings.Join(regexp.MustCompile(`# TYPE .*`).FindAllString(metrics, -1), "\n"))
	rules, err := os.ReadFile("../../etc/alerts.yml")
	testutil.Must(t, err)
	manual, err := os.ReadFile("../../docs/monitoring.md")
	testutil.Must(t, err)
	for _, name := range named(string(rules) + string(manual)) {
		if !slices.Contains(served, strings.TrimSuffix(name, "_bucket")) {
			t.Errorf("%s is in the rules or the manual, and is not served", name)
		}
	}
	for _, name := range served {
		if !slices.Contains(named(string(manual)), name) {
			t.Errorf("%s is not in the manual", name)
		}
	}
	promtool(t, metrics, "check", "metrics")
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile("../../etc/alerts.yml")
	testutil.Must(t, err)
	cases, err := os.ReadFile("../../etc/testdata/alerts.yml")
	testutil.Must(t, err)
	for _, m := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(cases), `alertname="`+m[1]+`"`) {
			t.Errorf("no case makes %s fire", m[1])
		}
	}
	promtool(t, "", "check", "rules", "../../etc/alerts.yml")
	promtool(t, "", "test", "rules", "../../etc/testdata/alerts.yml")
}

func TestHTTPAnswersWithoutTheDiskAndWithoutALeader(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	last := followers[0]
	s.As("lofar").Submit("store", s.InPool("a", 1).Source, s.Archive("lofar/a"), "--hold")
	awaitHealth(t, last, http.StatusOK, "ok")
	awaitMetrics(t, last, map[string]float64{"gridms_cluster_raft_spare_voters": 1, "gridms_dm_has_leader": 1})

	marker := s.Archive(".gridms-disk").Path
	testutil.Must(t, os.Rename(marker, marker+".away"))
	awaitHealth(t, last, http.StatusServiceUnavailable, "no shared disk")
	awaitMetrics(t, last, map[string]float64{`gridms_cluster_node_disk_ok{node="` + leader.Name + `"}`: 0})
	testutil.Must(t, os.Rename(marker+".away", marker))
	awaitHealth(t, last, http.StatusOK, "ok")

	followers[1].Kill()
	awaitMetrics(t, last, map[string]float64{`gridms_cluster_node_up{node="` + followers[1].Name + `"}`: 0, "gridms_cluster_raft_spare_voters": 0})
	leader.Kill()
	awaitHealth(t, last, http.StatusServiceUnavailable, "no leader")
	awaitMetrics(t, last, map[string]float64{"gridms_dm_has_leader": 0, "gridms_dm_replica_ok": 1, `gridms_cluster_jobs{kind="store",state="held"}`: 1})
	for name := range last.Metrics() {
		if strings.HasPrefix(name, "gridms_cluster_node_") {
			t.Errorf("without a leader nobody knows %s", name)
		}
	}
	if status, page := last.Get("/", site.WebPassword); status != http.StatusOK || !strings.Contains(page, "no leader") {
		t.Errorf("the dashboard gave %d: %s", status, page)
	}
}

func TestAReloadChangesThePasswordAndNeverDropsItByMistake(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{Plain: true})
	const password = "correct horse battery"
	reload := func(content, logged string) {
		testutil.Must(t, os.WriteFile(s.Path("password"), []byte(content), 0o600))
		s.DM.Signal(syscall.SIGHUP)
		testutil.Until(t, "the log says "+logged, func() bool { return len(s.DM.Logged(logged)) > 0 })
		for given, want := range map[string]int{"": http.StatusUnauthorized, "guess": http.StatusUnauthorized, password: http.StatusOK} {
			status, _ := s.DM.Get("/", given)
			testutil.Equal(t, "the status with the password "+given, status, want)
		}
	}
	s.Configure("web.password_file = 'password'")
	reload(password, "reloaded")
	reload("", "must hold one line")
	testutil.Equal(t, "the number of refusals", len(site.Audited(t, s.DM.AuditLog(), "event", "refusal", "door", "http", "user", "me")), 2)
}

// The bytes that the daemon reads stand for its work: after any change, SQLite
// reads again each page that it needs.
func TestStatusAndMetricsReadNoMoreOfALongQueue(t *testing.T) {
	t.Parallel()
	s := site.StartShipped(t, site.Options{Plain: true})
	ops, queued := s.As("ops"), 0
	cost := func(jobs int) int {
		ops.Run("pause").Want(0)
		var list strings.Builder
		for ; queued < jobs; queued++ {
			fmt.Fprintf(&list, "%v\t%d\t00000001\t0\n", s.Pool.File(fmt.Sprint(queued)), queued)
		}
		s.As("lofar").Input(list.String()).Run("store", "--batch", "--no-wait").Want(0)
		least := math.MaxInt
		for range 3 {
			before := bytesRead(t, s.DM.PID()) // pause asks for the status itself, and fills the cache
			ops.Run("pause").Want(0)
			testutil.Equal(t, "queued jobs", ops.Status().Jobs["queued"], jobs)
			ops.Run("status").Want(0)
			scrape, err := http.Get("http://" + s.DM.HTTP + "/metrics") //nolint:noctx // the daemon ends with the test
			testutil.Must(t, err)
			_, err = io.Copy(io.Discard, scrape.Body)
			testutil.Must(t, err)
			testutil.Must(t, scrape.Body.Close())
			testutil.Equal(t, "the status of /metrics", scrape.StatusCode, http.StatusOK)
			least = min(least, bytesRead(t, s.DM.PID())-before)
		}
		return least
	}
	// The smallest index of 50,000 jobs has 800 KiB.
	if few, many := cost(10), cost(50_000); many > few+300<<10 {
		t.Errorf("the daemon read %d KiB with 10 jobs, and %d KiB with 50,000", few>>10, many>>10)
	}
}

func bytesRead(t *testing.T, pid int) (n int) {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if os.IsNotExist(err) {
		site.Skip(t, "this kernel does not count what a process reads")
	}
	testutil.Must(t, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d", &n)
	testutil.Must(t, err)
	return n
}
