package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"gridms/checksum"
	"gridms/gateway/archive"
	"gridms/gateway/command/internal/batch"
	"gridms/queue/job"
)

type record struct {
	Batch bool `help:"Read the catalogue from stdin: a path, an Adler-32 and a size on each line."`
}

// Help adds to what --help prints.
func (*record) Help() string {
	return `It reads and recalls no file, and changes no record that exists. "verify" checks a file against its new record.`
}

// parallelImports is how many records one command writes at once, so that they share the fsyncs of the
// audit log and of the disk's journal.
const parallelImports = 16

// A recordOutcome is what became of one line of the catalogue.
type recordOutcome struct {
	Path     string     `json:"path"`     // as the list spelt it
	Recorded bool       `json:"recorded"` // false if the file had a matching record already, or if Error is set
	Error    *job.Error `json:"error,omitempty"`
}

func (c *record) run(ctx context.Context, s *session) error {
	if !c.Batch {
		return usage(`give --batch, and the catalogue on stdin; see "record --help"`)
	}
	if err := s.caller.Jobs().MaySubmit(); err != nil {
		return err
	}
	list, err := batch.Read(s.io.Stdin, batch.Record)
	if err != nil {
		return fmt.Errorf("%w; nothing was recorded", err)
	}
	var (
		group          []batch.Entry
		done           int
		added, refused int
	)
	for e := range list.All() {
		if group = append(group, e); len(group) < parallelImports && done+len(group) < list.Len() {
			continue
		}
		for _, outcome := range importRecords(ctx, s.caller.Files(), group) {
			if err := cmp.Or(ctx.Err(), s.broken); err != nil {
				return err
			}
			switch {
			case outcome.Recorded:
				added++
			case outcome.Error == nil:
			case errors.Is(outcome.Error, job.ErrUnavailable):
				return fmt.Errorf("only the first %d files of the list are done, and the whole list may be sent again: %w", done, outcome.Error)
			default:
				refused++
				s.caller.AuditRefusal(outcome.Error)
				s.warnf("%s", outcome.Error.Message)
				s.fail(job.ID(done), outcome.Error.Code)
			}
			if s.json {
				s.emit(outcome)
			}
			done++
		}
		group = group[:0]
	}
	if !s.json {
		s.printf("%d recorded, %d had that record already, %d refused", added, done-added-refused, refused)
	}
	return s.failure
}

// importRecords imports the records of all entries at once, and returns their outcomes in the same order.
func importRecords(ctx context.Context, files archive.Files, entries []batch.Entry) []recordOutcome {
	outcomes := make([]recordOutcome, len(entries))
	var imports sync.WaitGroup
	for i, e := range entries {
		imports.Go(func() {
			defer archive.OnPanic(ctx, "the import of a record panicked", func(any) {
				outcomes[i] = recordOutcome{Path: e.Source, Error: &job.Error{Code: job.ErrFailed, Message: "internal error; the log of this DM says more"}}
			})
			added, err := files.ImportRecord(ctx, e.Source, checksum.Set{Size: *e.Size, Adler32: *e.Sum, MD5: e.MD5})
			outcomes[i] = recordOutcome{Path: e.Source, Recorded: added && err == nil, Error: job.AsError(err)}
		})
	}
	imports.Wait()
	return outcomes
}
