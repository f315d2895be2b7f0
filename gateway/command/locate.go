package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"iter"

	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/gateway/command/internal/batch"
	"gridms/queue/job"
)

type locate struct {
	Paths     []string `arg:"" optional:"" name:"path" complete:"path" help:"Paths in the archive."`
	Recursive bool     `short:"r" help:"List every file below each directory."`
	Batch     bool     `help:"Read the paths from stdin, one a line."`
	Damaged   bool     `help:"Only damaged files."`
	NotOnTape bool     `help:"Only files that are not empty, and not known to have a tape copy."`
	Volume    string   `placeholder:"V" help:"Only files on this tape volume."`
	Summary   bool     `help:"Print only the totals."`
	CSV       bool     `name:"csv" help:"Print CSV with a header."`
	Expect    *string  `enum:"tape" placeholder:"tape" help:"Exit 10 if a file that is not empty lacks a tape copy or a store or tape check is unfinished, and 4 if a file is damaged or differs from the list. The filters do not change this."`
}

// listingBuffer is the bytes of a listing that are sent at once. Each write costs a packet of the SSH connection.
const listingBuffer = 64 << 10

func (c *locate) run(ctx context.Context, s *session) error {
	switch {
	case c.Batch && len(c.Paths) > 0:
		return usage("with --batch the paths come on stdin, not on the command line")
	case !c.Batch && (len(c.Paths) == 0 || len(c.Paths) > client.MaxLocate):
		return usage("give 1 to %d paths, or --batch", client.MaxLocate)
	case c.CSV && s.json:
		return usage("give --csv or --json, not both")
	}
	var found findings
	listing, err := c.start(ctx, s, &found)
	if err != nil {
		return err
	}
	s.stdout = bufio.NewWriterSize(s.io.Stdout, listingBuffer)
	out := locationPrinter{s: s, csv: c.CSV}
	out.header(c.Summary)
	var selected client.LocationSummary
	var volumeSeen bool
	for page, err := range listing {
		if err != nil {
			return err
		}
		for i := range page {
			f := &page[i]
			c.note(s, &found, f)
			volumeSeen = volumeSeen || f.Volume == c.Volume
			switch {
			case f.Err != nil:
				if s.json && !c.Summary && !c.passesOver(f) {
					s.emit(f.Location)
				}
			case !c.selects(f):
			default:
				selected.Add(&f.Location)
				if !c.Summary {
					out.file(&f.Location)
				}
			}
		}
		if s.flush(); s.broken != nil {
			return s.broken
		}
	}
	if c.Summary {
		out.summary(selected)
	}
	if c.Volume != "" && !volumeSeen {
		s.warnf("no file here is on the volume %q; check how the HSM spells it", c.Volume)
	}
	return c.conclude(s, found)
}

func (c *locate) start(ctx context.Context, s *session, found *findings) (archive.Listing, error) {
	// Only the queue knows of bad volumes, unfinished jobs and some damage. An answer that says "there is none"
	// must not come from a stale copy of the queue.
	view := s.view
	if c.Expect != nil || c.Damaged || c.NotOnTape || c.Summary {
		view = s.caller.Current
	}
	v, err := view(ctx)
	if err != nil {
		return nil, err
	}
	return v.Locate(ctx, c.queries(s), archive.LocateOptions{
		Recursive:    c.Recursive,
		Strict:       c.Expect != nil,
		OnUnfinished: func(message string) { found.unfinished = message },
	}), nil
}

func (c *locate) queries(s *session) iter.Seq2[archive.Query, error] {
	return func(yield func(archive.Query, error) bool) {
		for _, p := range c.Paths {
			if !yield(archive.Query{Path: p}, nil) {
				return
			}
		}
		if !c.Batch {
			return
		}
		for e, err := range batch.Scan(s.stream, batch.Locate) {
			if !yield(archive.Query{Path: e.Source, Size: e.Size, Adler32: e.Sum, MD5: e.MD5}, err) {
				return
			}
		}
	}
}

func (c *locate) selects(f *archive.Located) bool {
	return (!c.Damaged || f.Damaged) && (!c.NotOnTape || lacksTapeCopy(f)) && (c.Volume == "" || f.Volume == c.Volume)
}

// passesOver reports whether f's error is only a remark. A link is not a file that the listing lacks, but
// --expect cannot vouch for what the link leads to.
func (c *locate) passesOver(f *archive.Located) bool {
	return errors.Is(f.Err, archive.ErrNotAFile) && c.Expect == nil
}

