package ledger

import "time"

// Evict asks that files go to tape and be released, once no job or pin wants them.
type Evict struct {
	Paths []string `json:"paths"`
}

func (c *Evict) kind() (string, int) { return "evict", levelOfPaths(c.Paths...) }

func (c *Evict) apply(t *tx) any {
	for _, path := range c.Paths {
		t.cancelIdleScrub(path)
		f := t.File(path)
		f.Release, f.Keep, f.Evicted = true, false, t.now
		t.want(&f)
		t.restFile(path)
	}
	return nil
}

// Claim locks the paths of files in order to release their blocks. Its reply
// lists the Files that no job or pin wants; Released must follow for them.
type Claim struct {
	Paths []string `json:"paths"`

	// Short says that the disk is short of space, so files are claimed even if no release was requested.
	Short bool `json:"short,omitempty"`
}

func (*Claim) kind() (string, int) { return "claim", 1 }

func (c *Claim) apply(t *tx) any {
	var won []File
	for _, path := range c.Paths {
		if c.Short {
			t.cancelIdleScrub(path)
		}
		switch f := t.File(path); {
		case f.Phase != Resting && (f.Phase != "" || !c.Short), f.Pin.After(t.now):
		case t.busy(path):
			if f.Phase == Resting {
				t.saveFile(&f, wanted)
			}
		case f.Release || c.Short:
			t.enter(claim{path, true}, 0, 0)
			t.saveFile(&f, Releasing)
			won = append(won, f)
		default:
			t.saveFile(&f, "")
		}
	}
	return won
}

// Released drops the locks that Claim took. Again means that the files could not be released
// yet, so their release stays pending.
type Released struct {
	Paths []string `json:"paths"`
	Again bool     `json:"again,omitempty"`
}

func (*Released) kind() (string, int) { return "released", 1 }

func (c *Released) apply(t *tx) any {
	for _, path := range c.Paths {
		if f := t.File(path); f.Phase == Releasing {
			t.leave(claim{path, true}, 0)
			f.Release = f.Release && c.Again
			t.saveFile(&f, wanted)
			t.restFile(path)
		}
	}
	return nil
}

// Releasable reports whether a file's blocks could be released now: no job, recall or pin wants them, and no
// release is under way. A scrub job that has not begun does not count.
func (v *View) Releasable(path string, now time.Time) bool {
	f := v.File(path)
	return (f.Phase == "" || f.Phase == Resting) && !f.Pin.After(now) && (!v.busy(path) || v.idleScrub(path) != 0)
}
