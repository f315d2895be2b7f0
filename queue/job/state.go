package job

import "slices"

// A State is where a job stands, as users see it.
type State string

// The states of a job.
const (
	Held      State = "held"
	Queued    State = "queued"
	Recalling State = "recalling"
	Running   State = "running"
	Archiving State = "archiving"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// States lists every state, in the order of a job's life.
func States() []State {
	return []State{Held, Queued, Recalling, Running, Archiving, Done, Failed, Cancelled}
}

// Finished reports whether a job in this state has its outcome.
func (s State) Finished() bool { return s == Done || s == Failed || s == Cancelled }

var moves = map[State][]State{
	Held:      {Queued, Failed, Cancelled},
	Queued:    {Held, Recalling, Running, Done, Failed, Cancelled},
	Recalling: {Held, Queued, Done, Failed, Cancelled},
	Running:   {Queued, Recalling, Archiving, Done, Failed, Cancelled},
	Archiving: {Done, Failed},
	Failed:    {Queued},
	Cancelled: {Queued},
}

// CanBecome reports whether a job may move from s to next.
func (s State) CanBecome(next State) bool { return s == next || slices.Contains(moves[s], next) }

// A Wait says what must happen next to a job that no DM is running.
type Wait string

// What a queued job waits for, in the order in which it passes them.
const (
	ForJobs    Wait = "jobs"    // those named in After
	ForTurn    Wait = "turn"    // an earlier job on the same path
	ForBackoff Wait = "backoff" // the time in Due
	ForProbe   Wait = "survey"  // the steward, to learn the file's size and state; stored data says "survey"
	ForRecall  Wait = "recall"  // the scheduler, to admit the recall of its file
	ForSlot    Wait = "slot"    // a slot and its space
)

// What a tree job waits for in place of ForProbe, ForRecall and ForSlot. It stays queued until it ends.
const (
	ForListing     Wait = "listing"     // the steward, to list the tree and submit the members
	ForRoom        Wait = "room"        // the limits on queued jobs, to let the listing go on
	ForMembers     Wait = "members"     // the jobs of its files
	ForDirectories Wait = "directories" // the steward, to finish the directories
)

// What a finished job may still wait for.
const (
	ForDeletion Wait = "deletion" // of its source
	ForSweep    Wait = "sweep"    // of its temporary files
)

// An Action is something that a user does to a job.
type Action string

// The actions.
const (
	Cancel Action = "cancel"
	Hold   Action = "hold"
	Resume Action = "resume"
	Retry  Action = "retry"
	Boost  Action = "boost"
)
