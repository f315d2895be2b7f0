package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Walk is the progress of the leader's walk of the shared disk. It is in the ledger so that the
// next leader can resume the walk. A lap is one pass over the disk.
type Walk struct {
	// Began is when the current lap began. It is zero between two laps.
	Began time.Time `json:"began,omitzero"`

	// After is the position that the current lap has reached: the last path that is done, with all
	// that is below it, or a directory's path and a slash if the lap has just entered that directory.
	After string `json:"after,omitempty"`

	// Only, unless empty, lists the groups whose paths the current lap visits. Such a short lap
	// gives the first count to groups whose stores wait for it.
	Only Groups `json:"only,omitempty"`

	// Epoch rises whenever the walker must drop the names that it has read ahead, and start again
	// from After.
	Epoch int64 `json:"epoch,omitempty"`

	// LastSerial is the Serial of the newest changedPath.
	LastSerial int64 `json:"last_serial,omitempty"`

	// Ended is when the last lap over the whole disk ended.
	Ended time.Time `json:"ended,omitzero"`
}

// walkKey returns a key for path that sorts in the order of the walk: depth first, and by name.
func walkKey(path string) string { return strings.ReplaceAll(path, "/", "\x00") }

// WalkedAfter reports whether the walk comes to path a after path b. Every path comes after "".
func WalkedAfter(a, b string) bool { return walkKey(a) > walkKey(b) }

// keyAfter returns the lowest key that follows position, which is as in Walk.After.
func keyAfter(position string) string {
	if strings.HasSuffix(position, "/") {
		return walkKey(position)
	}
	return walkKey(position) + "\x01"
}

// Every path begins with a slash, so every key lies between these two.
const firstKey, lastKey = "\x00", "\x01"

// InLap reports whether a lap has begun and not ended.
func (w Walk) InLap() bool { return !w.Began.IsZero() }

// passed returns the lowest key that the current lap has yet to reach.
func (w Walk) passed() string {
	if !w.InLap() || w.After == "" {
		return firstKey
	}
	return keyAfter(w.After)
}

// Behind reports whether the current lap has passed path.
func (w Walk) Behind(path string) bool { return walkKey(path) < w.passed() }

// ahead reports whether the current lap has yet to pass path.
func (w Walk) ahead(path string) bool { return w.InLap() && !w.Behind(path) }

// abandonLap makes the walk begin a new lap.
func (t *tx) abandonLap() {
	w := &t.site.Walk
	w.Began, w.After, w.Only = time.Time{}, "", nil
	w.Epoch++
	t.dropSettledPaths()
}

func (t *tx) dropSettledPaths() { t.exec("DELETE FROM changed_path WHERE job IS NULL") }

// OpenWalk begins a lap, or resumes the current one, in a new epoch. Its reply is the Walk, which is
// zero while a directory is being moved. The walker must read the disk only after the reply.
type OpenWalk struct{}

func (*OpenWalk) kind() (string, int) { return "open-walk", 2 }

func (*OpenWalk) apply(t *tx) any {
	if len(t.site.DirectoryMoves) > 0 {
		return &Walk{}
	}
	w := &t.site.Walk
	if !w.InLap() {
		w.Began, w.After, w.Only = t.now, "", t.UncountedQuotas()
		for _, h := range t.Holdings() {
			t.changeCounters(h.Name, func(c *counters) { c.Lap = Count{} })
		}
	}
	w.Epoch++
	t.dropSettledPaths() // a new walker sees these changes on the disk
	return w
}

// UncountedQuotas returns the groups that have a quota, and wait for their first count.
func (v *View) UncountedQuotas() (waiting Groups) {
	for _, g := range v.Groups() {
		if g.HasQuota() && !v.Holding(g).Counted() {
			waiting = append(waiting, g)
		}
	}
	return waiting
}

// AllCounted reports whether the walk has counted every group, and the files of no group.
func (v *View) AllCounted() bool {
	return !slices.ContainsFunc(v.Holdings(), func(h Holding) bool { return !h.Counted() })
}

// A Seen is a regular file that the walk has found.
type Seen struct {
	Path   string
	Size   int64
	OnTape bool
}