// lacksTapeCopy reports whether f needs a tape copy and is not known to have one. An empty file needs none.
func lacksTapeCopy(f *archive.Located) bool { return *f.Size > 0 && (f.OnTape == nil || !*f.OnTape) }

// findings are what decides the exit code of locate. They count all files, whatever the filters select.
type findings struct {
	failure    error // the exitStatus of the first path that could not be described
	noAnswer   error // why the HSM gave no state
	unanswered int
	unfinished string // names a job that may yet change the files
	damaged    int
	differing  int // files whose size or checksum is not the list's
	changed    int // files whose mtime is not the recorded one
	maybeBad   int // files that may be on a bad volume; notOnTape leaves them out
	notOnTape  int
	noVolume   int // files on tape whose volume is not known
}

// note adds f to found, and reports on stderr what is wrong with f.
func (c *locate) note(s *session, found *findings, f *archive.Located) {
	fail := func(err error) {
		s.caller.AuditRefusal(err)
		s.warnf("%v", err)
		found.failure = cmp.Or[error](found.failure, exitStatus(job.AsError(err).Code.Exit()))
	}
	switch {
	case c.passesOver(f):
		s.warnf("%v", f.Err)
		return
	case f.Err != nil:
		fail(f.Err)
		return
	case f.OnTape == nil:
		found.unanswered++
		found.noAnswer = f.Incomplete
	case f.Incomplete != nil:
		fail(f.Incomplete)
	}
	if f.Damaged {
		found.damaged++
		if !s.json {
			s.warnf("PROBLEM: %s is damaged: %s", f.Path, f.Damage)
		}
	}
	if errors.Is(f.Unconfirmed, job.ErrMismatch) {
		found.differing++
		s.warnf("%v", f.Unconfirmed)
	} else if f.Unconfirmed != nil {
		fail(f.Unconfirmed)
	}
	if f.Changed {
		found.changed++
		if !s.json {
			s.warnf(`%s has changed since its checksum was recorded; "verify" compares the content`, f.Path)
		}
	}
	if lacksTapeCopy(f) && f.MaybeOnBadVolume {
		found.maybeBad++
	} else if lacksTapeCopy(f) {
		found.notOnTape++
	}
	if f.VolumeUnknown() {
		found.noVolume++
	}
}

// conclude reports the findings on stderr, and returns the exit status of the gravest.
func (c *locate) conclude(s *session, found findings) error {
	var status error
	report := func(exit int, format string, args ...any) {
		s.warnf(format, args...)
		status = cmp.Or[error](status, exitStatus(exit))
	}
	if c.Expect != nil && found.damaged > 0 {
		report(job.ErrMismatch.Exit(), "damaged: %s", count(found.damaged, "file"))
	}
	if found.differing > 0 {
		report(job.ErrMismatch.Exit(), "different from the list: %s", count(found.differing, "file"))
	}
	// While a job is unfinished, a missing file may yet arrive, so the exit code is exitUnfinished.
	if found.unfinished == "" || !errors.Is(found.failure, exitStatus(job.ErrNotFound.Exit())) {
		status = cmp.Or(status, found.failure)
	}
	if found.unanswered > 0 {
		report(job.ErrUnavailable.Exit(), "the tape state of %s is unknown: %v", count(found.unanswered, "file"), found.noAnswer)
	}
	if c.Volume != "" && found.noVolume > 0 {
		report(job.ErrImpossible.Exit(), "the list may be incomplete: neither the HSM nor a hint file gives the volume of %s on tape", count(found.noVolume, "file"))
	}
	if c.Expect != nil && found.maybeBad > 0 {
		report(job.ErrImpossible.Exit(), `a volume is bad (see "tapes"), and neither the HSM nor a hint file gives the volume of %s`, count(found.maybeBad, "file"))
	}
	if found.unfinished != "" {
		report(exitUnfinished, "%s", found.unfinished)
	}
	if c.Expect != nil && found.changed > 0 {
		report(job.ErrImpossible.Exit(), "changed since the checksum was recorded: %s", count(found.changed, "file"))
	}
	if c.Expect != nil && found.notOnTape > 0 && found.unanswered == 0 {
		report(exitUnfinished, "not on tape: %s; --not-on-tape lists which", count(found.notOnTape, "file"))
	}
	return status
}
