package command

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"

	"gridms/etc"
	"gridms/etc/bytejson"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// The default size of a screen, in columns and rows.
const screenWidth, screenHeight = 80, 24

// A session is one run of a command. All output passes through its methods, which escape control
// characters, so that names in the output cannot inject lines or terminal escapes.
type session struct {
	caller *archive.Caller
	io     IO
	token  string
	name   string // the command's name, which begins each line on stderr
	json   bool

	// stream is stdin for a command that keeps none of what it reads. io.Stdin counts against a memory budget.
	stream io.Reader
	budget *archive.MemoryBudget // for io.Stdin, and for the jobs that a filter selects

	failure  error // the exitStatus of the job failedID; nil until a job fails
	failedID job.ID

	mu     sync.Mutex // guards output, since the progress bar draws from another goroutine
	stdout *bufio.Writer
	drawn  bool  // the progress bar is on the screen
	broken error // the error that made stdout incomplete, or nil
}

func newSession(c *archive.Caller, stdio IO, token string) *session {
	if stdio.Stdin == nil {
		stdio.Stdin = strings.NewReader("")
	}
	return &session{caller: c, io: stdio, stream: stdio.Stdin, token: token, name: "gridms", stdout: bufio.NewWriter(stdio.Stdout)}
}

// printf prints one line on stdout, with control characters escaped.
func (s *session) printf(format string, args ...any) {
	s.write(etc.Printable(fmt.Sprintf(format, args...)) + "\n")
}

// emit prints v as one line of JSON.
func (s *session) emit(v any) {
	if line, err := bytejson.Marshal(v); err != nil {
		s.broken = err
	} else if s.io.Terminal || s.onScreen() {
		s.write(etc.EscapeJSON(string(line) + "\n"))
	} else {
		s.write(string(line) + "\n")
	}
}

// report prints v with --json, and otherwise one line of text.
func (s *session) report(v any, format string, args ...any) {
	if s.json {
		s.emit(v)
	} else {
		s.printf(format, args...)
	}
}

func (s *session) write(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if _, err := s.stdout.WriteString(text); err != nil {
		s.broken = cannotWrite(err)
	}
}

func (s *session) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if err := s.stdout.Flush(); err != nil {
		s.broken = cannotWrite(err)
	}
}

func cannotWrite(err error) error { return fmt.Errorf("the output is incomplete: %w", err) }

// warnf prints one line on stderr, after the command's name.
func (s *session) warnf(format string, args ...any) {
	s.flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	text := strings.TrimPrefix(fmt.Sprintf(format, args...), s.name+": ")
	s.stderr(s.name + ": " + etc.Printable(text) + "\n")
}

// stderr writes text to stderr. It ignores write errors, since there is nowhere left to report them.
func (s *session) stderr(text string) { _, _ = io.WriteString(s.io.Stderr, text) }

// refuse reports an error that is not the outcome of a job, and returns its
// exit code.
func (s *session) refuse(err error) int {
	s.caller.AuditRefusal(err)
	e := job.AsError(err)
	if s.json {
		s.emit(client.Refusal{Error: e})
	}
	s.warnf("%s", e.Message)
	return e.Code.Exit()
}

// draw shows bar as the progress line on stderr, overwriting the previous one.
func (s *session) draw(bar string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drawn = true
	s.stderr("\r" + Clip(etc.Printable(bar), s.width()-1) + "\x1b[K")
}

func (s *session) erase() {
	if s.drawn {
		s.drawn = false
		s.stderr("\r\x1b[K")
	}
}

func (s *session) width() int {
	columns, _ := s.io.Screen.Size()
	return columns
}

// onScreen reports whether stdout goes to the caller's terminal.
func (s *session) onScreen() bool { return s.io.Screen != nil && !s.io.Piped }

func (s *session) colour() bool { return s.onScreen() && s.io.Screen.Colour }

// fail records that a job has failed. The command exits with the code of the failed job with the
// lowest id, so that the exit code does not depend on which job finished first.
func (s *session) fail(id job.ID, code job.Code) {
	if s.failure == nil || id < s.failedID {
		s.failedID, s.failure = id, exitStatus(code.Exit())
	}
}

// refuseJob prints the error for a job that cannot be found or acted on, and records it with s.fail.
func (s *session) refuseJob(id job.ID, err error) {
	s.refuse(err)
	s.fail(id, job.AsError(err).Code)
}
