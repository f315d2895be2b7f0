package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/gateway/command/internal/batch"
	"gridms/queue/job"
)

// maxShownFailures is how many of a tree's failures "status ID" lists.
const maxShownFailures = 10

// checkTreeFlags refuses the flags that do not go with -r. named holds the command line's paths and checksums.
func (f *submission) checkTreeFlags(model job.Request, named batch.Entry) error {
	switch {
	case f.Batch:
		return usage("-r takes one directory on the command line, and does not go with --batch")
	case named.Sum != nil || named.MD5 != nil || named.Size != nil:
		return usage("--adler32, --md5 and --size are about one file, and do not go with -r")
	case model.Entry != "":
		return usage("--entry is about one file, and does not go with -r; see --since")
	case model.Accept:
		return usage("--accept does not go with -r, since it would accept damage that nobody has looked at; use --batch")
	}
	return nil
}

// treeRequest returns a copy of model for the directories of e. A destination is the copy of the source
// even if it ends in a slash, so that a repeated command cannot make a second copy inside the first.
func treeRequest(model job.Request, e batch.Entry) job.Request {
	r := model
	r.Path, r.Preserve = e.Source, r.Kind.Remote()
	switch r.Kind {
	case job.Store:
		r.FES, r.FESPath = splitFES(e.Source)
		r.Path = e.Destination
	case job.Restore:
		r.FES, r.FESPath = splitFES(e.Destination)
	default:
	}
	return r
}

// announceTree prints the name that the queue gave to the tree job in set. It goes to stderr, because with
// --no-wait scripts read the job's id from stdout.
func (s *session) announceTree(set archive.Set) {
	v, err := s.caller.LocalView()
	if err != nil {
		return
	}
	for id := range set.IDs() {
		if j, err := v.Job(id); err == nil {
			s.warnf("job %d and the jobs of its files have the name %s", id, j.Name)
		}
	}
}

// publicTree converts the progress of the tree job j to the form that users see.
func publicTree(j job.Job) *client.Tree {
	t := j.Tree
	return &client.Tree{
		Listed: t.Listed, Files: t.Files, Bytes: t.Bytes,
		DoneFiles: t.Done, DoneBytes: t.DoneBytes, FailedFiles: t.Failed, FailedBytes: t.FailedBytes,
		UnverifiedFiles: t.Unverified, SourcesKept: t.SourcesKept, Problems: t.Problems,
	}
}

// kindOf returns the command that makes a job like j, such as "store" or "store -r".
func kindOf(j client.Job) string {
	if j.Recursive {
		return string(j.Kind) + " -r"
	}
	return string(j.Kind)
}

// treeGauge returns the bar for t. It goes by bytes, or by files if that shows less and a file has failed. It
// shows no percentage during the listing, and 100% only if done is true.
func treeGauge(t client.Tree, done bool) string {
	switch {
	case done:
		return gauge(1, 1)
	case !t.Listed:
		return fmt.Sprintf("[%-*s]     ", barWidth, "listing")
	}
	byFiles := 100 * float64(t.DoneFiles) / float64(max(t.Files, 1))
	percent := 100 * float64(t.DoneBytes) / float64(max(t.Bytes, 1))
	if t.Bytes == 0 || t.FailedFiles > 0 && byFiles < percent {
		percent = byFiles
	}
	return gauge(min(int64(percent), 99), 100)
}

// treeCounts returns t's counts as text, such as "2 of 5 files, 2.0 GB of 5.0 GB, 1 failed".
func treeCounts(t client.Tree) string {
	text := fmt.Sprintf("%d of %s, %s of %s", t.DoneFiles, count(t.Files, "file"), etc.FormatBytes(t.DoneBytes), etc.FormatBytes(t.Bytes))
	if !t.Listed {
		text += " so far"
	}
	if t.FailedFiles > 0 {
		text += fmt.Sprintf(", %d failed", t.FailedFiles)
	}
	if t.Problems > 0 {
		text += ", " + count(t.Problems, "other error")
	}
	return text
}

// treeProgress returns the bar and the counts of the tree job j.
func treeProgress(j client.Job) string {
	return treeGauge(*j.Tree, j.State == job.Done) + " " + treeCounts(*j.Tree)
}

// treeRemarks returns what else there is to say about the files of t that are done, or "".
func treeRemarks(t client.Tree) string {
	var remarks []string
	if t.UnverifiedFiles > 0 {
		remarks = append(remarks, fmt.Sprintf("%d unverified, with no checksum to compare with", t.UnverifiedFiles))
	}
	if t.SourcesKept > 0 {
		remarks = append(remarks, count(t.SourcesKept, "source")+" not deleted")
	}
	return strings.Join(remarks, "; ")
}

