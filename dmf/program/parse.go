package program

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gridms/dmf/hsm"
)

// An answer is one line that the verb state prints.
type answer struct {
	Path   string `json:"path"`
	Online *bool  `json:"online"`
	OnTape *bool  `json:"on_tape"`

	Recalling bool   `json:"recalling"`
	Migrating bool   `json:"migrating"`
	Volume    string `json:"volume"`
	Position  int64  `json:"position"`
	Error     string `json:"error"`
}

// status converts a to an hsm.Status. If a recall or a migration is in progress, it counts as
// unfinished even if online or on_tape is true.
func (a answer) status() hsm.Status {
	s := hsm.Status{Volume: a.Volume, Position: a.Position, RecallError: a.Error}
	switch readable := *a.Online && !a.Recalling; {
	case readable && a.Migrating:
		s.State = hsm.Migrating
	case readable && *a.OnTape:
		s.State = hsm.DiskAndTape
	case readable:
		s.State = hsm.DiskOnly
	case !*a.OnTape:
		s.State, s.Lost, s.RecallError = hsm.Invalid, true, cmp.Or(a.Error, "it is neither on disk nor on tape")
	case a.Migrating:
		s.State = hsm.PartlyOffline
	case a.Recalling:
		s.State = hsm.Recalling
	default:
		s.State = hsm.TapeOnly
	}
	return s
}

func parseLine(line string) (a answer, _ error) {
	err := json.Unmarshal([]byte(line), &a)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return a, fmt.Errorf("%s cannot be a JSON %.40s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return a, err
	}
	if a.Path == "" || a.Online == nil || a.OnTape == nil {
		return a, errors.New("path, online and on_tape are required")
	}
	return a, nil
}

// A strayLine is the fault of a line that is not known to be about a file that was asked about.
type strayLine struct{ error }

// parseStates reads what the verb state printed about paths. It leaves out every path
// whose answer is in any doubt, and says what was wrong with the first bad line about one of
// paths, or else with the first strayLine.
func parseStates(stdout string, paths []string) (states map[string]hsm.Status, fault error) {
	meanings := make(map[string][]string, len(paths))
	for _, p := range paths {
		meanings[spelling(p)] = append(meanings[spelling(p)], p)
	}
	states = make(map[string]hsm.Status, len(paths))
	doubted := map[string]bool{}
	var stray error
	for line := range strings.Lines(stdout) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		a, err := parseLine(line)
		meant := meanings[spelling(a.Path)]
		switch {
		case err != nil:
		case len(meant) == 0:
			err = errors.New("that path was not asked about")
		case len(meant) > 1:
			err = errors.New("several paths are spelled so in JSON")
		default:
			if earlier, repeated := states[meant[0]]; repeated && earlier != a.status() {
				err = errors.New("an earlier line about that path differs")
			}
			states[meant[0]] = a.status()
		}
		if err != nil {
			if err = fmt.Errorf("%w, in the line %.300q", err, line); len(meant) == 0 {
				stray = cmp.Or[error](stray, strayLine{err})
			} else {
				fault = cmp.Or(fault, err)
			}
			for _, p := range meant {
				doubted[p] = true
			}
		}
	}
	for p := range doubted {
		delete(states, p)
	}
	return states, cmp.Or(fault, stray)
}

// notText matches a run of bytes that are not UTF-8, or of the replacement character U+FFFD.
var notText = regexp.MustCompile("\uFFFD+")

// spelling returns path as it looks after a trip through JSON, which cannot hold bytes that are
// not UTF-8: each run of them becomes one U+FFFD.
func spelling(path string) string { return notText.ReplaceAllLiteralString(path, "\uFFFD") }
