package daemon

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gridms/etc"
	"gridms/queue/job"
)

// An includeTrust decides which files may be included. Whoever can change one can become an admin.
type includeTrust struct {
	owners []uint32 // the accounts that may own them
	roots  []string // disk.root as it is written, and with its links resolved
}

// includeTrust must be called while c holds only the main file, so that no included file can vouch for itself.
func (c *Config) includeTrust() includeTrust {
	t := includeTrust{owners: []uint32{0, uint32(os.Geteuid())}}
	// A state directory tells the daemon's account when another account runs "gridmsd check".
	for _, path := range append(each(c.Nodes, func(n Node) string { return c.resolve(n.StateDir) }), c.path) {
		if info, err := os.Stat(path); err == nil {
			t.owners = append(t.owners, ownerID(info))
		}
	}
	if c.Disk.Root != "" {
		// While the archive hangs, its links stay unresolved. No file in it can be read then either.
		root := filepath.Clean(c.resolve(c.Disk.Root))
		t.roots = []string{root, etc.ResolveLinks(root)}
	}
	return t
}

func ownerID(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }

// check returns an error if other accounts, or the archive's users, could change an included
// file or add one to a directory.
func (t includeTrust) check(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	var open string
	if etc.OthersCanWrite(info) { // even a sticky directory lets others add a file
		open = path
	} else if !info.IsDir() {
		if open, err = etc.OpenToOthers(path); err != nil {
			return err
		}
	}
	if open != "" {
		return fmt.Errorf("others can write %s, and so make themselves admins; run chmod go-w %[1]s", open)
	}
	if uid := ownerID(info); !slices.Contains(t.owners, uid) {
		return fmt.Errorf("%s belongs to the account with id %d, which could make itself an admin; run chown root %[1]s", path, uid)
	}
	for _, place := range []string{path, resolved(path), resolved(filepath.Dir(path))} {
		if slices.ContainsFunc(t.roots, func(root string) bool { return job.Within(place, root) }) {
			return fmt.Errorf("%s is in the archive, where users could change it; keep it outside disk.root", path)
		}
	}
	return nil
}
