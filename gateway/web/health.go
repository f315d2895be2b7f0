package web

import "gridms/gateway/archive"

// health reports the verdict and the kinds of problem. It leaves out the subjects, which may be paths.
func (out scrape) health(st archive.Status) {
	health := archive.Judge(st)
	for _, verdict := range archive.Verdicts() {
		out.gauge("gridms_dm_health", "Whether this is the verdict of status on this DM.", oneIf(verdict == health.Verdict), "verdict", string(verdict))
	}
	if st.Leader == "" {
		return // a DM that is cut off would keep problems that are over
	}
	for _, kind := range archive.ProblemKinds() {
		out.gauge("gridms_cluster_problem", "Whether status shows a problem of this kind.", oneIf(health.Has(kind)),
			"kind", string(kind), "severity", string(kind.Severity()))
	}
}
