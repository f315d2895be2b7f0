package job

import "strings"

// fesFullSuffix ends the message of every FESFull error. A job keeps only the message of its last
// failure, and agents of the first release send these same words.
const fesFullSuffix = "; the job goes on once there is room"

// FESFull returns the error for a FES node that has no room for a file. It spends no retries.
func FESFull(format string, args ...any) error {
	return Errorf(ErrUnavailable, format+fesFullSuffix, args...)
}

// FoundFESFull reports whether j is an unfinished restore, and its last try ended with a FESFull error.
func (j *Job) FoundFESFull() bool {
	return j.Kind == Restore && !j.State.Finished() && strings.HasSuffix(j.Note, fesFullSuffix)
}
