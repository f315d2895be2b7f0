package ledger

import "gridms/queue/job"

// This file is the positional layout of format 2 and of log entries of level 1.
// It is frozen: a new field goes into the tagged records only, and is dropped here.

// identity packs what two requests must share to be served by one job.
func (p *packer) identity(r *job.Request) {
	text(p, &r.Kind)
	text(p, &r.User)
	text(p, &r.Path)
	text(p, &r.FES)
	text(p, &r.FESPath)
	optional(p, &r.WantSize, number)
	optional(p, &r.WantSum, number)
	p.flags(&r.UntilTape, &r.DeleteSource, &r.Replace, &r.Keep, &r.Attached)
	number(p, &r.Pin)
	text(p, &r.Entry)
	list(p, &r.After, number)
	text(p, &r.To)
}

func (p *packer) request(r *job.Request) {
	p.identity(r)
	text(p, &r.Group)
	text(p, &r.Class)
	text(p, &r.Name)
	p.flags(&r.Hold, &r.Vacant)
	number(p, &r.Lease)
	text(p, &r.Client.Node)
	text(p, &r.Client.Session)
	text(p, &r.Client.Handle)
}

func (p *packer) job(j *job.Job) {
	number(p, &j.ID)
	p.request(&j.Request)
	text(p, &j.State)
	text(p, &j.Wait)
	number(p, &j.Boost)
	list(p, &j.Awaits, number)
	number(p, &j.Turn)
	optional(p, &j.Size, number)
	p.flags(&j.Present, &j.Active, &j.Committed, &j.Polled, &j.Told)
	number(p, &j.Attempts)
	number(p, &j.Failures)
	number(p, &j.Setbacks)
	text(p, &j.Node)
	list(p, &j.TempFiles, number)
	optional(p, &j.Checkpoint, (*packer).checkpoint)
	optional(p, &j.Result, (*packer).result)
	optional(p, &j.Error, (*packer).failure)
	text(p, &j.Note)
	list(p, &j.History, (*packer).event)
	number(p, &j.Recalled)
	p.time(&j.Submitted)
	p.time(&j.Started)
	p.time(&j.Finished)
	p.time(&j.Due)
	p.time(&j.Expires)
}

func (p *packer) checkpoint(c *job.Checkpoint) {
	number(p, &c.Attempt)
	p.flags(&c.Shared, &c.Fresh)
	number(p, &c.Offset)
	number(p, &c.Sum)
	number(p, &c.CRC32C)
	number(p, &c.Size)
	p.time(&c.ModTime)
}

func (p *packer) result(r *job.Result) {
	number(p, &r.Size)
	number(p, &r.Sum)
	p.time(&r.ModTime)
	text(p, &r.Remote.FES)
	text(p, &r.Remote.Path)
	p.time(&r.Remote.ModTime)
	number(p, &r.Remote.CRC32C)
	p.flags(&r.Remote.Fresh)
}

func (p *packer) failure(e *job.Error) {
	text(p, &e.Code)
	text(p, &e.Message)
}

func (p *packer) event(e *job.Event) {
	p.time(&e.At)
	text(p, &e.What)
}

func (p *packer) lane(l *job.Lane) {
	text(p, &l.State)
	text(p, &l.Wait)
	text(p, &l.Kind)
	text(p, &l.User)
	text(p, &l.Group)
	text(p, &l.Class)
	text(p, &l.FES)
	text(p, &l.Node)
	number(p, &l.Boost)
	number(p, &l.Bucket)
	p.flags(&l.Present)
}

func (p *packer) file(f *File) {
	text(p, &f.Path)
	text(p, &f.Phase)
	p.time(&f.Since)
	number(p, &f.Size)
	text(p, &f.FES)
	number(p, &f.Jobs)
	p.time(&f.Pin)
	p.flags(&f.Release, &f.Keep)
	p.time(&f.Evicted)
}

func (p *packer) submit(c *Submit) {
	text(p, &c.Token)
	p.flags(&c.Poll, &c.JoinOnly)
	list(p, &c.Avoid, number)
	series(p, &c.Requests, (*packer).request)
}

func (p *packer) ticket(t *Ticket) {
	number(p, &t.ID)
	text(p, &t.State)
	p.flags(&t.Joined, &t.Recheck, &t.Told)
}

func (p *packer) attempt(a *job.Attempt) {
	number(p, &a.Job)
	number(p, &a.N)
}

func (p *packer) publish(c *Publish) {
	p.attempt(&c.Attempt)
	p.result(&c.Result)
}

func (p *packer) report(c *Report) {
	p.attempt(&c.Attempt)
	optional(p, &c.Result, (*packer).result)
	optional(p, &c.Err, (*packer).failure)
	p.flags(&c.Offline, &c.Unreachable, &c.Stuck)
	list(p, &c.TempFiles, number)
	number(p, &c.Retry.Limit)
	number(p, &c.Retry.Backoff)
}
