package command

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"gridms/etc"
)

// A Style is the parameters of an ANSI escape sequence that sets the colour or weight of text.
type Style string

// The styles.
const (
	Bold    Style = "1"
	Red     Style = "1;31"
	yellow  Style = "1;33"
	inverse Style = "7"
)

// Paint wraps text in the escape sequences of s. Use it only for a screen that has colour.
func (s Style) Paint(text string) string {
	if s == "" || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[m"
}

// Width returns an upper bound on the terminal columns that text takes. text must hold no control characters.
func Width(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// fitting returns how many bytes of text fit into the columns.
func fitting(text string, columns int) int {
	for i, r := range text {
		if columns -= runeWidth(r); columns < 0 {
			return i
		}
	}
	return len(text)
}

// Clip shortens text to the given number of columns, ending it with "…" if it was too long.
func Clip(text string, columns int) string {
	if fitting(text, columns) == len(text) {
		return text
	}
	return text[:fitting(text, columns-1)] + "…"
}

// clipStart is like Clip, but cuts off the start. It is for paths, whose end is the most informative.
func clipStart(text string, columns int) string {
	reverse := func(text string) string {
		runes := []rune(text)
		slices.Reverse(runes)
		return string(runes)
	}
	return reverse(Clip(reverse(text), columns))
}

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-Width(text), 0))
}

// wrap escapes control characters in text, and breaks it into lines that fit columns. If most is
// not 0, it returns at most that many lines, and clips the last.
func wrap(text string, columns, most int) (lines []string) {
	text, columns = etc.Printable(text), max(columns, 2)
	for len(lines)+1 != most {
		cut := fitting(text, columns)
		if cut == len(text) {
			break
		}
		// Break at a space only in the second half of the line. Otherwise split the word, such as a long path.
		if space := strings.LastIndexByte(text[:cut+1], ' '); space > cut/2 {
			cut = space
		}
		lines, text = append(lines, strings.TrimRight(text[:cut], " ")), strings.TrimLeft(text[cut:], " ")
	}
	return append(lines, Clip(text, columns))
}
