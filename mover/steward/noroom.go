package steward

import (
	"fmt"
	"strings"
	"time"

	"gridms/etc"
)

// searchPolls is how long the walk may search for room before status tells of it.
const searchPolls = 30

// A census adds up the files that one lap found on the disk, by why they stay there.
type census struct {
	began time.Time

	notOnTape, wanted, kept, damaged, foreign int64 // bytes

	refused  bool // dmput has complained
	failures int  // names that were passed over
}

// explain tells status why no room can be made, or that this is over.
func (r *room) explain() {
	var causes []string
	switch {
	case r.short <= 0:
	case r.cfg.DMF == nil:
		causes = []string{"this site has no HSM to release files to, so remove some or enlarge the disk"}
	case !r.cfg.DMF.Answers():
		causes = []string{"DMF does not answer"}
	case r.counted.began.After(r.stuck):
		causes = r.counted.causes()
	case time.Since(r.stuck) > searchPolls*r.poll:
		causes = append([]string{"the search of the disk has found nothing to release so far"}, r.counting.causes()...)
	}
	if len(causes) > 0 && r.trash.onDisk > 0 {
		causes = append(causes, etc.FormatBytes(r.trash.onDisk)+` in the trash (see "trash")`)
	}
	r.cfg.Queue.SetNoRoom(strings.Join(causes, "; "))
}

// causes names no path, since every user may read it.
func (c census) causes() (causes []string) {
	add := func(bytes int64, why string) {
		if bytes > 0 {
			causes = append(causes, etc.FormatBytes(bytes)+" "+why)
		}
	}
	if c.refused {
		add(c.notOnTape, "waiting for tape, and dmput complains (see the leader's log)")
	} else {
		add(c.notOnTape, "waiting for tape (see DMF's queue and its policy)")
	}
	add(c.wanted, "pinned or wanted by jobs")
	add(c.kept, "that DMF does not release")
	add(c.damaged, "damaged, and kept off tape until repaired")
	add(c.foreign, "in files that GridMS did not store, which it leaves to DMF's policy")
	if c.failures > 0 {
		causes = append(causes, fmt.Sprintf("%d names that the leader cannot read or sweep (see its log)", c.failures))
	}
	if len(causes) == 0 {
		return []string{"no archived file is left to release"}
	}
	return causes
}
