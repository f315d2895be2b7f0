package web

import (
	"github.com/prometheus/client_golang/prometheus"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// pools reports each FES node and each group. All their series exist from the start, so that an alert sees the first increase.
func (out scrape) pools(monitor *archive.Monitor, pools []archive.Pool, ages ages) {
	for _, p := range pools {
		out.gauge("gridms_cluster_fes_consecutive_failures", "Failures in a row to reach a FES node.", float64(p.Failures), "fes", p.Name)
		out.gauge("gridms_cluster_fes_unreachable_seconds", "For how long no DM has been able to log in to a FES node.", ages.since(p.UnreachableSince), "fes", p.Name)
		out.workload("fes", "a FES node", p.Name, monitor.FESWorkload(p.Name), ages)
	}
	for _, group := range monitor.Groups() {
		out.workload("group", "a group", group, monitor.GroupWorkload(group), ages)
	}
}

// workload reports the jobs of one FES node or group. label is "fes" or "group", and is part of the metrics' names.
func (out scrape) workload(label, whose, name string, w archive.Workload, ages ages) {
	prefix := "gridms_cluster_" + label
	out.gauge(prefix+"_jobs", "Unfinished jobs of "+whose+".", float64(w.Jobs), label, name)
	out.gauge(prefix+"_job_bytes", "Size of the files of the unfinished jobs of "+whose+", where it is known.", float64(w.Bytes), label, name)
	out.gauge(prefix+"_oldest_job_age_seconds", "Time since the oldest unfinished job of "+whose+" was submitted.", ages.since(w.Oldest.Head.Since), label, name)
	for kind, traffic := range w.Traffic {
		counter := func(suffix, help string, value int64, labels prometheus.Labels) {
			labels[label], labels["kind"] = name, string(kind)
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+suffix, help, nil, labels), prometheus.CounterValue, float64(value))
		}
		counter("_finished_bytes_total", "Size of the files that were stored or restored for "+whose+".", traffic.Bytes, prometheus.Labels{})
		for state, jobs := range map[job.State]int64{job.Done: traffic.Files, job.Failed: traffic.Failed} {
			counter("_finished_jobs_total", "Stores and restores of "+whose+" that are done or have failed.", jobs, prometheus.Labels{"state": string(state)})
		}
		if !traffic.LastSuccess.IsZero() {
			out.gauge(prefix+"_last_success_timestamp_seconds", "When a store or restore of "+whose+" was last done.",
				float64(traffic.LastSuccess.Unix()), label, name, "kind", string(kind))
		}
	}
}
