package archive

import "slices"

// A ProblemKind names a kind of problem. Sites' scripts and alerts depend on the names.
type ProblemKind string

// The kinds of problem. A new one needs a row in problemKinds and in docs/monitoring.md, and a check that Judge calls.
const (
	NoLeader        ProblemKind = "no_leader"
	QueueHalted     ProblemKind = "queue_halted"
	QueueLost       ProblemKind = "queue_lost"
	DamagedFile     ProblemKind = "damaged_file"
	NoWorkingDM     ProblemKind = "no_working_dm"
	DMDown          ProblemKind = "dm_down"
	NoRoom          ProblemKind = "no_room"
	DiskFull        ProblemKind = "disk_full"
	DiskMissing     ProblemKind = "disk_missing"
	BadVolume       ProblemKind = "bad_volume"
	NoDMFits        ProblemKind = "no_dm_fits"
	HSMFails        ProblemKind = "hsm_fails"
	NotOnTape       ProblemKind = "not_on_tape"
	FESUnreachable  ProblemKind = "fes_unreachable"
	FESFailing      ProblemKind = "fes_failing"
	FESFull         ProblemKind = "fes_full"
	FESRefused      ProblemKind = "fes_refused"
	FESRemoved      ProblemKind = "fes_removed"
	ClockSkew       ProblemKind = "clock_skew"
	ClockJumped     ProblemKind = "clock_jumped"
	ConfigsDiffer   ProblemKind = "configs_differ"
	ReloadFailed    ProblemKind = "reload_failed"
	RestartNeeded   ProblemKind = "restart_needed"
	BadCertificate  ProblemKind = "bad_certificate"
	HintsUnreadable ProblemKind = "hints_unreadable"
	StateUnknown    ProblemKind = "state_unknown"
	NearQuota       ProblemKind = "near_quota"
	QuotaNotCounted ProblemKind = "quota_not_counted"
	ScrubLate       ProblemKind = "scrub_late"
	ScrubIncomplete ProblemKind = "scrub_incomplete"
)

type aboutKind struct {
	kind     ProblemKind
	severity Verdict
	advice   string
}

// problemKinds is in the order in which problems are shown.
var problemKinds = []aboutKind{
	{NoLeader, Critical, "start the DMs that are down, or repair their network"},
	{QueueHalted, Critical, "see that DM's log and state directory"},
	{QueueLost, Warning, "see that the state directories are mounted; else restore a backup, or submit the jobs again"},
	{DamagedFile, Critical, "store a good copy under the same name"},
	{NoWorkingDM, Critical, `"undrain" or repair one`},
	{DMDown, Warning, `start gridms there, or run "gridmsd check" there`},
	{NoRoom, Critical, "get files to tape, or purge the trash"},
	{DiskFull, Critical, "get files to tape, or purge the trash"},
	{DiskMissing, Critical, `run "gridmsd check" there`},
	{BadVolume, Critical, `see "tapes", and keep all other copies`},
	{NoDMFits, Warning, `see "nodes", and schedule.require in the config`},
	{HSMFails, Warning, `run "gridmsd check" there`},
	{NotOnTape, Warning, "check the HSM's migration policy and drives"},
	{FESUnreachable, Warning, `the jobs wait; "gridmsd check" says what to mend`},
	{FESFailing, Warning, `see "status --fes"`},
	{FESFull, Warning, "make room there, and they go on"},
	{FESRefused, Warning, "check the key and the user"},
	{FESRemoved, Warning, `put it back, or "cancel --fes"`},
	{ClockSkew, Warning, "synchronize the clocks of all DMs"},
	{ClockJumped, Warning, "see that the DMs' clocks are right"},
	{ReloadFailed, Warning, `mend that, and "reload"`},
	{ConfigsDiffer, Warning, `give them the same files, and "reload"`},
	{RestartNeeded, Warning, "restart one DM at a time"},
	{BadCertificate, Warning, "sign the key again"},
	{HintsUnreadable, Warning, "repair the hint file"},
	{StateUnknown, Warning, "ask the HSM about them by hand"},
	{NearQuota, Warning, "remove files, or raise the quota"},
	{QuotaNotCounted, Warning, "see the leader's log"},
	{ScrubLate, Warning, "give its class more room, or raise scrub.every"},
	{ScrubIncomplete, Warning, "see the leader's log"},
}

// ProblemKinds returns all kinds, the gravest first.
func ProblemKinds() (kinds []ProblemKind) {
	for _, about := range problemKinds {
		kinds = append(kinds, about.kind)
	}
	return kinds
}

// Severity returns Warning or Critical.
func (k ProblemKind) Severity() Verdict { return k.about().severity }

func (k ProblemKind) about() aboutKind {
	return problemKinds[slices.IndexFunc(problemKinds, func(about aboutKind) bool { return about.kind == k })]
}
