package ledger

import (
	"time"

	"gridms/queue/job"
)

const (
	// firstStep is the bytes reserved for an upload that declares no size.
	firstStep = 1 << 20

	// placeKept is how long after a Detach the same request gets its old job back, with its age.
	placeKept = time.Hour
)

// Attach creates a job whose data an scp, SFTP or GridFTP client carries. Its reply is the job's ID.
type Attach struct {
	Request job.Request `json:"request"`
	Ceiling int64       `json:"ceiling"` // as in a Plan
}

func (c *Attach) kind() (string, int) { return "attach", levelOfRequest(&c.Request) }

func (c *Attach) apply(t *tx) any {
	r, token := c.Request, []byte(c.Request.Client.Handle)
	if id := one[job.ID](t.View, "SELECT job FROM token WHERE hash = ?", token); id != 0 {
		return id
	}
	if t.site.Sessions[r.Client.Session] > 0 { // the job cannot wait for giveWay: see below
		t.cancelIdleScrub(r.Path)
		t.cancelIdleScrub(r.To)
	}
	id := identity(&r)
	j := t.latest(&r, id, false)
	if j != nil && j.State == job.Cancelled && j.Error.Code == job.ErrUnavailable && t.now.Sub(j.Finished) < placeKept {
		j.Terms = r.Terms
		t.addEvent(j, "the client is back")
		t.revive(j)
	} else {
		j = t.accept(r, id)
		t.advance(j)
	}
	if j.Kind == job.Store && j.Size == nil {
		j.Size = new(int64(firstStep))
	}

	// A session that already has a slot would block it by waiting, so its job starts now or fails.
	if t.site.Sessions[r.Client.Session] > 0 {
		t.save(j)
		switch {
		case t.site.Members[r.Client.Node].Draining:
			t.finish(j, job.Failed, cannotWait(j, "cannot start while "+r.Client.Node+" is draining"))
		case t.site.Paused(j.Lane()):
			t.finish(j, job.Failed, cannotWait(j, "is held back by a pause"))
		case j.Wait == job.ForTurn:
			t.finish(j, job.Failed, cannotWait(j, "is in use by another job"))
		case j.Space() > 0 && j.Space() > c.Ceiling-t.site.Promised:
			t.finish(j, job.Failed, cannotWait(j, "does not fit on the disk now"))
		default:
			t.start(j, r.Client.Node)
		}
	}
	t.save(j)
	t.exec("INSERT INTO token VALUES (?, ?, x'')", token, int64(j.ID))
	return j.ID
}

func cannotWait(j *row, why string) *job.Error {
	return errorf(job.ErrUnavailable, "%s %s; ask for it again when this session has no other file open", j.Path, why)
}

// Grow enlarges the reservation of an upload that declared no size. Its reply is the size that
// the upload may now reach: Want if there is room, else Need, else its current size.
type Grow struct {
	Attempt job.Attempt `json:"attempt"`
	Need    int64       `json:"need"`
	Want    int64       `json:"want"`
	Ceiling int64       `json:"ceiling"` // as in a Plan
}

func (*Grow) kind() (string, int) { return "grow", 1 }

func (c *Grow) apply(t *tx) any {
	j := t.current(c.Attempt)
	if j == nil {
		return 0
	}
	for _, size := range []int64{c.Want, c.Need} {
		if more := size - j.Bytes(); j.Bytes() < c.Need && more <= c.Ceiling-t.site.Promised {
			j.Size = &size
			t.save(j)
		}
	}
	return j.Bytes()
}

// Detach ends the job of a client that has stopped waiting. If the client asks
// again soon, it gets the same job back, and so keeps its age.
type Detach struct {
	ID     job.ID `json:"id"`
	Handle string `json:"handle"`
	Why    string `json:"why"`
}

func (*Detach) kind() (string, int) { return "detach", 1 }

func (c *Detach) apply(t *tx) any {
	j := t.load(c.ID)
	if j == nil || j.Client.Handle != c.Handle || j.Active || j.State.Finished() {
		return nil
	}
	if f := t.File(j.Path); j.Kind.Reads() && f.Phase != "" {
		f.keepFor(&j.Job) // or the file would be released before the client asks again
		t.want(&f)
	}
	t.finish(j, job.Cancelled, errorf(job.ErrUnavailable, "%s", c.Why))
	t.save(j)
	return nil
}
