package hsm

import (
	"fmt"

	"gridms/etc"
)

// A State says where a file's bytes are. The zero State means that the HSM gave no
// answer. A state that is not listed here is neither online nor on tape, so no
// file is read or released because of it.
type State string

// The states. Their values are what users see, whichever HSM a site has: old
// scripts know DMF's words.
const (
	DiskOnly      State = "REG"
	Migrating     State = "MIG" // on disk, and being copied to tape
	NeverMigrated State = "NMG" // on disk, and the HSM's policy keeps it off tape
	Unmanaged     State = "N/A" // not a file that the HSM manages
	DiskAndTape   State = "DUL"
	TapeOnly      State = "OFL"
	PartlyOffline State = "PAR" // some regions are on tape only
	Recalling     State = "UNM" // being recalled from a whole copy on tape
	RecallQueued  State = "QUE" // waiting for its recall; the copy on tape may not be whole
	RecallStarted State = "STG" // being recalled; the copy on tape may not be whole
	Invalid       State = "INV" // the HSM does not know, as on a file system that it does not manage
)

// A Status is what the HSM says of one file. Many HSMs report only the State.
type Status struct {
	State State

	Volume   string // the tape that a recall would read; empty if unknown
	Position int64  // orders the files of one volume; zero if unknown

	// RecallError, unless empty, says why the last recall failed, or why none can work.
	RecallError string

	// Lost says that the HSM knows the file to be neither on disk nor on tape. The State is then Invalid.
	Lost bool
}

// printable cuts Volume to 64 characters and RecallError to 300, and escapes their control characters.
func (s Status) printable() Status {
	s.Volume = etc.Printable(fmt.Sprintf("%.64s", s.Volume))
	s.RecallError = etc.Printable(fmt.Sprintf("%.300s", s.RecallError))
	return s
}

// Online reports whether the file can be read without waiting for a tape.
func (s State) Online() bool {
	return s == DiskOnly || s == Migrating || s == DiskAndTape || s.StaysOffTape()
}

// StaysOffTape reports whether the HSM will never copy the file to tape.
func (s State) StaysOffTape() bool { return s == NeverMigrated || s == Unmanaged }

// OnTape reports whether some or all of the file is on tape.
func (s State) OnTape() bool {
	return s == DiskAndTape || s == TapeOnly || s == PartlyOffline || s.BeingRecalled()
}

// WholeOnTape reports whether the state proves that all of the file is on tape.
// A region of a PartlyOffline file may be on disk only.
func (s State) WholeOnTape() bool { return s == DiskAndTape || s == TapeOnly || s == Recalling }

// Releasable reports whether Release can free blocks of the file. The HSM first
// copies whatever regions of a PartlyOffline file are on disk only.
func (s State) Releasable() bool { return s == DiskAndTape || s == PartlyOffline }

// BeingRecalled reports whether the HSM is already bringing the file back.
func (s State) BeingRecalled() bool {
	return s == Recalling || s == RecallQueued || s == RecallStarted
}
