package command

import (
	"cmp"
	"fmt"
	"strings"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// page lays out the output of "status", with problems and pauses first.
func (o overview) page(st archive.Status) page {
	p := alarms(o.Problems, o.Pauses)
	p.add("health", o.healthLine())
	p.addf("leader", "%s; %s", cmp.Or(o.Leader, "none"), tolerance(st))
	p.add("DMs", nodeLines(st)...).summary = nodeSummary(st)
	p.add(st.HSMLabel(), o.dmfLine())
	p.add("disk", diskLine(st))
	if size := publicTrashSize(st); size != nil && size.Files > 0 {
		p.add("trash", describeTrash(int(size.Files), size.Bytes))
	}
	if st.Scrub.On() {
		p.add("scrub", scrubLine(st.Scrub))
	}
	slots := p.addf("slots", "%d of %d in use, %s", o.SlotsUsed, o.Slots, rate(float64(o.Rate)))
	if o.SlotsReason != "" {
		slots.summary, slots.items = slots.items[0], append(slots.items, o.SlotsReason)
	}
	var boosts []string
	for _, f := range st.FES {
		if f.Boost != 0 {
			boosts = append(boosts, fmt.Sprintf("%s by %d", f.Name, f.Boost))
		}
	}
	if len(boosts) > 0 {
		p.add("boost", strings.Join(boosts, ", "))
	}
	p.add("jobs", byState(o.Jobs))
	p.add("waiting", waitLines(o.Waiting)...)
	return p
}

func (o overview) healthLine() string {
	verdict := o.Health.Verdict
	if len(o.Problems) == 0 && (verdict == archive.Warning || verdict == archive.Critical) {
		return string(verdict) + "; an operator can see why"
	}
	return string(verdict)
}

func alarms(problems []string, pauses []archive.Pause) (p page) {
	var scopes []string
	for _, pause := range pauses {
		scopes = append(scopes, scopeOf(pause))
	}
	if len(scopes) > 1 {
		scopes = []string{strings.Join(scopes, "; ")}
	}
	p.alarm("PROBLEM", Red, problems)
	p.alarm("PAUSED", yellow, scopes)
	return p
}

func nodeLines(st archive.Status) (lines []string) {
	const longest = 32
	width := 0
	for _, n := range st.Nodes {
		width = min(max(width, Width(n.Name)), longest)
	}
	for _, n := range st.Nodes {
		lines = append(lines, fmt.Sprintf("%s  %-8s %3d running  %10s", pad(Clip(n.Name, longest), width), archive.ConditionOf(st, n), n.Running, rate(float64(n.Rate))))
	}
	return lines
}

func nodeSummary(st archive.Status) string {
	counts := map[archive.Condition]int{}
	for _, n := range st.Nodes {
		counts[archive.ConditionOf(st, n)]++
	}
	var parts []string
	for _, word := range archive.Conditions() {
		if counts[word] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[word], word))
		}
	}
	return strings.Join(parts, ", ")
}

func (o overview) dmfLine() string {
	if o.DMF == dmfNone {
		return "none: this is a plain disk, and nothing goes to tape"
	}
	health := o.DMF
	if o.BadVolumes > 0 {
		health += ", with " + count(o.BadVolumes, "bad volume")
	}
	return fmt.Sprintf("%s; %s being recalled, %d waiting for tape", health, count(o.Jobs[job.Recalling], "job"), o.Jobs[job.Archiving])
}

func diskLine(st archive.Status) string {
	if st.Total == 0 {
		return "not measured"
	}
	return fmt.Sprintf("%s free of %s, %s reserved, keep_free %s",
		etc.FormatBytes(st.Free), etc.FormatBytes(st.Total), etc.FormatBytes(st.Reserved), etc.FormatBytes(st.KeepFree))
}

func waitLines(waits []waitJSON) (lines []string) {
	for _, w := range waits {
		lines = append(lines, fmt.Sprintf("%s of %s, the oldest from %s: %s", count(w.Jobs, string(w.Kind)+" job"), Clip(w.User, 24), archive.Ago(w.Oldest), w.Reason))
	}
	return lines
}
