package lustre

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gridms/dmf/hsm"
)

// flags are the bits that "lfs hsm_state" prints for a file.
type flags uint32

const (
	exists       flags = 1 << iota // a copy has been begun
	dirty                          // the file has changed since its copy was made
	released                       // it has no data on disk
	archived                       // a copy has been finished
	neverRelease                   // set by a user or an administrator
	neverArchive                   // set by a user or an administrator
	lost                           // the copy cannot be read

	knownFlags = exists | dirty | released | archived | neverRelease | neverArchive | lost
)

func (f flags) has(anyOf flags) bool { return f&anyOf != 0 }

// onTape reports whether the archive holds the file's present contents.
func (f flags) onTape() bool { return f.has(archived) && !f.has(dirty|lost|^knownFlags) }

func (f flags) needsRecall() bool { return f.has(released) && f.onTape() }
func (f flags) needsCopy() bool   { return !f.has(released|neverArchive) && !f.onTape() }
func (f flags) releasable() bool  { return !f.has(released|neverRelease) && f.onTape() }

// An action is what the coordinator is doing with a file, or is about to.
type action string

const (
	archiving action = "ARCHIVE"
	restoring action = "RESTORE"
)

// statusOf converts a file's Lustre flags and action to an hsm.Status.
func statusOf(f flags, a action) hsm.Status {
	invalid := func(why string) hsm.Status {
		return hsm.Status{State: hsm.Invalid, RecallError: fmt.Sprintf("%s (0x%08x)", why, uint32(f)), Lost: !f.has(^knownFlags)}
	}
	switch {
	case f.has(^knownFlags):
		return invalid("it has HSM flags that GridMS does not know")
	case f.has(released) && f.has(lost):
		return invalid("it is released, and its copy in the archive is marked as lost")
	case f.has(released) && !f.onTape():
		return invalid("it is released, and has no current copy in the archive")
	case f.has(released) && a == restoring:
		return hsm.Status{State: hsm.Recalling}
	case f.has(released):
		return hsm.Status{State: hsm.TapeOnly}
	case f.onTape():
		return hsm.Status{State: hsm.DiskAndTape}
	case a == archiving:
		return hsm.Status{State: hsm.Migrating}
	case f.has(neverArchive):
		return hsm.Status{State: hsm.NeverMigrated}
	}
	return hsm.Status{State: hsm.DiskOnly}
}

// What follows "PATH: " in the answers of hsm_state and hsm_action.
var (
	flagsAnswer  = regexp.MustCompile(`^\(0x([0-9a-f]{8})\)(?: [a-z_]+)*(?:, archive_id:\d+)?$`)
	actionAnswer = regexp.MustCompile(`^([A-Z]+)(?: [a-z]+ \([\w ]+\))?$`)
)

func parseFlags(answer string) (flags, bool) {
	match := flagsAnswer.FindStringSubmatch(answer)
	if match == nil {
		return 0, false
	}
	bits, err := strconv.ParseUint(match[1], 16, 32)
	return flags(bits), err == nil
}

func parseAction(answer string) (action, bool) {
	match := actionAnswer.FindStringSubmatch(answer)
	if match == nil {
		return "", false
	}
	return action(match[1]), true
}

// parseLines reads the lines "PATH: ANSWER" that lfs printed about paths. It leaves out every
// path whose answer is in any doubt. A line is split at its last ": ", because lfs prints PATH
// unescaped and ANSWER never holds ": ".
func parseLines[V comparable](stdout string, paths []string, parse func(answer string) (V, bool)) map[string]V {
	lines := slices.Collect(strings.Lines(stdout))
	if slices.ContainsFunc(paths, hsm.SpansLines) { // it is the only path
		lines = []string{stdout}
	}
	trusted := make(map[string]bool, len(paths))
	for _, p := range paths {
		trusted[p] = true
	}
	values := make(map[string]V, len(paths))
	for _, line := range lines {
		cut := strings.LastIndex(line, ": ")
		if cut < 0 || !trusted[line[:cut]] {
			continue
		}
		path := line[:cut]
		answer, whole := strings.CutSuffix(line[cut+len(": "):], "\n")
		value, ok := parse(answer)
		if earlier, repeated := values[path]; !whole || !ok || repeated && earlier != value {
			trusted[path] = false
			delete(values, path)
			continue
		}
		values[path] = value
	}
	return values
}