// treeOutcome is outcome for a tree job. It lists what failed, and ends with a summary.
func (s *session) treeOutcome(ctx context.Context, j job.Job) {
	p := public(j)
	totals := count(j.Tree.Files, "file") + ", " + etc.FormatBytes(j.Tree.Bytes)
	if j.State == job.Done {
		p.Damaged = s.listDamage(ctx, j)
	} else {
		s.fail(j.ID, p.Error.Code)
		s.listFailures(ctx, j)
		totals = treeCounts(*p.Tree)
		if j.Tree.Files == 0 {
			totals = "no file was listed"
		}
		// If the tree has failures, its error only repeats the first of them.
		if j.State == job.Cancelled || j.Tree.Failed+j.Tree.Problems == 0 {
			totals = p.Error.Message + "; " + totals
		}
	}
	line := fmt.Sprintf("job %d %s: %s %s, name %s: %s", j.ID, j.State, kindOf(p), route(p), j.Name, totals)
	if remarks := treeRemarks(*p.Tree); remarks != "" {
		line += " (" + remarks + ")"
	}
	if j.State == job.Done && j.Kind == job.Undelete && j.Note != "" {
		line += "; " + j.Note
	}
	if s.json {
		s.emit(p)
	}
	if j.State != job.Done {
		s.warnf("%s", line)
	} else if !s.json {
		s.printf("%s", line)
	}
	if j.State == job.Done && j.Kind == job.Store && j.Tree.Files == 0 {
		s.warnf("WARNING: job %d stored 0 files, because %s:%s holds none. If you expected files, check that its file system is mounted", j.ID, j.FES, j.FESPath)
	}
	if j.State == job.Done && j.Kind == job.Restore && j.Tree.Files == 0 {
		s.warnf("WARNING: job %d restored 0 files, because %s holds none", j.ID, j.Path)
	}
}

// listFailures prints a line for each failure in tree. If tree was cancelled, it leaves out the files that
// were cancelled with it.
func (s *session) listFailures(ctx context.Context, tree job.Job) {
	for f, err := range s.caller.Jobs().TreeFailures(ctx, tree) {
		if err = cmp.Or(err, s.broken); err != nil {
			s.warnf("the list of failures is incomplete: %v", err)
			return
		}
		if tree.State == job.Cancelled && f.Err.Code == job.ErrCancelled {
			continue
		}
		if s.json {
			s.emit(client.TreeFailure{ID: f.Job, TreeID: tree.ID, FES: f.FES, FESPath: f.FESPath, Path: f.Path, Error: f.Err})
		}
		s.warnf("%s", failureLine(f))
	}
}

func failureLine(f archive.TreeFailure) string {
	if f.Job == 0 {
		return f.Err.Message
	}
	return fmt.Sprintf("job %d: %s", f.Job, withPath(f.Err.Message, f.Request))
}

// listDamage warns of each file that the done tree job left in the archive and that has been found damaged since.
// It reports whether there is any. As for a single file, such damage makes the wait for a store fail.
func (s *session) listDamage(ctx context.Context, tree job.Job) (damaged bool) {
	if !leavesFile(tree.Kind) {
		return false
	}
	var reason *job.Error
	for d, err := range s.caller.Files().DamageInTree(ctx, tree) {
		if reason = job.AsError(err); err == nil {
			s.warnf("PROBLEM: %s is damaged: %s", d.Path, d.Cause)
			damaged, reason = true, &job.Error{Code: job.ErrMismatch, Message: "a file has been found damaged since"}
		}
	}
	if tree.Kind == job.Store && reason != nil {
		s.keepSource(tree.ID, reason)
	}
	return damaged
}

// reportLateFiles says which files of the cancelled trees in set the cancel came too late for. If such a file's job
// is still unfinished, the command fails, as it does when that job is cancelled by itself.
func (s *session) reportLateFiles(ctx context.Context, v *archive.View, set archive.Set) error {
	for id := range set.IDs() {
		tree, err := v.Job(id)
		if err != nil {
			return err
		}
		if !tree.Recursive || tree.State != job.Cancelled {
			continue
		}
		late := 0
		for j, err := range v.Jobs(ctx, job.Filter{Name: tree.Name, States: actions[job.Cancel].states}) {
			if err != nil {
				return err
			}
			if j.Parent == id && j.Committed {
				late++
			}
		}
		if late > 0 {
			s.refuseJob(id, job.Errorf(job.ErrFailed, "job %d is cancelled, but too late for %s, delivered or about to be", id, count(late, "file")))
		}
		if tree.Tree.Done > 0 {
			s.warnf("job %d had already done %s, which the cancel does not undo", id, count(tree.Tree.Done, "file"))
		}
	}
	return nil
}

// showFailures prints the first failures of tree, for "status ID".
func (s *session) showFailures(ctx context.Context, tree job.Job) error {
	label, shown := "failures", 0
	for f, err := range s.caller.Jobs().TreeFailures(ctx, tree) {
		if err != nil {
			return err
		}
		if shown == maxShownFailures {
			s.field("", `and %d more; "wait %d" lists them`, tree.Tree.Failed+tree.Tree.Problems-shown, tree.ID)
			break
		}
		s.field(label, "%s", failureLine(f))
		label, shown = "", shown+1
	}
	return nil
}
