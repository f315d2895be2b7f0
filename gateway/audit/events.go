package audit

// The events, as the "event" key of a line names them. Sites filter by these
// words, so they never change.
const (
	Login   = "login"
	Refusal = "refusal" // of a login or a command
	Intent  = "intent"  // an operator's act is about to be done
	Act     = "act"     // an operator's act has ended
	Job     = "job"     // a job has finished

	Removal      = "removal"       // a file or directory is about to be removed or replaced
	Purge        = "purge"         // a file in the trash is about to be destroyed
	DeleteSource = "delete_source" // a stored file is about to be deleted from its FES node
	Accept       = "accept"        // a file's current checksums are about to replace its recorded ones
	Record       = "record"        // a file without a record is about to get its checksums from a catalogue

	Gap = "gap" // lines before this one could not be written
)
