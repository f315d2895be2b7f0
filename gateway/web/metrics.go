package web

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// metrics serves /metrics. Sites' alerts depend on the metric names here, in outcomes.go and in tapes.go.
// gridms_dm_* describes the DM that answers. gridms_cluster_* and gridms_damaged_files are the same on
// every DM. A label's value is a fixed word or a name from the config, never text that a caller chose.

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(s.opts.Outcomes.collectors()...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// A collector reads the queue anew for each scrape.
type collector struct{ *Server }

// Describe sends no descriptions, since the set of metrics varies from one scrape to the next.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect omits the metrics that it cannot know now, so that none is ever stale.
func (c collector) Collect(ch chan<- prometheus.Metric) {
	out, monitor := scrape(ch), c.opts.Monitor
	summary := monitor.Summary()
	st, statusErr := monitor.Status(context.Background())
	shares, sharesErr := monitor.Shares(context.Background())
	ages, agesErr := readAges(monitor)
	pools := monitor.Pools(st)
	readable := errors.Join(statusErr, sharesErr, agesErr) == nil

	out.gauge("gridms_dm_info", "The cluster, name, version and config digest of this DM.", 1,
		"cluster", c.opts.Cluster, "node", monitor.Node(), "version", c.opts.Version, "digest", monitor.Settings().Digest)
	out.gauge("gridms_dm_reload_ok", "Whether this DM's last reload succeeded, or it has had none.", oneIf(monitor.Settings().ReloadError == ""))
	out.gauge("gridms_dm_has_leader", "Whether this DM knows a live leader.", oneIf(summary.Leader != ""))
	out.gauge("gridms_dm_is_leader", "Whether this DM leads.", oneIf(summary.Leader == monitor.Node()))
	out.gauge("gridms_dm_replica_ok", "Whether this DM can read and write its copy of the queue.", oneIf(readable && !summary.Halted))
	out.gauge("gridms_dm_raft_applied_index", "The last entry of the Raft log that this DM has applied.", float64(summary.Applied))
	out.counter("gridms_dm_raft_terms_led_total", "Times that this DM has become the leader.", c.terms.Load())
	out.counter("gridms_dm_moved_bytes_total", "Bytes that this DM has moved, those of unfinished transfers included.", summary.Moved)
	out.counter("gridms_dm_audit_lost_lines_total", "Lines that this DM could not write to its audit log.", c.opts.AuditLost())
	if !readable {
		return
	}
	out.gauge("gridms_damaged_files", "Archived files that are known to be damaged, and are yet to be repaired.", float64(st.DamagedFiles))
	out.health(st)
	out.jobs(st, ages)
	out.pools(monitor, pools, ages)
	out.tapes(monitor, st)
	out.scrub(st.Scrub)
	out.shares(shares)
	out.holdings(st.Holdings)
	if st.Leader != "" {
		out.site(st)
	}
	if oldest := st.NotOnTape; oldest != nil {
		out.gauge("gridms_cluster_oldest_unmigrated_age_seconds",
			"How long the oldest stored file has been without a tape copy.", max(ages.since(oldest.Since), ages.since(ages.archiving)))
	}
}

// ages holds the start times of the oldest unfinished jobs, recall, and wait for tape. A zero time means none.
type ages struct {
	now       time.Time // the current time by the queue's clock
	jobs      map[stateAndKind]time.Time
	recall    time.Time
	archiving time.Time
}

type stateAndKind struct {
	job.State
	job.Kind
}

func readAges(monitor *archive.Monitor) (a ages, err error) {
	waited := monitor.Ages()
	a = ages{now: monitor.Now(), jobs: map[stateAndKind]time.Time{}, archiving: waited.Archiving}
	for _, l := range waited.Oldest {
		key := stateAndKind{l.State, l.Kind}
		a.jobs[key] = earlier(a.jobs[key], l.Head.Since)
	}
	a.recall, err = monitor.OldestRecall()
	return a, err
}

func (out scrape) jobs(st archive.Status, oldest ages) {
	sums := map[stateAndKind]archive.Tally{}
	for _, l := range st.Totals {
		key := stateAndKind{l.State, l.Kind}
		sums[key] = archive.Tally{Jobs: sums[key].Jobs + l.Jobs, Bytes: sums[key].Bytes + l.Bytes}
	}
	for _, state := range job.States() {
		if state.Finished() {
			continue
		}
		for _, kind := range job.Kinds() {
			key, labels := stateAndKind{state, kind}, []string{"state", string(state), "kind", string(kind)}
			out.gauge("gridms_cluster_jobs", "Unfinished jobs.", float64(sums[key].Jobs), labels...)
			out.gauge("gridms_cluster_job_bytes", "Size of the files of unfinished jobs, where it is known.", float64(sums[key].Bytes), labels...)
			out.gauge("gridms_cluster_oldest_job_age_seconds", "Time since the oldest unfinished job was submitted.", oldest.since(oldest.jobs[key]), labels...)
		}
	}
	out.gauge("gridms_cluster_oldest_recall_age_seconds", "How long the oldest recall under way has taken.", oldest.since(oldest.recall))
	out.gauge("gridms_cluster_pauses", "Pauses in force.", float64(len(st.Pauses)))
	out.gauge("gridms_cluster_slots_used", "Slots in use.", float64(st.Transfers))
	out.gauge("gridms_cluster_disk_reserved_bytes", "Space that is promised to running stores and recalls.", float64(st.Reserved))
	if total := st.Trash.Total(); st.Trash.Counted {
		out.gauge("gridms_cluster_trash_files", "Files in the trash.", float64(total.Files))
		out.gauge("gridms_cluster_trash_bytes", "Size of the files in the trash, on disk or on tape.", float64(total.Bytes))
	}
}

func (out scrape) shares(shares []archive.Share) {
	for _, s := range shares {
		if s.User == "" {
			out.gauge("gridms_cluster_share_target_ratio", "A group's fairshare target.", s.Target/100, "group", s.Group)
			out.gauge("gridms_cluster_share_used_ratio", "A group's part of the recent use.", s.Used/100, "group", s.Group)
			out.gauge("gridms_cluster_share_waiting_jobs", "A group's jobs that wait for the scheduler.", float64(s.Waiting), "group", s.Group)
		}
	}
}

// site reports the metrics that come from the leader. Call it only if there is a leader.
func (out scrape) site(st archive.Status) {
	out.gauge("gridms_cluster_slots", "Slots for transfers. Small files of a distant FES node share one.", float64(st.Slots))
	out.gauge("gridms_cluster_raft_spare_voters", "How many more voters may fail before the quorum is lost.", float64(st.CanLose))
	out.gauge("gridms_cluster_disk_no_room", "Whether the disk is short of space that the leader cannot free.", oneIf(st.NoRoom != ""))
	out.gauge("gridms_cluster_clock_jump_seconds", "The last large step of the cluster's time, for an hour after it.", st.Jump.Seconds())
	if st.Total > 0 {
		out.gauge("gridms_cluster_disk_size_bytes", "Size of the shared disk.", float64(st.Total))
		out.gauge("gridms_cluster_disk_free_bytes", "Free space on the shared disk.", float64(st.Free))
		out.gauge("gridms_cluster_disk_keep_free_bytes", "Space that is never promised to a job.", float64(st.KeepFree))
	}
	for _, n := range st.Nodes {
		gauge := func(name, help string, value float64) { out.gauge(name, help, value, "node", n.Name) }
		gauge("gridms_cluster_node_up", "Whether the leader hears from a DM.", oneIf(n.Up))
		gauge("gridms_cluster_node_voter", "Whether a DM has a vote.", oneIf(n.Voter))
		gauge("gridms_cluster_node_draining", "Whether a DM is drained.", oneIf(n.Draining))
		gauge("gridms_cluster_node_taking_jobs", "Whether a DM may be given jobs.", oneIf(n.Taking))
		gauge("gridms_cluster_node_running_jobs", "Jobs that a DM runs.", float64(n.Running))
		if n.Skew != nil {
			gauge("gridms_cluster_node_clock_skew_seconds", "How far a DM's clock is ahead of the cluster's time.", n.Skew.Seconds())
		}
		if n.Up {
			gauge("gridms_cluster_node_disk_ok", "Whether a DM has the shared disk.", oneIf(n.Disk == ""))
			gauge("gridms_cluster_node_dmf_ok", "Whether the HSM's commands work on a DM.", oneIf(n.DMF == ""))
			gauge("gridms_cluster_node_raft_lag_entries", "Log entries by which a DM is behind the leader.", float64(n.Lag))
		}
	}
}

// A scrape sends metrics to Prometheus. The labels of gauge are given as name, value, name, value.
type scrape chan<- prometheus.Metric

func (out scrape) gauge(name, help string, value float64, labels ...string) {
	pairs := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		pairs[labels[i]] = labels[i+1]
	}
	// This panics only for a label that is not UTF-8. Labels come from the config, which is always UTF-8.
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, pairs), prometheus.GaugeValue, value)
}

func (out scrape) counter(name, help string, value int64) {
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, float64(value))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// since returns the seconds since t, or 0 for the zero time.
func (a ages) since(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(0, a.now.Sub(t).Seconds())
}

// earlier returns the earlier time. A zero a means that there is none yet.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
