package job

import (
	"errors"
	"fmt"
)

// A Code identifies a kind of failure.
type Code string

// The error codes. Scripts depend on them.
const (
	ErrFailed      Code = "failed"      // retried until the retries are spent
	ErrUsage       Code = "usage"       // a bad command line, name or list
	ErrNotFound    Code = "not_found"   // no such file or job
	ErrMismatch    Code = "mismatch"    // wrong size or checksum
	ErrConflict    Code = "conflict"    // the destination holds other content
	ErrDenied      Code = "denied"      // the user lacks the right
	ErrImpossible  Code = "impossible"  // can never run here
	ErrCancelled   Code = "cancelled"   // cancelled by a user, or because its lease expired
	ErrUnavailable Code = "unavailable" // a temporary failure; does not count against the retry limit
)

// Codes lists every code, by its exit status.
func Codes() []Code {
	return []Code{ErrFailed, ErrUsage, ErrNotFound, ErrMismatch, ErrConflict, ErrDenied, ErrImpossible, ErrCancelled, ErrUnavailable}
}

// Error makes a Code a target for errors.Is.
func (c Code) Error() string { return string(c) }

var exitCodes = map[Code]int{
	ErrUsage: 2, ErrNotFound: 3, ErrMismatch: 4, ErrConflict: 5,
	ErrDenied: 6, ErrImpossible: 7, ErrCancelled: 8, ErrUnavailable: 75,
}

// Exit returns the exit status for c. It is never 0, even for an unknown code.
func (c Code) Exit() int { return max(1, exitCodes[c]) }

// Final reports whether trying again would be of no use.
func (c Code) Final() bool { return c.Exit() >= 2 && c.Exit() <= 8 }

// An Error is a failure with its code. It matches that code in errors.Is.
type Error struct {
	Code    Code   `json:"code" cbor:"1,keyasint,omitempty"`
	Message string `json:"message" cbor:"2,keyasint,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// Errorf returns an *Error with the given code.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// AsError returns the whole message of err with the code found in its chain,
// which is ErrFailed if there is none. It returns nil for nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	code := ErrFailed
	errors.As(err, &code)
	return &Error{code, err.Error()}
}
