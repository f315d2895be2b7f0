package dmf

// State is DMF's word for where a file's bytes are. A word that is not listed
// here is neither online nor on tape, so nothing is read or released on its
// strength.
type State string

// The states of DMF and its look-alikes.
const (
	REG State = "REG" // on disk only
	MIG State = "MIG" // on disk, being copied to tape
	NMG State = "NMG" // on disk, and never migrated
	NA  State = "N/A" // not managed by DMF
	DUL State = "DUL" // on disk and on tape
	OFL State = "OFL" // on tape only
	PAR State = "PAR" // partly on tape only
	UNM State = "UNM" // being recalled
	QUE State = "QUE" // ScoutAM: waiting to be recalled
	STG State = "STG" // ScoutAM: being recalled
	INV State = "INV" // DMF cannot tell, as on a file system that it does not manage
)

// Online reports whether the file can be read without waiting for a tape.
func (s State) Online() bool {
	return s == REG || s == MIG || s == NMG || s == NA || s == DUL
}

// WholeOnTape reports whether the state proves that all of the file is on tape.
// A region of a PAR file may be on disk only, and no manual says what QUE and STG promise.
func (s State) WholeOnTape() bool { return s == DUL || s == OFL || s == UNM }

// OnTape reports whether some or all of the file is on tape.
func (s State) OnTape() bool {
	return s == DUL || s == OFL || s == PAR || s.Recalling()
}

// Recalling reports whether DMF is already bringing the file back.
func (s State) Recalling() bool {
	return s == UNM || s == QUE || s == STG
}
