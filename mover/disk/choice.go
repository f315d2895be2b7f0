package disk

import (
	"cmp"
	"slices"
	"time"
)

// Names that were removed one at a time count as one removal if the same user removed them in the same way, with
// no pause longer than maxPause. clockSkew allows for a file whose removal another DM dated a little too late.
const (
	maxPause  = time.Minute
	clockSkew = time.Second
)

// A choice says which trash entries and memos belong to the removal that a recursive undelete undoes.
type choice struct {
	// Whole says that the directory itself was being removed, and not only some of its contents.
	Whole bool `json:"whole,omitempty"`

	// Removal is the id of a recursive removal. If Removal is empty, the choice is what was removed
	// in the manner By between the times From and To, both included.
	Removal string    `json:"removal,omitempty"`
	By      manner    `json:"by,omitzero"`
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to"`
}

// A manner is a Remover without the id of its removal.
type manner struct {
	User      string `json:"user"`
	Client    bool   `json:"client,omitempty"`
	Recursive bool   `json:"recursive,omitempty"`
}

func mannerOf(l label) manner { return manner{l.User, l.Client, l.Removal != ""} }

func (c choice) includes(l label) bool {
	if c.Removal != "" {
		return l.Removal == c.Removal
	}
	return mannerOf(l) == c.By && !l.Removed.Before(c.From) && !l.Removed.After(c.To)
}

// A chooser finds the newest removal of one directory, from the labels of all that was removed at or below the
// directory. If the directory was never removed as a whole, the chooser finds the newest removal inside it.
type chooser struct {
	dir string // relative to the root

	newest  choice      // without From, unless earlier is true
	earlier bool        // newest is from a choiceMemo
	gone    []time.Time // when dir itself was removed
	last    time.Time   // the time of the newest label

	// busy holds the periods in which names were removed. It has one element for each second that has a removal,
	// so that its size does not grow with the number of files.
	busy map[manner]map[int64]period
}

type period struct{ from, to time.Time }

func (c *chooser) addFile(l label) { c.add(l, false) }

func (c *chooser) addMemo(m memo) {
	switch {
	case m.kind == purgedMemo:
		// What was purged must not look like a pause, or let an older removal seem the newest. It never counts
		// as the removal of the whole directory, which would win over every later removal inside the directory.
		c.noteRemoval(m.Label)
		c.consider(choice{By: mannerOf(m.Label), To: m.Label.Removed.Add(clockSkew)}, false)
	case m.Choice == nil:
		c.add(m.Label, m.Gone && m.Label.Path == c.dir)
	case m.Label.Path == c.dir:
		// An undelete takes entries out of the trash. If its repeat chose from the remaining entries alone,
		// the repeat would choose an older removal.
		c.consider(*m.Choice, true)
	case m.Choice.Removal == "":
		// The entries that an undelete of a subdirectory has taken must not look like a pause.
		c.markBusy(m.Choice.By, period{m.Choice.From, m.Choice.To.Add(-clockSkew)})
	}
}

// add takes note of one removed name. isDir says that the name is c.dir itself.
func (c *chooser) add(l label, isDir bool) {
	c.noteRemoval(l)
	if isDir {
		c.gone = append(c.gone, l.Removed)
	}
	candidate := choice{Whole: isDir, By: mannerOf(l), To: l.Removed.Add(clockSkew)}
	if covers(l.Removal, c.dir) {
		candidate = choice{Whole: true, Removal: l.Removal, To: candidate.To}
	}
	c.consider(candidate, false)
}

func (c *chooser) noteRemoval(l label) {
	c.markBusy(mannerOf(l), period{l.Removed, l.Removed})
	if l.Removed.After(c.last) {
		c.last = l.Removed
	}
}

func (c *chooser) consider(candidate choice, earlier bool) {
	better := candidate.Whole
	if candidate.Whole == c.newest.Whole {
		better = candidate.To.After(c.newest.To) || earlier && candidate.To.Equal(c.newest.To)
	}
	if better {
		c.newest, c.earlier = candidate, earlier
	}
}

func (c *chooser) markBusy(by manner, p period) {
	if c.busy == nil {
		c.busy = map[manner]map[int64]period{}
	}
	if c.busy[by] == nil {
		c.busy[by] = map[int64]period{}
	}
	second := p.to.Unix()
	if known, ok := c.busy[by][second]; ok {
		p = period{slices.MinFunc([]time.Time{p.from, known.from}, time.Time.Compare), slices.MaxFunc([]time.Time{p.to, known.to}, time.Time.Compare)}
	}
	c.busy[by][second] = p
}

// choose returns the newest removal. found is false if nothing was removed.
func (c *chooser) choose() (chosen choice, found bool) {
	chosen = c.newest
	if chosen.To.IsZero() || c.earlier || chosen.Removal != "" {
		return chosen, !chosen.To.IsZero()
	}
	last := chosen.To.Add(-clockSkew)
	var periods []period
	for _, p := range c.busy[chosen.By] {
		periods = append(periods, p)
	}
	slices.SortFunc(periods, func(a, b period) int { return cmp.Compare(b.to.Unix(), a.to.Unix()) })
	chosen.From = last
	for _, p := range periods {
		if chosen.From.Sub(p.to) <= maxPause && p.from.Before(chosen.From) {
			chosen.From = p.from
		}
	}
	for _, gone := range c.gone { // an earlier removal of the directory ended there
		if gone.Before(last) && !gone.Before(chosen.From) {
			chosen.From = gone.Add(time.Nanosecond)
		}
	}
	return chosen, true
}
