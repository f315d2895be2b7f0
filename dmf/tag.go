package dmf

import (
	"context"
	"errors"
	"fmt"
)

// ErrNoDmtag means that the site lets no tags be set.
var ErrNoDmtag = errors.New("no dmtag is named in [dmf]")

// Tag asks DMF to set the site tag of files, by which a site's policy may choose
// their tapes. Only Attributes tells which of them got it.
func (c *Client) Tag(ctx context.Context, paths []string, tag uint32) error {
	if len(c.dmtag.argv) == 0 {
		return ErrNoDmtag
	}
	paths, refused := screen(paths)
	for _, batch := range c.batches(paths) {
		out, err := c.dmtag.run(ctx, []string{"-w", "-t", fmt.Sprint(tag)}, batch)
		if err != nil {
			return errors.Join(refused, err)
		}
		c.dmtag.health.worked()
		if out.complained() {
			c.dmtag.health.log.Warn("DMF may not have set a tag", "files", some(batch), "error", out.complaint())
		}
	}
	return refused
}
