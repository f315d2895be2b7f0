package command

import (
	"cmp"
	"fmt"
	"slices"
)

// labelWidth is the width of a page's left column, in characters.
const labelWidth = 10

// A block is one section of a page: a label on the left, and items of text on the right.
type block struct {
	label string
	style Style // of the label
	items []string

	alarm   bool   // a warning at the top of the page: every item gets the label, and fit cuts it least
	summary string // if set, shrink replaces all items with this one line

	// Set by fit.
	heights []int // how many lines each item took before shrink
	lines   int   // the most lines for one item; 0 for no limit
	left    int   // how many items are left out
}

// A page is the output of status or top, as a list of blocks. fit shortens it to the size of a screen.
type page []*block

func (p *page) add(label string, items ...string) *block {
	b := &block{label: label, items: items}
	*p = append(*p, b)
	return b
}

func (p *page) addf(label, format string, args ...any) *block {
	return p.add(label, fmt.Sprintf(format, args...))
}

func (p *page) alarm(label string, style Style, items []string) {
	b := p.add(label, items...)
	b.style, b.alarm = style, true
}

// fit shortens the blocks until the page takes at most rows lines, or no block can be shortened further.
func (p page) fit(columns, rows int) {
	const longest = 4 // the most lines for one item
	for _, b := range p {
		kept := min(len(b.items), max(rows, 1))
		b.items, b.lines, b.left = slices.Clone(b.items[:kept]), longest, len(b.items)-kept
		b.heights = nil
		for _, item := range b.items {
			b.heights = append(b.heights, len(wrap(item, roomIn(columns), longest)))
		}
	}
	for p.height() > rows {
		tallest := slices.MaxFunc(p, func(a, b *block) int { return cmp.Compare(a.excess(), b.excess()) })
		if tallest.excess() <= 0 {
			return
		}
		tallest.shrink()
	}
}

// roomIn returns how many of a page's columns are left for the items.
func roomIn(columns int) int { return columns - labelWidth - 1 }

// rows is the number of lines that render will return, once fit has begun.
func (b *block) rows() (rows int) {
	for _, height := range b.heights[:len(b.items)] {
		rows += min(height, b.lines)
	}
	if b.left > 0 {
		rows++
	}
	return rows
}

// height is the number of lines that render will return.
func (p page) height() (rows int) {
	gap := 0
	for _, b := range p {
		rows += b.rows()
		if b.alarm && b.rows() > 0 {
			gap = 1
		}
	}
	return rows + gap
}

// excess ranks b for fit, which shortens the highest block first. It is the number of b's rows
// after the first, tripled unless b is an alarm, so that alarms keep more rows.
func (b *block) excess() int {
	if b.alarm {
		return b.rows() - 1
	}
	return 3 * (b.rows() - 1)
}

// shrink makes b one step shorter. It drops whole items before it cuts an item's second
// line, which often holds the cause.
func (b *block) shrink() {
	switch {
	case b.summary != "":
		b.items, b.lines, b.left, b.summary = []string{b.summary}, 1, 0, ""
	case b.lines > 2:
		b.lines--
	case len(b.items) > 1:
		b.items, b.left = b.items[:len(b.items)-1], b.left+1
	case b.lines > 1:
		b.lines--
	default:
		b.items[0], b.left = fmt.Sprintf("(1 of %d) %s", b.left+1, b.items[0]), 0
	}
}

// render returns the page's lines, wrapped to columns and with control characters escaped.
func (p page) render(columns int, colour bool) (lines []string) {
	alarmed := false
	for _, b := range p {
		if alarmed && !b.alarm {
			lines, alarmed = append(lines, ""), false
		}
		lines = append(lines, b.render(columns, colour)...)
		alarmed = alarmed || b.alarm && len(b.items) > 0
	}
	return lines
}

func (b *block) render(columns int, colour bool) (lines []string) {
	add := func(label string, texts []string) {
		for _, text := range texts {
			gap := pad(label, labelWidth+1)[len(label):]
			if colour {
				label = cmp.Or(b.style, Bold).Paint(label)
			}
			lines, label = append(lines, label+gap+text), ""
		}
	}
	room := roomIn(columns)
	label := b.label
	for _, item := range b.items {
		add(label, wrap(item, room, b.lines))
		if !b.alarm {
			label = ""
		}
	}
	if b.left > 0 {
		add("", wrap(fmt.Sprintf(`and %d more; see "status --all"`, b.left), room, 1))
	}
	return lines
}

// show prints p. Unless all is set, it shortens p to fit a 24-row screen, leaving two rows for the
// command line and the next prompt.
func (s *session) show(p page, all bool) {
	const narrowest, widest = 40, 120
	columns := screenWidth
	if s.onScreen() {
		columns = min(max(s.width(), narrowest), widest)
	}
	if !all {
		p.fit(columns, screenHeight-2)
	}
	for _, line := range p.render(columns, s.colour()) {
		s.write(line + "\n")
	}
}

// field prints text beside its label, wrapped to the screen.
func (s *session) field(label, format string, args ...any) {
	s.show(page{{label: label, items: []string{fmt.Sprintf(format, args...)}}}, true)
}
