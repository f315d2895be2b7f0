package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"gridms/etc"
	"gridms/queue/job"
)

// sharedNames are what an administrator edits from day to day. They hold no secret, so --shared may
// put them on a network file system.
var sharedNames = []string{"conf.d", "keys", "known_hosts"}

// checkShared returns an error if the directory of --shared is unsafe, or if a file is in the way of a link to it.
func (c *initCmd) checkShared() error {
	if c.Root != "" && (job.Within(c.Shared, c.Root) || job.Within(etc.ResolveLinks(c.Shared), etc.ResolveLinks(c.Root))) {
		return fmt.Errorf("%s is in the archive, where users could change it; choose a directory outside --root", c.Shared)
	}
	if dir, err := filepath.Abs(c.Dir); err != nil || dir == c.Shared {
		return errors.New("it must differ from the config's own directory, which holds the private keys")
	}
	if info, err := os.Stat(c.Shared); err == nil && etc.OthersCanWrite(info) {
		return fmt.Errorf("others can write %s, and so make themselves admins; run chmod go-w %[1]s, or name a new directory in it", c.Shared)
	}
	for _, name := range sharedNames {
		link := filepath.Join(c.Dir, name)
		if target, err := os.Readlink(link); !errors.Is(err, fs.ErrNotExist) && target != c.path(name) {
			return fmt.Errorf("%s exists; move it to %s, and run this again", link, c.Shared)
		}
	}
	return nil
}

// linkShared makes a link in the config's directory for each of sharedNames.
func (c *initCmd) linkShared(report func(name string, made bool, what string)) error {
	if err := errors.Join(os.MkdirAll(c.Shared, 0o755), os.MkdirAll(c.Dir, 0o755)); err != nil {
		return err
	}
	for _, name := range sharedNames {
		err := os.Symlink(c.path(name), filepath.Join(c.Dir, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		report(name, err == nil, "a link to "+c.path(name))
	}
	return nil
}
