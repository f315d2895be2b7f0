package disk

import "gridms/queue/job"

// IsResultOf reports whether this is the file in j's result, and that file has not
// been found damaged since.
func (i Info) IsResultOf(j *job.Job) bool {
	r := j.Result
	if r == nil || i.Size != r.Size || !i.ModTime.Equal(r.ModTime) {
		return false
	}
	return r.Damaged || !i.Damaged() && (i.Record == nil || i.Record.Adler32 == r.Sum)
}
