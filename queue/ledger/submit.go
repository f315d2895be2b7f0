package ledger

import (
	"bytes"
	"slices"

	"gridms/queue/job"
)

// Submit accepts requests. Its reply is a Ticket for each.
type Submit struct {
	// Token is the request's id. The same requests under the same token get the same jobs,
	// whatever their state is by then.
	Token    string        `cbor:"1,keyasint,omitempty"`
	Requests []job.Request `cbor:"2,keyasint,omitempty"`

	// Poll lets a request also join a finished job: one that succeeded, or one whose failure no
	// poll has received yet.
	Poll bool `cbor:"3,keyasint,omitempty"`

	// Avoid lists jobs that the requests must not join, because their results no longer hold.
	Avoid []job.ID `cbor:"4,keyasint,omitempty"`

	// JoinOnly makes no new job: the ticket of a request that needs one has ID 0.
	// It lets repeats and polls through to a queue that is at its limit. The exception is the repeat of an
	// unfinished tree job: it gets its new job, because the tree's own members may be what fills the queue.
	JoinOnly bool `cbor:"5,keyasint,omitempty"`
}

// A Ticket names the job that serves a request.
type Ticket struct {
	ID     job.ID    `cbor:"1,keyasint,omitempty"`
	State  job.State `cbor:"2,keyasint,omitempty"`
	Joined bool      `cbor:"3,keyasint,omitempty"`

	// Recheck says that the job did its work before this request came. The
	// caller must make sure that the work still holds, or submit again with Avoid.
	Recheck bool `cbor:"4,keyasint,omitempty"`

	// Told says that an earlier caller has had the outcome.
	Told bool `cbor:"5,keyasint,omitempty"`
}

func (c *Submit) kind() (string, int) {
	level := BaseLevel
	for i := range c.Requests {
		level = max(level, levelOfRequest(&c.Requests[i]))
	}
	return "submit", level
}

func (c *Submit) apply(t *tx) any {
	identities, token := c.identify()
	tickets := first(docs[[]Ticket](t.View, "SELECT doc FROM token WHERE hash = ?", token[:]))
	if tickets != nil {
		for i := range tickets {
			if j, ok := t.Job(tickets[i].ID); ok {
				tickets[i].State = j.State
			}
		}
		return &tickets
	}

	var newest job.ID
	// A poll's token is stored only if the poll made a job or was told of a failure. Polls are
	// very frequent, and any other poll can safely be applied twice.
	remember := !c.Poll
	for i, r := range c.Requests {
		var ticket Ticket
		if j := c.joinable(t, r, identities[i]); j != nil {
			ticket = c.join(t, j, r)
		} else if !c.JoinOnly || t.unfinishedTree(&r, identities[i]) != nil {
			ticket = c.create(t, r, identities[i])
		}
		tickets = append(tickets, ticket)
		newest = max(newest, ticket.ID)
		remember = remember || !ticket.Joined || ticket.State.Finished() && !ticket.Recheck
	}
	if remember && newest != 0 && !slices.ContainsFunc(tickets, func(t Ticket) bool { return t.ID == 0 }) {
		t.exec("INSERT INTO token (hash, job, doc) VALUES (?, ?, ?)", token[:], int64(newest), t.doc(&tickets))
	}
	return &tickets
}

// latest returns the newest job with r's searchKey, or nil. id is r's identity.
func (t *tx) latest(r *job.Request, id []byte, poll bool) *row {
	found := t.newestWithKey(pathKey{r.Path, identityHash(searchKey(r, id, poll))})
	if found == 0 {
		return nil
	}
	if j := t.load(found); j != nil && bytes.Equal(identity(&j.Request), id) {
		return j
	}
	return nil
}

