package dmf

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// Attributes are the columns of dmattr for one file, by their names.
type Attributes map[string]string

// columns are those that dmattr prints by default, but for the path. The state
// comes last, where parseColumns looks for it.
var columns = strings.Fields("bfid emask fhandle flags nregn owner projid sitetag size space state")

// Attributes returns dmattr's default columns, but for the path. A file that it
// did not answer for is absent, and the map is valid even with an error. Sites'
// look-alikes may know fewer columns, so silence does not count as Trouble.
func (c *Client) Attributes(ctx context.Context, paths []string) (map[string]Attributes, error) {
	paths, failed := screen(paths)
	all := make(map[string]Attributes, len(paths))
	for _, batch := range c.batches(paths) {
		out, err := c.dmattr.run(ctx, []string{"-a", "path," + strings.Join(columns, ",")}, batch)
		if err != nil {
			return all, err
		}
		if spansLines(batch[0]) { // which is alone in its batch
			out.stdout = squeeze(out.stdout) + "\n"
		}
		rows := parseColumns(out.stdout, batch, resolver(), len(columns))
		if len(rows) < len(batch) {
			failed = cmp.Or(failed, fmt.Errorf("dmattr did not answer for all of %s: %s", some(batch), out.complaint()))
		}
		for p, row := range rows {
			all[p] = Attributes{}
			for i, value := range strings.Split(row, " ") {
				all[p][columns[i]] = value
			}
		}
	}
	return all, failed
}
