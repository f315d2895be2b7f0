// Package command holds the commands of GridMS: store, restore, status and the rest. The same
// commands are reached by an ssh command line, by the gridms subsystem and from the prompt.
package command

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// Exit codes that belong to no job.Code.
const (
	exitUnfinished = 10
	exitUnknown    = 127
)

// IO is where a command reads and writes.
type IO struct {
	// Stdin may be nil. If the caller is cut off, Read must return an error other than io.EOF.
	// Otherwise a truncated --batch list would be taken for a complete one.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Screen   *Screen   // nil if the caller has no terminal
	Keys     KeyReader // nil if single key presses cannot be read
	Terminal bool      // Stderr goes to the caller's terminal
	Piped    bool      // Stdout does not go to the terminal, even if there is one

	// The DM's and the client's address on the SSH connection. Both are zero if there is no such connection.
	Local, Peer netip.Addr

	// Software is the SSH client's version string. It is empty for a session relayed from the site's sshd.
	Software string
}

// A command is a struct that kong fills in from the command line.
type command interface {
	run(ctx context.Context, s *session) error
}

type entry struct {
	name, summary string
	command       command
}

// table returns a fresh value of every command, in the order in which help lists them.
func table() []entry {
	return []entry{
		{"store", "Copy a file from a FES node into the archive.", &store{}},
		{"restore", "Copy a file to a FES node, recalling it from tape if need be.", &restore{}},
		{"stage", "Recall a file from tape to the disk.", &stage{}},
		{"verify", "Read a file and check its checksum, or record one if it has none.", &verify{}},
		{"remove", "Move a file to the trash.", &remove{}},
		{"undelete", "Bring a file back from the trash.", &undelete{}},
		{"trash", "List what is in the trash.", &trash{}},
		{"damaged", "List the files that are known not to match their checksums.", &damaged{}},
		{"tapes", "List the tapes that are open, waiting or bad.", &tapes{}},
		{"locate", "Show the size, HSM state and recorded checksum of files.", &locate{}},
		{"record", "Give files that have no record their checksums, from a catalogue.", &record{}},
		{"status", "Show the whole system, a FES node, some jobs, or a named set.", &status{}},
		{"pools", "List the FES nodes, the troubled ones first.", &pools{}},
		{"top", "Watch the system and its running jobs.", &top{}},
		{"jobs", "List jobs.", &jobs{}},
		{"wait", "Wait for jobs, and exit 0 only if all of them are done.", &wait{}},
		{"cancel", "Cancel jobs.", &act{action: job.Cancel}},
		{"hold", "Keep jobs from running.", &act{action: job.Hold}},
		{"resume", "Let held jobs run.", &act{action: job.Resume}},
		{"retry", "Queue failed or cancelled jobs again.", &act{action: job.Retry}},
		{"boost", "Raise the priority of jobs, or of a FES node.", &boost{}},
		{"priority", "Show a waiting job's priority, term by term.", &priority{}},
		{"shares", "Show each group's and user's use against its target.", &shares{}},
		{"holdings", "Show how many files and bytes each group holds, and its quota.", &holdings{}},
		{"usage", "Sum up finished jobs, for accounting.", &accounting{}},
		{"pause", "Start no jobs, or none of some sort.", &pause{on: true}},
		{"unpause", "End a pause.", &pause{}},
		{"nodes", "List the DMs, or add or remove one.", &nodes{}},
		{"drain", "Give a DM no more work, so that it can be stopped.", &drain{}},
		{"undrain", "Give a drained DM work again.", &undrain{}},
		{"reload", "Have every DM read its config and keys again.", &reload{}},
		{"help", "List the commands, or explain one.", &help{}},
	}
}

// Names lists the commands.
func Names() (names []string) {
	for _, e := range table() {
		names = append(names, e.name)
	}
	return names
}

func lookup(name string) (entry, error) {
	for _, e := range table() {
		if e.name == name {
			return e, nil
		}
	}
	hint := `"help" lists them`
	if near := etc.Nearest(name, Names()); near != "" {
		hint = "did you mean " + near + "?"
	}
	return entry{}, job.Errorf(job.ErrUsage, "there is no command %.40q; %s", name, hint)
}

// An exitStatus is the error of a command that has already printed its failure. Run exits with its value.
type exitStatus int

func (exitStatus) Error() string { return "it failed for some of the jobs" }

// Run runs the command args[0] as the caller c, and returns its exit code. token identifies the request, and may
// be empty. If a command is repeated with the same token, on any DM, it finds the jobs that it submitted before.
//
// If ctx ends, Run returns 75, and the submitted jobs keep running.
func Run(ctx context.Context, c *archive.Caller, args []string, stdio IO, token string) (exit int) {
	if len(args) == 0 || args[0] == "--help" || args[0] == "-h" {
		args = []string{"help"}
	}
	s := newSession(c, stdio, token)
	s.budget = c.MemoryBudget()
	defer s.budget.Free()
	s.io.Stdin = s.budget.Reader(s.io.Stdin)
	s.json = slices.Contains(flagWords(args), "--json") // a guess, for errors that come before parsing
	e, err := lookup(args[0])
	if err != nil {
		s.refuse(err)
		s.flush()
		return exitUnknown
	}
	s.name = e.name
	if _, err = c.Role(); err == nil {
		err = e.execute(ctx, s, args[1:])
	}
	var status exitStatus
	switch {
	case err == nil:
	case errors.As(err, &status):
		exit = int(status)
	case ctx.Err() != nil && !errors.Is(err, job.ErrUnavailable):
		exit = s.refuse(job.Errorf(job.ErrUnavailable, "interrupted, or this DM is shutting down; repeat the command"))
	default:
		exit = s.refuse(err)
	}
	s.flush()
	if exit == 0 && s.broken != nil {
		return s.refuse(s.broken)
	}
	return exit
}
