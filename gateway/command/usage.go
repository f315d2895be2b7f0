package command

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
)

const day = 24 * time.Hour

// accounting implements the command "usage".
type accounting struct {
	Since span     `placeholder:"WHEN" help:"The first day (UTC) that counts: 2026-03-28, 2026-03, 2026, today, yesterday, or a time ago such as 30d. Default: the first of all."`
	Until span     `placeholder:"WHEN" help:"The last day, month or year that counts. Default: no limit."`
	By    []string `sep:"none" placeholder:"COLUMN,..." complete:"group,user,kind,fes,day,month,year" help:"A line for each: group, user, kind, fes, day, month, year. Default: group,kind."`
	CSV   bool     `name:"csv" help:"Print CSV with a header, and sizes in bytes."`
}

// A span is a value of --since or --until: a range of whole UTC days. end is exclusive.
type span struct{ start, end time.Time }

func (s *span) UnmarshalText(text []byte) error {
	word := string(text)
	for layout, length := range map[string][3]int{"2006": {1, 0, 0}, "2006-01": {0, 1, 0}, time.DateOnly: {0, 0, 1}} {
		if t, err := time.Parse(layout, word); err == nil {
			*s = span{t, t.AddDate(length[0], length[1], length[2])}
			return nil
		}
	}
	t, err := time.Parse(time.RFC3339, word)
	if err != nil {
		past, err := etc.ParseDuration(cmp.Or(map[string]string{"today": "0s", "yesterday": "1d"}[word], word))
		if err != nil || past < 0 {
			return fmt.Errorf("%.40q is not a day; write 2026-03-28, 2026-03, 2026, today, yesterday, or a time ago such as 30d", word)
		}
		t = time.Now().Add(-past)
	}
	t = t.UTC().Truncate(day)
	*s = span{t, t.Add(day)}
	return nil
}

var usageColumns = map[string]func(archive.Usage) string{
	"group": func(u archive.Usage) string { return u.Group },
	"user":  func(u archive.Usage) string { return u.User },
	"kind":  func(u archive.Usage) string { return string(u.Kind) },
	"fes":   func(u archive.Usage) string { return u.FES },
	"day":   func(u archive.Usage) string { return u.Day.Format(time.DateOnly) },
	"month": func(u archive.Usage) string { return u.Day.Format("2006-01") },
	"year":  func(u archive.Usage) string { return u.Day.Format("2006") },
}

// A usageLine is one row of "usage": the sum of the daily totals that agree in the --by columns (cells).
type usageLine struct {
	cells                []string
	files, bytes, failed int64
}

func (l *usageLine) add(files, bytes, failed int64) {
	l.files, l.bytes, l.failed = l.files+files, l.bytes+bytes, l.failed+failed
}

func (c *accounting) run(ctx context.Context, s *session) error {
	by, err := parseNames("--by", c.By, slices.Sorted(maps.Keys(usageColumns)))
	if by == nil {
		by = []string{"group", "kind"}
	}
	switch {
	case err != nil:
		return err
	case len(slices.Compact(slices.Sorted(slices.Values(by)))) < len(by):
		return usage("--by names a column twice")
	case c.CSV && s.json:
		return usage("give --csv or --json, not both")
	case c.Until != span{} && !c.Since.start.Before(c.Until.end):
		return usage("--since comes after --until")
	}
	lines, err := c.sum(ctx, s, by)
	switch {
	case err != nil:
		return err
	case s.json:
		emitUsage(s, by, lines)
	case c.CSV:
		printUsageCSV(s, by, lines)
	default:
		printUsage(s, by, lines)
	}
	return nil
}

func (c *accounting) sum(ctx context.Context, s *session, by []string) ([]*usageLine, error) {
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	since := time.Unix(max(c.Since.start.Unix(), 0), 0)
	sums := map[string]*usageLine{}
	for u, err := range v.Usage(ctx, since, c.Until.end) {
		if err != nil {
			return nil, err
		}
		cells := make([]string, len(by))
		for i, column := range by {
			cells[i] = usageColumns[column](u)
		}
		key := strings.Join(cells, "\x00")
		if sums[key] == nil {
			sums[key] = &usageLine{cells: cells}
		}
		sums[key].add(int64(u.Files), u.Bytes, int64(u.Failed))
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b *usageLine) int { return slices.Compare(a.cells, b.cells) }), nil
}

func emitUsage(s *session, by []string, lines []*usageLine) {
	for _, l := range lines {
		object := map[string]any{"files": l.files, "bytes": l.bytes, "failed": l.failed}
		for i, cell := range l.cells {
			if cell != "" {
				object[by[i]] = cell
			}
		}
		s.emit(object)
	}
}

func printUsageCSV(s *session, by []string, lines []*usageLine) {
	rows := [][]string{slices.Concat(by, []string{"files", "bytes", "failed"})}
	for _, l := range lines {
		var row []string
		for _, cell := range l.cells {
			row = append(row, asText(cell))
		}
		rows = append(rows, append(row, digits(l.files), digits(l.bytes), digits(l.failed)))
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(rows) // writing to a strings.Builder cannot fail
	s.write(text.String())
}

// asText keeps a spreadsheet from running name as a formula, by putting ' before a leading =, +, -
// or @. It does the same after each semicolon, since some spreadsheets split cells there.
func asText(name string) string {
	parts := strings.Split(etc.Printable(name), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func digits(n int64) string { return strconv.FormatInt(n, 10) }

func printUsage(s *session, by []string, lines []*usageLine) {
	if len(lines) == 0 {
		s.printf("no job finished in that time")
		return
	}
	rows := [][]string{strings.Fields(strings.ToUpper(strings.Join(by, " ")) + " FILES BYTES FAILED")}
	total := usageLine{cells: make([]string, len(by))}
	total.cells[0] = "total"
	row := func(l *usageLine) []string {
		return append(l.cells, digits(l.files), etc.FormatBytes(l.bytes), digits(l.failed))
	}
	for _, l := range lines {
		for i := range l.cells {
			l.cells[i] = cmp.Or(l.cells[i], "-")
		}
		total.add(l.files, l.bytes, l.failed)
		rows = append(rows, row(l))
	}
	if len(lines) > 1 {
		rows = append(rows, row(&total))
	}
	s.columns(rows, len(by), len(by)+1, len(by)+2)
}
