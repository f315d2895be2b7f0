package web

import "gridms/gateway/archive"

func (out scrape) scrub(s archive.ScrubStatus) {
	out.gauge("gridms_cluster_scrub_late", "Whether the scrub fails to keep its period.", oneIf(s.Late))
	for state, files := range map[string]int64{
		"queued": s.Queued, "checked": s.Checked, "failed": s.Failed, "skipped": s.Skipped,
		"disk_only": s.DiskOnly, "missed": s.Missed, "unreadable": s.Unreadable,
	} {
		out.gauge("gridms_cluster_scrub_files", "Files that the scrub's latest pass has reached.", float64(files), "state", state)
	}
	out.gauge("gridms_cluster_scrub_checked_bytes", "Size of the files that the scrub's latest pass has found intact.", float64(s.CheckedBytes))
}
