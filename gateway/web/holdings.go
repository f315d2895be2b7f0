package web

import "gridms/gateway/archive"

// holdings reports each group's files and quota. The files of no group have an empty label.
func (out scrape) holdings(all []archive.Holding) {
	for _, h := range all {
		gauge := func(name, help string, value int64) { out.gauge(name, help, float64(value), "group", h.Name) }
		out.gauge("gridms_cluster_group_counted", "Whether the walk has counted all of a group's files.", oneIf(h.Counted() && h.Unreadable == 0), "group", h.Name)
		if h.Counted() {
			gauge("gridms_cluster_group_files", "Files that a group holds, on disk or on tape.", h.Files)
			gauge("gridms_cluster_group_bytes", "Size of the files that a group holds, on disk or on tape.", h.Bytes)
			gauge("gridms_cluster_group_not_on_tape_bytes", "Size of a group's files that are not known to be on tape.", h.NotOnTape)
			gauge("gridms_cluster_group_counted_timestamp_seconds", "When the walk that last counted a group began.", h.CountedAt.Unix())
		}
		if h.TrashBytes != nil {
			gauge("gridms_cluster_group_trash_bytes", "Size of a group's files in the trash.", *h.TrashBytes)
		}
		if h.Quota.Files > 0 {
			gauge("gridms_cluster_group_max_files", "A group's quota of files.", h.Quota.Files)
		}
		if h.Quota.Bytes > 0 {
			gauge("gridms_cluster_group_max_bytes", "A group's quota of bytes.", h.Quota.Bytes)
		}
	}
}
