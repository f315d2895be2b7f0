package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// public converts j to the form that users see. It leaves out live progress, which describer adds.
func public(j job.Job) client.Job {
	p := client.Job{
		ID: j.ID, Kind: j.Kind, State: j.State, User: j.User, Group: j.Group, Class: j.Class, Name: j.Name,
		Key: j.Origin.Fingerprint(), From: j.Origin.Address(),
		FES: j.FES, FESPath: j.FESPath, Path: j.Path,
		Size: cmp.Or(j.WantSize, j.Size), Adler32: j.WantSum, MD5: j.WantMD5,
		After: j.After, Boost: j.Boost, Node: j.Node, Attempts: j.Attempts, Reason: j.Note, Error: failure(j),
		SubmittedAt: j.Submitted, StartedAt: j.Started, FinishedAt: j.Finished,
		Recursive: j.Recursive, TreeID: j.Parent,
	}
	if j.Recursive {
		p.Tree, p.Unverified = publicTree(j), j.Tree.Unverified > 0
		p.BytesDone = &p.Tree.DoneBytes
		if p.Tree.Listed {
			p.Size = &p.Tree.Bytes
		}
	}
	if j.Result != nil && j.Kind.Transfers() && (j.State == job.Done || j.State == job.Archiving) {
		p.Size, p.BytesDone, p.Adler32 = &j.Result.Size, &j.Result.Size, &j.Result.Sum
		p.Unverified, p.Damaged = j.Result.Unverified, j.Result.Damaged
		p.Reason = cmp.Or(j.Result.Caveat(), p.Reason)
	}
	if p.Error != nil && p.Error.Message == p.Reason {
		p.Reason = ""
	}
	return p
}

// failure returns the error of a failed or cancelled job, and nil for a job in any other state.
func failure(j job.Job) *job.Error {
	switch j.State {
	case job.Failed:
		return cmp.Or(j.Error, &job.Error{Code: job.ErrFailed, Message: "it failed"})
	case job.Cancelled:
		return cmp.Or(j.Error, &job.Error{Code: job.ErrCancelled, Message: "it was cancelled"})
	}
	return nil
}

// describer returns a function like public that also fills in a job's progress, or its reason for waiting. The
// function asks the leader for these only when a job first needs them, and reuses the answer.
func describer(ctx context.Context, v *archive.View) func(job.Job) client.Job {
	progress := sync.OnceValue(func() map[job.ID]int64 { return v.Progress(ctx) })
	explainer := sync.OnceValue(func() func(job.Job) string { return v.Explainer(ctx) })
	running := sync.OnceValues(v.Running)
	return func(j job.Job) client.Job {
		p := public(j)
		// With --until tape a copied file is not yet done, so counting its bytes would make the progress fall back.
		if j.Recursive && !j.State.Finished() && !j.UntilTape {
			members, _ := running() // after an error, the progress lacks only the running jobs
			for i := range members {
				if m := &members[i]; m.Parent == j.ID {
					p.Tree.DoneBytes += min(progress()[m.ID], m.ListedSize)
				}
			}
		}
		switch {
		case j.State == job.Running && j.Kind.Transfers():
			p.BytesDone = new(progress()[j.ID])
		case j.State != job.Running && !j.State.Finished():
			p.Reason = cmp.Or(explainer()(j), p.Reason)
		}
		return p
	}
}

// route returns "SOURCE -> DESTINATION" for a job, or only its archive path if it has no FES path.
func route(j client.Job) string {
	remote := j.FES + ":" + j.FESPath
	switch {
	case j.FESPath == "":
		return j.Path
	case j.Kind == job.Store:
		return remote + " -> " + j.Path
	}
	return j.Path + " -> " + remote
}

// outcome prints the result of a settled job. If the job did not succeed, it records that with s.fail.
func (s *session) outcome(ctx context.Context, j job.Job) {
	if j.Recursive {
		s.treeOutcome(ctx, j)
		return
	}
	p := public(j)
	damage, err := s.damageSince(j)
	p.Damaged = p.Damaged || damage != ""
	if s.json {
		s.emit(p)
	}
	if damage != "" {
		s.warnf("PROBLEM: %s is damaged: %s", j.Path, damage)
	}
	// Whoever waits for a store takes exit 0 as permission to delete the source.
	if j.Kind == job.Store && (damage != "" || err != nil) {
		s.keepSource(j.ID, cmp.Or(job.AsError(err), &job.Error{Code: job.ErrMismatch, Message: "its file has been found damaged since"}))
		return
	}
	if j.State != job.Done {
		e := cmp.Or(p.Error, &job.Error{Code: job.ErrFailed, Message: "it is " + string(j.State)})
		s.warnf("job %d %s: %s%s", j.ID, j.State, withPath(e.Message, j.Request), directoryHint(j, e))
		s.fail(j.ID, e.Code)
		return
	}
	if !s.json {
		line := fmt.Sprintf("job %d done: %s %s", j.ID, j.Kind, route(p))
		if p.Size != nil {
			line += ", " + etc.FormatBytes(*p.Size)
		}
		if p.Adler32 != nil && j.Kind.Transfers() {
			line += ", adler32 " + p.Adler32.String()
		}
		if p.Reason != "" {
			line += " (" + p.Reason + ")"
		}
		s.printf("%s", line)
	}
}

// keepSource makes the command fail for a store that was done, and says why its source is still needed.
func (s *session) keepSource(id job.ID, why *job.Error) {
	s.warnf("job %d was done, but keep the source: %s", id, why.Message)
	s.fail(id, why.Code)
}

// directoryHint returns advice to use -r if j failed with e because its source is a directory, and otherwise "".
// It has to search the message, because a job's error has no finer code than job.ErrUsage.
func directoryHint(j job.Job, e *job.Error) string {
	source := j.Path
	if j.Kind == job.Store {
		source = j.FESPath
	}
	if e.Code == job.ErrUsage && strings.Contains(e.Message, source+" is a directory") {
		return "; " + useRecursive
	}
	return ""
}

// leavesFile reports whether a done job of this kind tells the caller that a good file is in the archive.
func leavesFile(k job.Kind) bool { return k == job.Store || k == job.Undelete || k == job.Stage }

// damageSince returns the known damage of the file that a done store, undelete or stage left in the
// archive. It returns "" if there is none. The damage may have been found after the job ended.
func (s *session) damageSince(j job.Job) (cause string, _ error) {
	if j.State != job.Done || !leavesFile(j.Kind) {
		return "", nil
	}
	return s.caller.Files().DamageOf(j)
}

// withPath puts j's path before message, unless message already names j's file.
func withPath(message string, j job.Request) string {
	if strings.Contains(message, j.Path) || j.FESPath != "" && strings.Contains(message, j.FESPath) {
		return message
	}
	return j.Path + ": " + message
}

func stateLine(j client.Job) string {
	if j.Recursive && j.Tree.Files > 0 {
		return fmt.Sprintf("job %d %s: %s", j.ID, j.State, treeCounts(*j.Tree))
	}
	return strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", j.ID, j.State, j.Reason), ": ")
}