// joinable returns the job that r may join, if there is one.
func (c *Submit) joinable(t *tx, r job.Request, id []byte) *row {
	j := t.latest(&r, id, c.Poll)
	var ok bool
	switch {
	case j == nil || j.Parent != 0 || slices.Contains(c.Avoid, j.ID):
	case r.Name != "" && j.Name != "" && r.Name != j.Name:
		// Do not join: a caller that waits by r.Name would not find the job.
	case j.Recursive:
		ok = c.mayJoinTree(t, j)
	case j.State == job.Done:
		ok = c.Poll && !t.overtaken(&j.Job)
	case j.State.Finished():
		ok = c.Poll && j.Polled && !j.Told
	default:
		ok = c.Poll || !t.overtaken(&j.Job)
	}
	if !ok {
		return nil
	}
	return j
}

// overtaken reports whether a later job on one of j's paths will undo j's work. A repeat of j's
// request must run after that job, so it cannot join j. If 64 or more writers wait behind j, it
// returns true without checking them. At worst that creates a job which finds its work done.
func (t *tx) overtaken(j *job.Job) bool {
	const long = 64
	for _, c := range claims(j) {
		behind := column[job.ID](t.View, "SELECT job FROM turn WHERE path = ? AND writes = 1 AND place > ? LIMIT ?", c.path, j.Turn, long)
		if len(behind) == long {
			return true
		}
		for _, id := range behind {
			// A later job of the same kind without --replace does not change j's file.
			if later, _ := t.Job(id); later.Kind != j.Kind || later.Replace {
				return true
			}
		}
	}
	return false
}

func (c *Submit) join(t *tx, j *row, r job.Request) Ticket {
	ticket := Ticket{ID: j.ID, State: j.State, Joined: true, Recheck: j.State == job.Done && !j.Recursive}
	switch {
	case j.State == job.Done: // Collect sets Told, once the rest of the poll's list is done too
		ticket.Told = j.Told || !j.Polled
		j.Polled, j.Told = true, false
	case j.State.Finished():
		j.Told = !c.JoinOnly
	default:
		// Tickets are stored, and a replica of BaseLevel rechecks only stores.
		ticket.Recheck = j.Committed && (j.Kind == job.Store || j.Kind == job.Restore && t.site.Level > BaseLevel)
		j.Polled = j.Polled || c.Poll
		// The job keeps the longest lease that any of its callers asked for.
		j.Lease = max(j.Lease, r.Lease)
		if r.Lease == 0 { // no limit
			j.Lease = 0
		}
		t.renew(j, 0)
	}
	if j.Name == "" {
		j.Name = r.Name
	}
	t.save(j)
	return ticket
}

func (c *Submit) create(t *tx, r job.Request, id []byte) Ticket {
	key := searchKey(&r, id, c.Poll)
	if earlier := t.unfinishedTree(&r, id); earlier != nil && r.Name == "" {
		r.Name = earlier.Name // so that a cancel by name stops both jobs
	}
	j := t.accept(r, key)
	t.advance(j)
	j.Polled, j.Told = c.Poll, c.Poll && j.State.Finished()
	t.save(j)
	return Ticket{ID: j.ID, State: j.State}
}

// accept returns a new job for r, to be indexed under key: see searchKey.
func (t *tx) accept(r job.Request, key []byte) *row {
	t.site.LastID++
	j := new(row)
	j.ID, j.Request, j.State, j.Size, j.Awaits, j.Submitted = t.site.LastID, r, job.Queued, r.WantSize, r.After, t.now
	j.identity = identityHash(key)
	if r.Recursive && r.Name == "" {
		j.Name = "tree-" + j.ID.String()
	}
	if r.Hold {
		j.State = job.Held
	}
	t.addEvent(j, "submitted")
	t.renew(j, 0)
	return j
}

// Collect records that a poll has received the success of these jobs.
type Collect struct {
	IDs []job.ID
}

func (*Collect) kind() (string, int) { return "collect", 1 }

func (c *Collect) apply(t *tx) any {
	for _, id := range c.IDs {
		if j := t.load(id); j != nil && j.State == job.Done {
			j.Told = true
			t.save(j)
		}
	}
	return nil
}
