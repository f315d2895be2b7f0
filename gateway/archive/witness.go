package archive

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"runtime/debug"

	"gridms/queue/job"
)

// A Witness is told what a caller does, for the audit log. Each method gets the
// command that the caller gave.
type Witness interface {
	Refused(command string, why error)
	Did(command, event string, details ...any)
}

// Before returns the same caller, whose deeds w is told of.
func (c *Caller) Before(w Witness) *Caller {
	watched := *c
	watched.witness = w
	return &watched
}

// Running returns the same caller, whose deeds are put down to this command.
func (c *Caller) Running(command string) *Caller {
	running := *c
	running.command = command
	return &running
}

// Told is for a door to call with each error that it reports to the caller. The
// witness hears of those that are refusals.
func (c *Caller) Told(err error) {
	if refusal(err) && c.witness != nil {
		c.witness.Refused(c.command, err)
	}
}

// Acted tells the witness of an operator's act, which ended with err. One that
// was refused is left to Told.
func (c *Caller) Acted(act string, err error, details ...any) {
	outcome := "done"
	if refusal(err) {
		return
	} else if err != nil {
		outcome = err.Error()
	}
	c.did("act", append([]any{"act", act, "outcome", outcome}, details...)...)
}

func refusal(err error) bool {
	return errors.Is(err, job.ErrDenied) || errors.Is(err, job.ErrUsage) || errors.Is(err, fs.ErrPermission)
}

func (c *Caller) did(event string, details ...any) {
	if c.witness != nil {
		c.witness.Did(c.command, event, details...)
	}
}

type logKey struct{}

// WithLog returns a context in which LogPanic writes to log.
func WithLog(ctx context.Context, log *slog.Logger) context.Context {
	return context.WithValue(ctx, logKey{}, log)
}

// LogPanic is for a deferred function that has recovered p, in a goroutine that
// works for a caller.
func LogPanic(ctx context.Context, message string, p any) {
	log, ok := ctx.Value(logKey{}).(*slog.Logger)
	if !ok {
		log = slog.Default()
	}
	log.Error(message, "panic", p, "stack", string(debug.Stack()))
}
