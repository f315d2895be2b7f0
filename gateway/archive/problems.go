package archive

import (
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/queue"
)

func (f *findings) checkCluster(st Status) {
	if st.Trouble != "" {
		f.addf(QueueHalted, st.Node, "the queue on %s: %s", st.Node, st.Trouble)
	}
	if st.Leader == "" {
		heard := "has not heard of one yet"
		if !st.Heard.IsZero() {
			heard = "last heard of one " + Ago(st.Heard)
		}
		f.addf(NoLeader, "", "no leader: %s %s, so this is stale and nothing can be changed", st.Node, heard)
		return
	}
	var down []string
	for _, n := range st.Nodes {
		if !n.Up && !n.Draining { // a drained DM may be stopped
			down = append(down, n.Name)
		}
	}
	f.summarize(DMDown, "%d DMs are down: %s", down)
	for _, name := range down {
		f.addf(DMDown, name, "%s is down", name)
	}
	if !slices.ContainsFunc(st.Nodes, canWork) {
		f.addf(NoWorkingDM, "", "no job can start: every DM is drained, down, halted or without the shared disk")
	}
	if i := slices.IndexFunc(st.Waits, func(w Wait) bool { return w.Unplaced }); i >= 0 {
		f.addf(NoDMFits, "", "nothing runs, and job %d cannot start: %s", st.Waits[i].Head.ID, st.Waits[i].Reason)
	}
	if st.QueueLost {
		f.addf(QueueLost, "", "every DM had lost its state, so the queue started empty within the last hour, without its jobs, pins and pauses")
	}
	if st.Jump != 0 {
		f.addf(ClockJumped, "", "the cluster's time has jumped within the last hour, to %s what it was, but nothing expires early for that", DescribeSkew(st.Jump))
	}
}

// canWork is like NodeStatus.Taking, which follows a drain or an undrain only with the next heartbeat.
func canWork(n NodeStatus) bool { return n.Up && !n.Draining && n.Replica == "" && n.Disk == "" }

// summarize adds one problem that names all subjects, if there are several. It goes before their own
// problems, of which a screen may show only the first. format gets the count and the names.
func (f *findings) summarize(kind ProblemKind, format string, subjects []string) {
	if len(subjects) > 1 {
		f.addf(kind, "", format, len(subjects), strings.Join(subjects, ", "))
	}
}

func (f *findings) checkNodes(st Status) {
	for _, n := range st.Nodes {
		if !n.Up {
			continue
		}
		if n.Replica != "" && n.Name != st.Node {
			f.addf(QueueHalted, n.Name, "the queue on %s: %s", n.Name, n.Replica)
		}
		if n.Disk != "" {
			f.addf(DiskMissing, n.Name, "the shared disk on %s: %s", n.Name, n.Disk)
		}
		if n.DMF != "" {
			f.addf(HSMFails, n.Name, "%s fails on %s since %s (%s): %s", st.HSM, n.Name, n.DMFSince.Local().Format(time.DateTime), Ago(n.DMFSince), n.DMF)
		}
		if n.Skew != nil && n.Skew.Abs() > queue.MaxSkew {
			f.addf(ClockSkew, n.Name, "the clock of %s is %s the cluster's time", n.Name, DescribeSkew(*n.Skew))
		}
	}
}

func (f *findings) checkDisk(st Status) {
	if st.Total > 0 && st.Free <= st.KeepFree {
		f.addf(DiskFull, "", "the shared disk is full: %s are free, and keep_free is %s", etc.FormatBytes(st.Free), etc.FormatBytes(st.KeepFree))
	}
	if st.NoRoom != "" && st.Leader != "" {
		f.addf(NoRoom, "", "the shared disk is short of space, and no room can be made: %s", st.NoRoom)
	}
}

func (f *findings) checkDamage(st Status) {
	if st.DamagedFiles > 1 {
		f.addf(DamagedFile, "", `%d archived files are damaged; "damaged" lists them`, st.DamagedFiles)
	}
	for _, d := range st.Damaged {
		f.addf(DamagedFile, d.Path, "%s is damaged: %s", d.Path, d.Cause)
	}
}

func because(text, why string) string {
	if why == "" {
		return text
	}
	return text + ": " + why
}

// DescribeSkew returns "25s behind" or "15d ahead of".
func DescribeSkew(skew time.Duration) string {
	if skew < 0 {
		return FormatSkew(-skew) + " behind"
	}
	return FormatSkew(skew) + " ahead of"
}

// FormatSkew rounds a positive skew to seconds, or to minutes if it is large.
func FormatSkew(skew time.Duration) string {
	if skew > 5*time.Minute {
		return etc.FormatDuration(skew.Round(time.Minute))
	}
	return etc.FormatDuration(skew.Round(time.Second))
}

// Ago returns "3m20s ago".
func Ago(t time.Time) string {
	return etc.FormatAge(t) + " ago"
}
