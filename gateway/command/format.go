package command

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"gridms/etc"
)

const timeLayout = "2006-01-02 15:04:05"

func when(t time.Time) string { return t.Local().Format(timeLayout) }

func ago(t time.Time) string {
	return etc.FormatDuration(max(time.Since(t), 0).Round(time.Second)) + " ago"
}

func rate(bytesPerSecond float64) string { return etc.FormatBytes(int64(bytesPerSecond)) + "/s" }

// count returns "1 job" or "2 jobs".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func clip(text string, width int) string {
	if utf8.RuneCountInString(text) <= width {
		return text
	}
	return string([]rune(text)[:width-1]) + "…"
}

// labelWidth is the left column of a screen.
const labelWidth = 10

// field prints text beside its label, wrapped to the screen.
func (s *session) field(label, format string, args ...any) {
	const room = screenWidth - labelWidth - 1
	rest := []rune(etc.Printable(fmt.Sprintf(format, args...)))
	for len(rest) > room {
		cut := room
		for cut > 0 && rest[cut] != ' ' {
			cut--
		}
		if cut == 0 {
			cut = room
		}
		s.printf("%-*s %s", labelWidth, label, string(rest[:cut]))
		label, rest = "", []rune(strings.TrimLeft(string(rest[cut:]), " "))
	}
	s.printf("%-*s %s", labelWidth, label, string(rest))
}

// columns prints a small table with its cells lined up.
func (s *session) columns(rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = etc.Printable(row[i])
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s  ", widths[i], cell)
		}
		s.printf("%s", strings.TrimRight(line.String(), " "))
	}
}
