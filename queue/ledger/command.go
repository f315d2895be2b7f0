package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridms/queue/job"
)

// Each log entry has a level, and is proposed only once every member has announced that level.
// A new command, a new meaning and a new field each need the next level.
const (
	// BaseLevel is the level that every version applies.
	BaseLevel = 1

	// Level is the highest level that this version applies.
	Level = 2
)

// A Command is a change to the ledger. Each is safe to apply twice, since a
// proposer that loses the answer proposes again.
type Command interface {
	// kind returns the command's name in the log and the level that a member needs to apply it.
	kind() (name string, level int)
	apply(*tx) (reply any)
}

var commands = []Command{
	new(Submit), new(Collect), new(Plan), new(Checkpoint), new(Publish), new(Report), new(Probe), new(Act), new(Renew), new(Tick),
	new(Attach), new(Grow), new(Detach), new(Evict),
	new(Recalled), new(Archived), new(Tidied), new(Claim), new(Released),
	new(Boot), new(Mark), new(Drain), new(Pause), new(BoostFES), new(Called), new(Recovered),
	new(NoteDamage), new(Walked), new(SetClock),
	new(OpenWalk), new(SetGroups), new(Reserve), new(Settle), new(BeginMove), new(CountMove),
	new(RecallsFailed), new(ClearVolumes), new(NoteArchiving),
	new(BeginScrub), new(AdvanceScrub), new(ScrubWalked),
	new(TrashCounted), new(TrashPurged),
	new(TreeReport),
	new(TriedLogin), new(GiveUp),
}

func blank(name string) Command {
	for _, c := range commands {
		if n, _ := c.kind(); n == name {
			return reflect.New(reflect.TypeOf(c).Elem()).Interface().(Command)
		}
	}
	return nil
}

// LevelOf returns the level that a member needs to apply c.
func LevelOf(c Command) int {
	_, level := c.kind()
	return level
}

// levelOfRequest returns the level of a command that brings r into the queue.
func levelOfRequest(r *job.Request) int {
	if r.WantMD5 != nil || r.Accept || r.FromTape || r.Scrub || r.Recursive || r.Preserve || !r.Since.IsZero() || r.Removal != "" || len(r.Subgroups) > 0 {
		return 2
	}
	if r.Origin != nil {
		return 2
	}
	return levelOfPaths(r.Path, r.FESPath, r.To)
}

// levelOfPaths returns the level of a command that brings these paths into the queue. Level 1
// can hold only paths that are job.IsPlain.
func levelOfPaths(paths ...string) int {
	if slices.ContainsFunc(paths, func(p string) bool { return !job.IsPlain(p) }) {
		return 2
	}
	return 1
}

// Encode returns the log entry for c, which takes effect as of now: a line with
// its name, level and time, then its fields. The entry has the given level, or
// the one that c needs if that is higher.
func Encode(c Command, level int, now time.Time) ([]byte, error) {
	name, needed := c.kind()
	level = max(level, needed)
	body, err := marshal(c, level)
	return append(fmt.Appendf(nil, "%s %d %d\n", name, level, stamp(now)), body...), err
}

// Restamp returns a copy of entry with its time set to now. It does not decode the command, so
// it also works on commands that only a newer DM knows.
func Restamp(entry []byte, now time.Time) []byte {
	head, _, _ := bytes.Cut(entry, []byte("\n"))
	stamped := append(make([]byte, 0, len(entry)+8), head[:bytes.LastIndexByte(head, ' ')+1]...)
	return append(strconv.AppendInt(stamped, stamp(now), 10), entry[len(head):]...)
}

// A decoded is a log entry, ready to apply.
type decoded struct {
	Command
	level int
	now   time.Time
}

func decode(data []byte) (decoded, error) {
	head, body, _ := bytes.Cut(data, []byte("\n"))
	name, numbers, _ := strings.Cut(string(head), " ")
	levelText, timeText, _ := strings.Cut(numbers, " ")
	level, badLevel := strconv.Atoi(levelText)
	micros, badTime := strconv.ParseInt(timeText, 10, 64)
	if err := cmp.Or(badLevel, badTime); err != nil {
		return decoded{}, fmt.Errorf("unreadable log entry %.40q: %w", head, err)
	}
	c := blank(name)
	if c == nil || level > Level {
		return decoded{}, fmt.Errorf("the log holds the command %q of level %d, and this version of GridMS knows level %d; upgrade it", name, level, Level)
	}
	return decoded{c, level, time.UnixMicro(micros).UTC()}, Unmarshal(body, c)
}
