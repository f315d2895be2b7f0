package batch

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gridms/queue/job"
)

// separators lists the possible cell separators, in the order in which parseHeader tries them.
const separators = "\t,; "

var separatorNames = map[byte]string{'\t': "tabs", ',': "commas", ';': "semicolons", ' ': "spaces"}

// pathStart matches how an absolute path begins, with or without its FES node.
const pathStart = `["']?([\w.-]+:)?/`

var (
	startsPath = regexp.MustCompile(`(^|[\t,; ])` + pathStart)
	beginsCell = regexp.MustCompile(`^ *(["']|` + pathStart + `)`)

	// noPath matches lines that a pasted table brings along: a "Total" row, or a Markdown code fence.
	noPath = regexp.MustCompile("^((?i:(grand )?totals?:?)|```\\w*)$")

	// beforeLastNumber matches the separator in front of the size that ends a line, unless that is a space.
	beforeLastNumber = regexp.MustCompile(`([\t,;]) *"?\d+"?\s*$`)

	// secondCell matches a line that seems to have a second cell: a path, a checksum, or an empty cell.
	secondCell = regexp.MustCompile(`[,; ]` + pathStart + `|[,;]$|[,; ][0-9a-fA-F]{8}([,; ]+\d*)?$`)
)

// A table is the layout of a list that is not JSON: its separator and its columns.
type table struct {
	separator byte
	columns   []column
	lone      bool // each line is one path; only a tab starts another cell

	cellsAbove int // in the line that was read last, which may be the header
}

// parseHeader returns the table that the header line text describes, or nil if text is not a header.
func parseHeader(text string, kind job.Kind) (*table, error) {
	for _, separator := range []byte(separators) {
		names, err := split(text, separator)
		if err != nil || !namesPaths(names, kind, separator) {
			continue
		}
		t := &table{separator: separator, lone: separator == '\t' && len(names) == 1, cellsAbove: len(names)}
		for _, name := range names {
			if t.columns, err = appendColumn(t.columns, name, kind); err != nil {
				return nil, err
			}
		}
		return t, nil
	}
	return nil, nil
}

// namesPaths reports whether names include a source column, and a destination column if kind needs
// one. If the separator is a space, every name must be a known column. Otherwise a title such as
// "From pool to tape" would be taken for a header.
func namesPaths(names []string, kind job.Kind, separator byte) bool {
	var have []column
	for _, name := range names {
		c, ok := columnNamed(name, kind)
		if !ok && separator == ' ' {
			return false
		}
		have = append(have, c)
	}
	return slices.Contains(have, source) && (slices.Contains(have, destination) || !kind.Remote())
}

// plainTable returns the table for a list without a header, from its first line.
func plainTable(first string, kind job.Kind) (*table, error) {
	switch {
	case kind == Record:
		separator := byte(' ')
		if before := beforeLastNumber.FindStringSubmatch(first); before != nil {
			separator = before[1][0]
		}
		return &table{separator: separator, columns: []column{source, sum, size}}, nil
	case kind == job.Verify || kind == Locate:
		return &table{separator: '\t', columns: []column{source, sum, size}, lone: true}, nil
	case !kind.Remote():
		return &table{separator: '\t', columns: []column{source}, lone: true}, nil
	}
	separator, err := findSeparator(first)
	return &table{separator: separator, columns: []column{source, destination, sum, size}}, err
}

