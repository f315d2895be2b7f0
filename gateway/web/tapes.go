package web

import (
	"github.com/prometheus/client_golang/prometheus"

	"gridms/gateway/archive"
)

var recallsDesc = prometheus.NewDesc("gridms_dm_recalls_total", "Recalls that have ended while this DM led, by outcome.", []string{"outcome"}, nil)

func (out scrape) tapes(monitor *archive.Monitor, st archive.Status) {
	counts := monitor.RecallCounts()
	for outcome, n := range map[string]int64{
		"online": counts.Online.Load(), "failed": counts.Failed.Load(),
		"dropped": counts.Dropped.Load(), "timed_out": counts.TimedOut.Load(), "cancelled": counts.Cancelled.Load(),
	} {
		out <- prometheus.MustNewConstMetric(recallsDesc, prometheus.CounterValue, float64(n), outcome)
	}
	out.gauge("gridms_dm_hints_ok", "Whether this DM could read the tape hints as they now are, or needs none.", oneIf(monitor.HintsTrouble() == nil))
	out.gauge("gridms_cluster_open_volumes", "Volumes from which files are being recalled.", float64(st.OpenVolumes))
	out.gauge("gridms_cluster_bad_volumes", "Volumes from which recalls fail.", float64(len(st.BadVolumes)))
	if u := st.NotOnTape; u != nil && u.Bytes != nil {
		out.gauge("gridms_cluster_unmigrated_bytes", "Size of the stored files without a tape copy, at the last walk of the disk.", float64(*u.Bytes))
	}
}
