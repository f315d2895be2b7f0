package command

import (
	"context"
	"time"

	"gridms/checksum"
	"gridms/gateway/command/internal/batch"
	"gridms/queue/job"
)

// expected holds the flags that give a file's expected checksums and size.
type expected struct {
	Adler32 *checksum.Adler32 `name:"adler32" placeholder:"HEX" help:"Fail unless the file has this Adler-32."`
	MD5     *checksum.MD5     `name:"md5" placeholder:"HEX" help:"Fail unless the file has this MD5, which is then recorded."`
	Size    *byteCount        `placeholder:"N" help:"Fail unless the file has this many bytes."`
}

func (e expected) entry(source, destination string) batch.Entry {
	return batch.Entry{Source: source, Destination: destination, Sum: e.Adler32, MD5: e.MD5, Size: (*int64)(e.Size)}
}

type store struct {
	Src          string     `arg:"" optional:"" complete:"fes" help:"[FES:]PATH. FES: may be left out on that node itself."`
	Dest         string     `arg:"" optional:"" complete:"path" help:"The path in the archive, or a directory that ends in /. With -r, the copy of SRC."`
	Expected     expected   `embed:""`
	Preserve     bool       `short:"p" help:"Keep the file's mode and mtime. -r always does."`
	Until        string     `enum:"disk,tape" default:"disk" placeholder:"disk|tape" help:"Where the file must be for the job to be done."`
	DeleteSource bool       `help:"Delete the source afterwards, if it is unchanged."`
	Replace      bool       `help:"Move another file of that name to the trash."`
	Submission   submission `embed:""`
}

func (c *store) run(ctx context.Context, s *session) error {
	model := job.Request{Kind: job.Store, UntilTape: c.Until == "tape", DeleteSource: c.DeleteSource, Replace: c.Replace, Preserve: c.Preserve}
	return c.Submission.submit(ctx, s, model, c.Expected.entry(c.Src, c.Dest))
}

type restore struct {
	Src        string     `arg:"" optional:"" complete:"path" help:"The path in the archive."`
	Dest       string     `arg:"" optional:"" complete:"fes" help:"[FES:]PATH, or a directory that ends in /. With -r, the copy of SRC. FES: may be left out on that node itself."`
	Expected   expected   `embed:""`
	Preserve   bool       `short:"p" help:"Keep the file's mode and mtime. -r always does."`
	Keep       bool       `help:"Leave the file on the disk afterwards."`
	Replace    bool       `help:"Overwrite another file of that name on the FES node."`
	Submission submission `embed:""`
}

func (c *restore) run(ctx context.Context, s *session) error {
	model := job.Request{Kind: job.Restore, Keep: c.Keep, Replace: c.Replace, Preserve: c.Preserve}
	return c.Submission.submit(ctx, s, model, c.Expected.entry(c.Src, c.Dest))
}

type stage struct {
	Path       string     `arg:"" optional:"" complete:"path" help:"The path in the archive."`
	Pin        period     `placeholder:"TIME" help:"Keep the file on the disk this long."`
	Submission submission `embed:""`
}

func (c *stage) run(ctx context.Context, s *session) error {
	return c.Submission.submit(ctx, s, job.Request{Kind: job.Stage, Pin: time.Duration(c.Pin)}, batch.Entry{Source: c.Path})
}

type verify struct {
	Path       string     `arg:"" optional:"" complete:"path" help:"The path in the archive."`
	Expected   expected   `embed:""`
	Accept     bool       `help:"Record the file as it now is, in place of its recorded checksums."`
	FromTape   bool       `help:"Check the tape copy too: release the disk copy, and recall the file. A spare copy is kept meanwhile."`
	Submission submission `embed:""`
}

func (c *verify) run(ctx context.Context, s *session) error {
	if c.Accept && c.FromTape {
		return usage("--accept would record a damaged tape copy as correct, and does not go with --from-tape")
	}
	return c.Submission.submit(ctx, s, job.Request{Kind: job.Verify, Accept: c.Accept, FromTape: c.FromTape}, c.Expected.entry(c.Path, ""))
}

type remove struct {
	Path       string     `arg:"" optional:"" complete:"path" help:"The path in the archive."`
	Submission submission `embed:""`
}

func (c *remove) run(ctx context.Context, s *session) error {
	if c.Submission.Poll {
		return usage("--poll cannot tell a file that was removed from one that was stored since; use --no-wait and wait")
	}
	return c.Submission.submit(ctx, s, job.Request{Kind: job.Remove}, batch.Entry{Source: c.Path})
}

type undelete struct {
	Path       string     `arg:"" optional:"" complete:"path" help:"The path that the file had."`
	Entry      string     `placeholder:"ID" help:"The entry, as trash lists it. Default: the newest."`
	Since      pastTime   `placeholder:"WHEN" help:"With -r, undo every removal since then, and not only the newest: 2h, 18:00, yesterday, 2026-03-28 or 2026-03-28T14:00:00Z."`
	Submission submission `embed:""`
}

func (c *undelete) run(ctx context.Context, s *session) error {
	switch {
	case c.Submission.Poll:
		return usage("--poll is for store, restore, stage and verify; use --no-wait and wait")
	case c.Submission.Batch && c.Entry != "":
		return usage("--entry is about one file, and does not go with --batch")
	case !c.Since.IsZero() && !c.Submission.Recursive:
		return usage("--since needs -r; for one file, give --entry")
	case len(c.Entry) > maxEntry:
		return usage("--entry is longer than %d bytes", maxEntry)
	}
	return c.Submission.submit(ctx, s, job.Request{Kind: job.Undelete, Entry: c.Entry, Since: c.Since.Time}, batch.Entry{Source: c.Path})
}

const maxEntry = 255
