package ledger

import "gridms/queue/job"

// The ledger's rules for a verify with FromTape; mover/fromtape.go has the whole sequence.
//
// Such a job is Committed from just before it releases its file's disk copy. It then has a spare copy
// of the file, which counts as one of its TempFiles. If the job fails, it keeps the lock on its path
// until the steward's sweep has put the spare copy back.

// releasesDiskCopy reports whether j found its file on disk, and has won the right to release it.
func releasesDiskCopy(j *job.Job) bool { return j.FromTape && j.Committed }

// checksTape reports whether j is a check of a tape copy that is under way. The scrub queues
// its jobs weeks ahead, so one of them counts only once its work has begun.
func checksTape(j *job.Job) bool {
	begun := j.Attempts > 0 || j.State == job.Recalling || j.Recalled > 0
	return j.FromTape && !j.Settled() && (begun || !j.Scrub)
}

// holdsSpare reports whether j has ended, and the sweep has yet to deal with its spare copy.
func holdsSpare(j *job.Job) bool {
	return j.FromTape && j.State.Finished() && (j.Active || !j.Settled())
}

// noteDiskCopyKept records that the file of the failed job j is on disk again, and is to stay there.
func (t *tx) noteDiskCopyKept(j *row) {
	const kept = "the disk copy was kept, and is intact"
	j.Error = &job.Error{Code: j.Error.Code, Message: j.Error.Message + "; " + kept}
	t.addEvent(j, kept)
	t.noteFileUse(&j.Job)
}
