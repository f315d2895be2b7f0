package tape

import (
	"context"
	"errors"
	"fmt"

	"gridms/dmf/hsm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// ErrOffline means that reading a file would wait for a tape.
var ErrOffline = errors.New("the file is on tape only")

// ErrPartlyOffline is the ErrOffline of a file that may have some parts on disk.
var ErrPartlyOffline = fmt.Errorf("%w, at least in part", ErrOffline)

// unreadable is the error of a file that the HSM shows neither on disk nor on tape.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

// NotOnDisk reports whether err, from CheckOnline, says that the file is offline or lost.
func NotOnDisk(err error) bool {
	return errors.Is(err, ErrOffline) || errors.As(err, new(unreadable))
}

// lost is the error of a file that the HSM knows to have no copy left.
type lost struct{ unreadable }

func (l lost) Unwrap() error { return l.unreadable }

// IsLost reports whether err, from CheckOnline, says that the file has no copy left.
func IsLost(err error) bool { return errors.As(err, new(lost)) }

// CheckOnline asks the HSM afresh about files that exist. For each it returns nil if
// the file can be read at once, ErrOffline, or why the HSM cannot say.
//
// A file that was released while it was read may have given any bytes. So a caller that trusts
// or condemns a file by its bytes must call CheckAfterReading.
func (m *Manager) CheckOnline(ctx context.Context, paths ...string) []error {
	statuses, trouble := m.hsm.Statuses(ctx, paths)
	errs := make([]error, len(paths))
	for i, p := range paths {
		errs[i] = m.readable(p, statuses[p], trouble)
	}
	return errs
}

// CheckBeforeReading is like CheckOnline, for a transfer that is about to begin. Transfers
// share one query to the HSM, so an answer that the file is online may be a second old.
func (m *Manager) CheckBeforeReading(ctx context.Context, path string) error {
	status, trouble := m.hsm.StateForReading(ctx, path, m.upcomingReads)
	return m.readable(path, status, trouble)
}

// CheckAfterReading is like CheckOnline, for a transfer that has read the file.
func (m *Manager) CheckAfterReading(ctx context.Context, path string) error {
	status, trouble := m.hsm.StateForTransfer(ctx, path)
	return m.readable(path, status, trouble)
}

// upcomingReads returns the paths that this DM may be about to read.
func (m *Manager) upcomingReads() (paths []string) {
	const lanesPerStep = 32
	lanes := m.queue.Census().Oldest(func(s ledger.Step) bool { return s.Wait == job.ForSlot && (s.Kind.Reads() || s.Present) }, lanesPerStep)
	_ = m.queue.Read(func(v *ledger.View) { // on a failure, each job makes its own query
		for _, j := range append(v.Active(m.queue.Node()), v.Heads(lanes, queue.Chunk/2)...) {
			if j.Kind.Reads() || j.Present {
				paths = append(paths, j.Path)
			}
		}
	})
	return paths
}

// readable converts the HSM's status of one file to the error that CheckOnline returns for it.
func (m *Manager) readable(path string, status hsm.Status, trouble error) error {
	switch name, state := m.traits.Name, status.State; {
	case state.Online():
		return nil
	case state == hsm.TapeOnly:
		return ErrOffline
	case state.OnTape():
		return ErrPartlyOffline
	case status.RecallError != "":
		err := unreadable{job.Errorf(job.ErrFailed, "%s cannot recall %s: %s", name, path, shorten(status.RecallError))}
		if status.Lost {
			return lost{err}
		}
		return err
	case state != "":
		return unreadable{job.Errorf(job.ErrFailed, "%s gives %s the state %q, in which it cannot be read", name, path, state)}
	case trouble != nil:
		if why, _ := m.hsm.WhyNoState(path); why != "" {
			return m.noState(path, why)
		}
		// The cause may name other users' files, so it goes only to the log and to Trouble.
		return job.Errorf(job.ErrUnavailable, `%s does not tell the state of %s; see "status"`, name, path)
	default:
		return job.Errorf(job.ErrFailed, "%s does not know %s", name, path)
	}
}

// noState returns the error of a file that gets no state from an HSM that serves the others.
func (m *Manager) noState(path, why string) error {
	return job.Errorf(job.ErrUnavailable, "%s does not tell the state of %s: %s", m.traits.Name, path, shorten(why))
}

// Unanswered returns an error that describes the files to which the HSM keeps giving no state
// on this DM, or nil. It may name any user's files.
func (m *Manager) Unanswered() error { return m.hsm.Unanswered() }
