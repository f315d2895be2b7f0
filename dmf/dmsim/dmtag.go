package dmsim

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// tagAttribute holds a file's site tag, which changes nothing in the stand-in.
const tagAttribute = "user.dmsim.sitetag"

func dmtag(ctx context.Context, c *call) error {
	tag, err := strconv.ParseUint(c.options['t'], 0, 32)
	if err != nil {
		return fmt.Errorf("-t needs a number; %w", errUsage)
	}
	files, err := c.sim.statFiles(ctx, c.paths)
	for _, f := range files {
		if failure := unix.Lsetxattr(f.name, tagAttribute, []byte(fmt.Sprint(tag)), 0); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", f.name, failure))
		}
	}
	return err
}

func siteTag(path string) string {
	digits := make([]byte, len("4294967295"))
	n, err := unix.Lgetxattr(path, tagAttribute, digits)
	if err != nil {
		return "0"
	}
	return string(digits[:n])
}