// Walked returns the command that takes the walk from the position from to the position after, where
// an empty after ends the lap. files and unreadable are what the walker of epoch has found in between.
// The View must hold every command that was committed before the walker finished reading.
func (v *View) Walked(epoch int64, from, after string, files []Seen, unreadable []string) *Walked {
	c := &Walked{Epoch: epoch, From: from, After: after, LastSerial: v.Site().Walk.LastSerial, Counts: map[string]Count{}}
	groups := v.Groups()
	changed := map[string]bool{}
	for _, p := range v.changedBetween(from, after) {
		changed[p.Path] = true
	}
	for _, f := range files {
		if changed[f.Path] {
			continue
		}
		found := Count{Amount: OneFile(f.Size)}
		if !f.OnTape {
			found.NotOnTape = f.Size
		}
		group := groups.Of(f.Path).Name
		c.Counts[group] = c.Counts[group].Plus(found)
	}
	for _, path := range unreadable {
		for _, group := range groups.Below(path) {
			c.Counts[group] = c.Counts[group].Plus(Count{Unreadable: 1})
		}
	}
	return c
}

// changedBetween returns the rows of the paths between two positions of the walk. An empty from
// is the start of the disk, and an empty after is its end.
func (v *View) changedBetween(from, after string) []changedPath {
	low, high := firstKey, lastKey
	if from != "" {
		low = keyAfter(from)
	}
	if after != "" {
		high = keyAfter(after)
	}
	return docs[changedPath](v, "SELECT doc FROM changed_path WHERE key >= ? AND key < ? ORDER BY key", []byte(low), []byte(high))
}

// Walked records a stretch of the walk, and adds its files to the lap's sums. View.Walked makes it.
// Its reply is whether it was applied. If not, the walker must start again with OpenWalk.
type Walked struct {
	Epoch int64  `json:"epoch,omitempty"`
	From  string `json:"from,omitempty"`
	After string `json:"after,omitempty"` // empty at the end of the lap

	// Counts sums up the stretch by group. It leaves out each path whose changedPath has a Serial
	// up to LastSerial.
	Counts     map[string]Count `json:"counts,omitempty"`
	LastSerial int64            `json:"last_serial,omitempty"`
}

func (*Walked) kind() (string, int) { return "walked", 2 }

func (c *Walked) apply(t *tx) any {
	w := &t.site.Walk
	if !w.InLap() || c.Epoch != w.Epoch || c.From != w.After {
		return false
	}
	w.After = c.After
	counts := map[string]Count{}
	maps.Copy(counts, c.Counts)
	for _, p := range t.changedBetween(c.From, c.After) {
		var inCounts Amount
		if p.Serial > c.LastSerial { // the change began after the walker had read the path
			inCounts = p.First
		}
		group := t.groups().Of(p.Path).Name
		counts[group] = counts[group].Plus(replacing(inCounts, p.Counted))
		if !p.unsettled() {
			t.exec("DELETE FROM changed_path WHERE key = ?", []byte(walkKey(p.Path)))
		}
	}
	for _, group := range slices.Sorted(maps.Keys(counts)) {
		t.changeCounters(group, func(c *counters) { c.Lap = c.Lap.Plus(counts[group]) })
	}
	if c.After == "" {
		t.endLap()
	}
	return true
}

// endLap replaces the counters by the lap's sums.
func (t *tx) endLap() {
	w := &t.site.Walk
	for _, h := range t.Holdings() {
		if len(w.Only) > 0 && !w.Only.has(h.Name) {
			continue
		}
		t.changeCounters(h.Name, func(c *counters) {
			c.Held, c.CountedAt = c.Lap, w.Began
			c.Incomplete = c.Lap.Unreadable > 0 && (h.Incomplete || !h.Counted())
			if c.Lap.Unreadable > 0 { // the files that the lap could not see may still be there
				c.Held.Amount, c.Held.NotOnTape = c.Lap.atLeast(h.Amount), max(c.Lap.NotOnTape, h.NotOnTape)
			}
		})
	}
	if len(w.Only) == 0 {
		w.Ended = t.now
	}
	t.abandonLap()
}
