package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/client"
)

// A frame is the size of top's screen. If rows is 0, the height is unlimited.
type frame struct {
	columns, rows int
	colour        bool
}

func (f frame) paint(style Style, text string) string {
	if f.colour {
		return style.Paint(text)
	}
	return text
}

// frame returns the lines that top shows for the sample l, with control characters escaped.
func (w *watch) frame(l sample, f frame) []string {
	title := fmt.Sprintf("GridMS on %s at %s", l.Node, l.At.Format(time.TimeOnly))
	if hint := "q leaves"; f.rows > 0 {
		title = pad(title+"  ", f.columns-len(hint)) + hint
	}
	p := alarms(l.Problems, l.Pauses)
	p.addf("DMs", "%s; the leader is %s", nodeSummary(l.status), cmp.Or(l.Leader, "not known"))
	p.add(l.status.HSMLabel(), l.dmfLine())
	if d := l.Disk; d.Total > 0 {
		p.addf("disk", "%s  %s free, %s reserved", gauge(d.Total-d.Free, d.Total), etc.FormatBytes(d.Free), etc.FormatBytes(d.Reserved))
	}
	p.addf("slots", "%s  %d of %d in use", gauge(int64(l.SlotsUsed), int64(l.Slots)), l.SlotsUsed, l.Slots)
	speed := fmt.Sprintf("%-10s ", rate(float64(l.Rate)))
	p.add("rate", strings.TrimSpace(speed+sparkline(w.rates, f.columns-labelWidth-1-len(speed))))
	p.add("jobs", byState(l.Jobs))
	p.add("trees", treeLines(l.Trees)...)
	p.add("waiting", waitLines(l.Waiting)...)
	if f.rows > 0 {
		// Reserve a row for each running job, up to a third of the screen, and fit the page into the rest.
		p.fit(f.columns, f.rows-3-min(max(len(l.Running), 1), f.rows/3))
	}
	lines := slices.Concat([]string{f.paint(Bold, Clip(etc.Printable(title), f.columns))}, p.render(f.columns, f.colour), []string{""})
	if f.rows == 0 {
		return append(lines, f.jobTable(l.Running, len(l.Running))...)
	}
	lines = append(lines, f.jobTable(l.Running, max(f.rows-len(lines)-1, 1))...)
	return lines[:min(len(lines), f.rows)]
}

// treeLines returns a line for each tree job, with its name and progress.
func treeLines(trees []client.Job) (lines []string) {
	for _, j := range trees {
		lines = append(lines, fmt.Sprintf("%s: %s, %s", j.Name, kindOf(j), treeCounts(*j.Tree)))
	}
	return lines
}

// sparkline draws as many of the latest values as fit columns, as bars scaled to the highest one drawn.
func sparkline(values []int64, columns int) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	if values = values[max(len(values)-max(columns, 0), 0):]; len(values) < 2 {
		return ""
	}
	line, highest := make([]rune, len(values)), max(slices.Max(values), 1)
	for i, v := range values {
		line[i] = levels[max(v, 0)*int64(len(levels)-1)/highest]
	}
	return string(line)
}

// jobTable returns a heading, and then up to most lines of running jobs, the oldest first.
func (f frame) jobTable(jobs []runningJSON, most int) []string {
	const name, wide = 12, 100 // in columns: the width of a name, and the narrowest screen that shows the DM
	if len(jobs) == 0 {
		return []string{Clip("no job is running", f.columns)}
	}
	jobs = slices.SortedFunc(slices.Values(jobs), func(a, b runningJSON) int { return cmp.Compare(a.ID, b.ID) })
	var more []string
	if len(jobs) > most {
		jobs, more = jobs[:most-1], []string{Clip(fmt.Sprintf("and %d more", len(jobs)-most+1), f.columns)}
	}
	rows, files := [][]string{{"ID", "KIND", "USER", "FES", "SIZE", "DONE", "RATE", "DM"}}, []string{"FILE"}
	for _, j := range jobs {
		done, speed := "-", "-"
		if j.BytesDone != nil && j.Size != nil && *j.Size > 0 {
			done = fmt.Sprintf("%.0f%%", 100*float64(*j.BytesDone)/float64(*j.Size))
		}
		if j.Rate > 0 {
			speed = rate(float64(j.Rate))
		}
		rows = append(rows, []string{
			fmt.Sprint(j.ID), string(j.Kind), Clip(j.User, name), Clip(cmp.Or(j.FES, "-"), name), sizeOf(j.Job), done, speed, Clip(j.Node, name),
		})
		files = append(files, etc.Printable(j.Path))
	}
	if f.columns < wide {
		for i := range rows {
			rows[i] = rows[i][:len(rows[i])-1] // no room for the DM
		}
	}
	lines := lineUp(rows, 0, 4, 5, 6)
	for i, line := range lines {
		lines[i] = Clip(line+clipStart(files[i], max(f.columns-Width(line), 4)), f.columns)
	}
	if f.colour {
		lines[0] = inverse.Paint(pad(lines[0], f.columns))
	}
	return append(lines, more...)
}
