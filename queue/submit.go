package queue

import (
	"context"
	"slices"

	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

const (
	// Chunk is the most jobs that one call may name.
	Chunk = ledger.Chunk

	// A Submission may hold MaxRequests requests. Its paths may total MaxPaths bytes, which the last
	// request may exceed. MaxRequests is above Chunk because creating a job costs less than changing one.
	MaxRequests = 5000
	MaxPaths    = 2 << 20

	// MaxActs is the most jobs in an Act. It is larger than the steward's Chunk, so that
	// cancelling a long list is faster than the steward's probing of it.
	MaxActs = 4 * Chunk
)

type (
	// Submission is some requests under one token.
	Submission = ledger.Submit
	// Ticket names the job that serves a request.
	Ticket = ledger.Ticket
	// Act is something that a user does to some jobs.
	Act = ledger.Act
	// Outcome says how an Act went for one job.
	Outcome = ledger.Outcome
)

// Submit accepts requests durably, and returns a ticket for each. After an error they may still
// have been accepted: submit again with the same Token to find out.
func (q *Queue) Submit(ctx context.Context, s Submission) ([]Ticket, error) {
	if s.Token == "" {
		s.Token = job.NewToken()
	}
	if err := q.overview.Load().noDisk(); err != nil {
		return nil, err
	}
	if !q.keepsOrigins() {
		s.Requests = slices.Clone(s.Requests)
		for i := range s.Requests {
			s.Requests[i].Origin = nil
		}
	}
	var tickets []Ticket
	err := q.Propose(ctx, &s, &tickets)
	return tickets, err
}

// keepsOrigins reports whether every DM is new enough to keep job.Terms.Origin. Until then
// requests go without it, since they must not be refused.
func (q *Queue) keepsOrigins() bool {
	withOrigin := job.Request{Terms: job.Terms{Origin: new(job.Origin)}}
	known, _ := q.AllKnow(&ledger.Submit{Requests: []job.Request{withOrigin}}) // false after an error
	return known
}

// Collect records that a poll has received the success of these jobs, so that the next poll
// checks their files thoroughly.
func (q *Queue) Collect(ctx context.Context, ids []job.ID) error {
	for part := range slices.Chunk(ids, Chunk) {
		if err := q.Propose(ctx, &ledger.Collect{IDs: part}, nil); err != nil {
			return err
		}
	}
	return nil
}

// Admit returns an error if adding these numbers of jobs, by lane, would exceed a limit on queued jobs.
func (q *Queue) Admit(adding map[job.Lane]int) error {
	return q.Census().Admit(q.Settings().Policy, adding)
}

// Act cancels, holds, resumes, retries or boosts jobs.
func (q *Queue) Act(ctx context.Context, a Act) ([]Outcome, error) {
	var outcomes []Outcome
	err := q.Propose(ctx, &a, &outcomes)
	return outcomes, err
}

// Preview returns the outcomes that Act would have now, by this DM's replica. It changes nothing.
func (q *Queue) Preview(a Act) []Outcome {
	outcomes := make([]Outcome, len(a.IDs))
	for i, id := range a.IDs {
		if j, err := q.Job(id); err != nil {
			outcomes[i] = Outcome{ID: id, Err: job.AsError(err)}
		} else {
			outcomes[i] = a.Preview(&j)
		}
	}
	return outcomes
}

// Pause stops the jobs in scope from starting, or lifts that pause if on is false.
func (q *Queue) Pause(ctx context.Context, scope sched.Pause, on bool) error {
	return q.Propose(ctx, &ledger.Pause{Scope: scope, On: on}, nil)
}

// BoostFES sets the boost of all jobs of a FES node, present and future.
func (q *Queue) BoostFES(ctx context.Context, fes string, boost int) error {
	return q.Propose(ctx, &ledger.BoostFES{FES: fes, Boost: boost}, nil)
}
