package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"

	"gridms/dmf"
	"gridms/mover/disk"
)

func (c checker) dmf(ctx context.Context) (string, error) {
	if c.DMF == nil {
		if dmattr, err := exec.LookPath("dmattr"); err == nil {
			return "", warnf("there is a %s but no [dmf] table, so nothing goes to tape; add one if DMF manages %s", dmattr, c.Disk.Root)
		}
		return "no [dmf] table: a plain disk, and nothing goes to tape", nil
	}
	var errs []error
	for _, argv := range c.dmfCommands() {
		if _, err := exec.LookPath(argv[0]); err != nil {
			errs = append(errs, fmt.Errorf("%w; give the program's full path in [dmf]", err))
		}
	}
	if len(errs) > 0 {
		return "", errors.Join(errs...)
	}
	var note string
	if programs := c.privilegedCommands(); programs != "" && c.unit == nil {
		note = "\nunder gridms.service, " + programs + " would need the drop-in " + setuidDropIn
	}
	marker := disk.New(c.Disk, nil).Marker()
	if _, err := os.Lstat(marker); err != nil {
		return "", warnf("the commands are there, but dmattr has no file to be tried on; check again once the disk is marked%s", note)
	}
	client := dmf.New(*c.DMF, slog.New(slog.DiscardHandler))
	if err := client.Probe(ctx, marker); err != nil {
		return "", fmt.Errorf("%w; is DMF's daemon running, and does it manage %s?", err, c.Disk.Root)
	}
	states, _ := client.States(ctx, []string{marker}) // Probe has judged whether it answers
	if state, known := states[marker]; known && !state.Online() {
		return "", warnf("%s is %s, so a DM that starts waits for a tape; dmget it, and have DMF's policy keep small files on the disk%s", marker, state, note)
	}
	return "dmattr answers; dmget and dmput are there" + note, nil
}
