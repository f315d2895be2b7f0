package direct

import (
	"io/fs"
	"time"
)

// Vanished is the Kind of a DirEntry whose name was gone when the agent came to stat it.
const Vanished uint32 = 0

// A DirEntry is one name in a directory, as the node reports it. The name has not been checked.
type DirEntry struct {
	Name string
	Kind uint32 // unix.S_IFREG, another type of st_mode, or Vanished
	Info
}

// A Page is a part of a directory's listing.
type Page struct {
	Entries []DirEntry
	More    bool // another page follows
}

func (r reply) page() Page {
	page := Page{Entries: make([]DirEntry, len(r.Entries)), More: r.More}
	for i, e := range r.Entries {
		page.Entries[i] = DirEntry{string(e.Name), e.Kind, e.info()}
	}
	return page
}

// List describes a directory, and returns the first page of its listing.
func (c *Client) List(dir string) (Info, Page, error) {
	r, err := c.callNew(request{Verb: verbList, Path: dir})
	return r.info(), r.page(), err
}

// ListMore returns the next page of a directory's listing.
func (c *Client) ListMore(dir string) (Page, error) {
	r, err := c.callNew(request{Verb: verbListMore, Path: dir})
	return r.page(), err
}

// EndListings abandons every listing that has not reached its last page.
func (c *Client) EndListings() {
	_, _ = c.callNew(request{Verb: verbEndListings}) // fails only when the agent has no listings
}

// MakeDir creates a directory and its parents, or makes an existing directory writable.
func (c *Client) MakeDir(dir string, mode fs.FileMode) error {
	_, err := c.callNew(request{Verb: verbMakeDir, Path: dir, Mode: mode})
	return err
}

// SetDirAttrs sets a directory's mode and mtime, and fsyncs it and the directories above it.
func (c *Client) SetDirAttrs(dir string, mode fs.FileMode, mtime time.Time) error {
	_, err := c.callNew(request{Verb: verbSetDirAttrs, Path: dir, Mode: mode, ModTime: mtime.Unix(), Nanos: mtime.Nanosecond()})
	return err
}