// findSeparator returns the separator of the cells in text. A tab wins, since it cannot be part of a
// path. Otherwise it picks the only one of comma, semicolon and space that gives several cells. If more
// than one does, it picks the only one whose second cell begins with a quote or an absolute path.
func findSeparator(text string) (byte, error) {
	if strings.Contains(strings.TrimSpace(text), "\t") {
		return '\t', nil
	}
	var possible, plain []byte
	var broken error
	for _, separator := range []byte(",; ") {
		cells, err := split(text, separator)
		if err != nil {
			broken = err
		}
		// In "a, b" and "a , b" the space is padding.
		if len(cells) < 2 || separator == ' ' && (strings.TrimRight(cells[0], ",;") != cells[0] || strings.TrimLeft(cells[1], ",;") != cells[1]) {
			continue
		}
		possible = append(possible, separator)
		if _, rest, _ := cutCell(text, separator); beginsCell.MatchString(rest) {
			plain = append(plain, separator)
		}
	}
	switch {
	case len(possible) == 1:
		return possible[0], nil
	case len(plain) == 1:
		return plain[0], nil
	case len(possible) > 1:
		return 0, fmt.Errorf("%s or %s may separate its cells; put the paths in quotes, use tabs, or add the header \"source,destination\"",
			separatorNames[possible[0]], separatorNames[possible[1]])
	case broken != nil:
		return 0, broken
	}
	return 0, errors.New("it needs a source and a destination, separated by a tab, comma, semicolon or space")
}

func (t *table) read(l line) (r row, err error) {
	text := l.text
	if bare := strings.TrimSpace(text); t.lone && !strings.Contains(bare, "\t") {
		if !isQuote(bare[0]) && secondCell.MatchString(bare) {
			return r, errors.New("it may be one path or several cells; put the path in quotes, or add a header that names each column")
		}
		text = bare
	}
	cells, err := split(text, t.separator)
	if err != nil {
		return r, err
	}
	// A line that was cut in a path would pass as a whole one.
	if l.unended && len(cells) < t.cellsAbove && t.isPath(len(cells)-1) {
		return r, errors.New("it has no line end, and fewer cells than the line above, so the list may be cut off; if it is whole, end it with a newline")
	}
	t.cellsAbove = len(cells)
	for i, cell := range cells {
		switch {
		case i < len(t.columns) && t.columns[i] != unnamed:
			r[t.columns[i]] = unquote(cell)
		case cell != "":
			return r, fmt.Errorf("cell %d, %.40q, belongs to no column; cells are separated by %s here", i+1, cell, separatorNames[t.separator])
		}
	}
	if len(r[source]) < 16 && noPath.MatchString(r[source]) {
		return r, fmt.Errorf("%q may be a file or a remark, such as a total; put # before such a line, or ./ before a file", r[source])
	}
	if len(cells) == 1 && slices.Contains(t.columns, destination) {
		return r, fmt.Errorf("it needs a source and a destination, separated by %s as above", separatorNames[t.separator])
	}
	return r, nil
}

// isPath reports whether the cell with this index holds a path.
func (t *table) isPath(cell int) bool {
	return cell < len(t.columns) && (t.columns[cell] == source || t.columns[cell] == destination)
}

// split returns the cells of text, without the spaces around them. Unlike
// encoding/csv it takes a run of spaces as one separator, allows padding after a
// quoted cell, and keeps a quote inside a bare one.
func split(text string, separator byte) (cells []string, err error) {
	if separator == ' ' {
		text = strings.TrimSpace(strings.ReplaceAll(text, "\t", " "))
	}
	for text != "" {
		var cell string
		if cell, text, err = cutCell(text, separator); err != nil {
			return nil, err
		}
		cells = append(cells, cell)
	}
	return cells, nil
}

func cutCell(text string, separator byte) (cell, rest string, err error) {
	text = strings.TrimLeft(text, " ")
	if text == "" || !isQuote(text[0]) {
		cell, rest, _ = strings.Cut(text, string(separator))
		return strings.TrimSpace(cell), rest, nil
	}
	quote := text[:1]
	for rest = text[1:]; ; rest = rest[1:] {
		part, after, closed := strings.Cut(rest, quote)
		if !closed {
			return "", "", fmt.Errorf("the quote in %.40q is not closed", text)
		}
		cell, rest = cell+part, after
		if !strings.HasPrefix(rest, quote) {
			break
		}
		cell += quote
	}
	padding, rest, _ := strings.Cut(rest, string(separator))
	if strings.TrimSpace(padding) != "" {
		return "", "", fmt.Errorf("%.40q follows the closing quote of %.40q", padding, cell)
	}
	return cell, rest, nil
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }
