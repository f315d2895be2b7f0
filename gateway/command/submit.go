package command

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"gridms/gateway/archive"
	"gridms/gateway/command/internal/batch"
	"gridms/queue/job"
)

// submission holds the flags of every command that makes jobs.
type submission struct {
	Recursive bool `short:"r" help:"Do this for a whole directory, as one named set of jobs. Exit 0 means every file."`

	NoWait bool     `xor:"leave" help:"Print the job's id and leave."`
	Poll   bool     `xor:"leave" help:"Do not wait. Repeat the command to poll: it exits 10 while the job is unfinished, and then with the job's outcome."`
	Lease  period   `placeholder:"TIME" help:"Cancel the job once nobody has waited or polled for it this long."`
	Batch  bool     `help:"Read the jobs from stdin, one a line."`
	Group  string   `placeholder:"G" complete:"group" help:"The group for which the job counts."`
	Class  string   `placeholder:"C" complete:"class" help:"The class in which it waits."`
	Name   string   `placeholder:"N" help:"A name for handling a set of jobs as one."`
	Hold   bool     `help:"Do not start it before resume."`
	After  []string `sep:"none" placeholder:"ID,..." help:"Start once those jobs are done; fail if one fails."`

	PreferGroup []string `placeholder:"G,..." complete:"group" help:"Without --group, the first of these that you are in."`
	PreferClass []string `placeholder:"C,..." complete:"class" help:"Without --class, the first of these that you may use."`
}

// submit submits jobs, taking their options from model. It makes one job for named, the file on the command
// line, or with --batch one for each line of stdin. Without --no-wait or --poll, it waits for them.
func (f *submission) submit(ctx context.Context, s *session, model job.Request, named batch.Entry) (err error) {
	group, class := s.caller.Jobs().Prefer(f.PreferGroup, f.PreferClass)
	model.Terms = job.Terms{Group: cmp.Or(f.Group, group), Class: cmp.Or(f.Class, class), Name: f.Name, Hold: f.Hold, Lease: time.Duration(f.Lease)}
	if model.After, err = parseIDs(f.After); err != nil {
		return fmt.Errorf("--after: %w", err)
	}
	slices.Sort(model.After)
	model.After = slices.Compact(model.After)
	build := request
	if f.Recursive {
		if err := f.checkTreeFlags(model, named); err != nil {
			return err
		}
		model.Recursive, build = true, treeRequest
	}
	entries, err := f.entries(s, model.Kind, named)
	if err != nil {
		return err
	}
	sub := archive.Submission{Token: s.token, Poll: f.Poll, Requests: func(yield func(int, job.Request) bool) {
		for e := range entries {
			if !yield(e.Line, build(model, e)) {
				return
			}
		}
	}}

	queued := 0
	finished := map[job.ID]bool{}
	set, err := s.caller.Jobs().Submit(ctx, sub, func(t archive.Ticket) {
		queued++
		if f.NoWait && !s.json {
			s.printf("%d", t.ID)
		}
		if f.Poll && t.State.Finished() {
			finished[t.ID] = true
		}
	})
	if err == nil && f.Recursive && f.Name == "" && !s.json && (f.NoWait || s.io.Terminal) {
		s.announceTree(set)
	}
	switch {
	case err != nil && queued > 0:
		return fmt.Errorf("only the first %d jobs are known to be queued, and the whole list may be sent again: %w", queued, err)
	case err != nil:
		return err
	case f.Poll:
		return s.poll(ctx, set, finished)
	case f.NoWait && s.json:
		return s.list(ctx, set)
	case f.NoWait:
		return nil
	}
	return s.await(ctx, set)
}

func (f *submission) entries(s *session, kind job.Kind, named batch.Entry) (iter.Seq[batch.Entry], error) {
	switch {
	case f.Batch && named != batch.Entry{}:
		return nil, usage("with --batch the paths, checksums and sizes come on stdin, not on the command line")
	case !f.Batch && kind.Remote() && named.Destination == "":
		return nil, usage(`give a source and a destination, or --batch; see "%s --help"`, kind)
	case !f.Batch && named.Source == "":
		return nil, usage(`give a path, or --batch; see "%s --help"`, kind)
	case f.Recursive:
		return slices.Values([]batch.Entry{named}), nil
	case !f.Batch:
		return slices.Values([]batch.Entry{named}), checkSource(named)
	}
	// Check the caller's rights first, so that nobody sends a million lines only to be refused.
	if err := s.caller.Jobs().MaySubmit(); err != nil {
		return nil, err
	}
	list, err := batch.Read(s.io.Stdin, kind)
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was queued", err)
	}
	for e := range list.All() {
		if err := checkSource(e); err != nil {
			return nil, fmt.Errorf("line %d: %w; nothing was queued", e.Line, err)
		}
	}
	return list.All(), nil
}

const useRecursive = "-r takes a whole directory"

func checkSource(e batch.Entry) error {
	if isDir(e.Source) {
		return usage("%s names a directory, not a file; %s", e.Source, useRecursive)
	}
	return nil
}

// isDir reports whether p's spelling shows that it is a directory: it is ".", or ends in "/" or "/.".
func isDir(p string) bool { return p == "." || archive.SpellsDir(p) }

// request returns a copy of model with the paths, checksums and size of e filled in.
func request(model job.Request, e batch.Entry) job.Request {
	r := model
	if r.Kind.Transfers() {
		r.WantSum, r.WantMD5, r.WantSize = e.Sum, e.MD5, e.Size
	}
	switch r.Kind {
	case job.Store:
		r.FES, r.FESPath = splitFES(e.Source)
		r.Path = into(e.Destination, r.FESPath)
	case job.Restore:
		r.Path = e.Source
		r.FES, r.FESPath = splitFES(into(e.Destination, r.Path))
	case job.Undelete:
		r.Path, r.Entry = e.Source, cmp.Or(e.TrashEntry, r.Entry)
	default:
		r.Path = e.Source
	}
	return r
}

// into returns destination, with source's base name appended if destination is spelt as a directory.
func into(destination, source string) string {
	if isDir(destination) {
		return destination + "/" + path.Base(source)
	}
	return destination
}

// splitFES splits [FES:]PATH. As with scp, a colon after a slash is part of the path.
func splitFES(word string) (fes, p string) {
	if fes, p, ok := strings.Cut(word, ":"); ok && fes != "" && !strings.Contains(fes, "/") {
		return fes, p
	}
	return "", word
}

// poll prints the state of each job in set, for --poll. finished holds the jobs that had ended when
// they were submitted again. The queue marked only their outcomes as delivered, so a job that has
// ended since then counts as unfinished until the next poll. A failure is delivered only once, so
// its exit code takes precedence over exitUnfinished.
func (s *session) poll(ctx context.Context, set archive.Set, finished map[job.ID]bool) error {
	v, err := s.caller.LocalView()
	if err != nil {
		return err
	}
	describe := describer(ctx, v)
	unfinished := false
	for id := range set.IDs() {
		j, err := v.Job(id)
		switch {
		case err != nil:
			s.refuseJob(id, err)
		case j.Settled() && finished[id]:
			s.outcome(ctx, j)
		default:
			unfinished = true
			p := describe(j)
			s.report(p, "%s", stateLine(p))
		}
	}
	if unfinished && s.failure == nil {
		return exitStatus(exitUnfinished)
	}
	return s.failure
}

// list prints each newly submitted job of set as JSON, for --no-wait --json.
func (s *session) list(ctx context.Context, set archive.Set) error {
	v, err := s.caller.LocalView()
	if err != nil {
		return err
	}
	for id := range set.IDs() {
		j, err := v.Job(id)
		if err = cmp.Or(err, s.broken, ctx.Err()); err != nil {
			return err
		}
		s.emit(public(j))
	}
	return nil
}
