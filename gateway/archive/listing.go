package archive

import (
	"context"
	"iter"

	"gridms/queue/job"
)

const (
	// maxListings is how many long listings of jobs a DM sends at once.
	maxListings = 256

	// shortListing is the most jobs of a listing that does not count against maxListings.
	shortListing = 100
)

// List is Jobs for a caller that sends each job to a client, and so may be blocked for any time. If the
// listing is long and the DM already sends too many, List yields only an error.
func (v *View) List(ctx context.Context, f job.Filter) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		next, stop := iter.Pull2(v.Jobs(ctx, f))
		defer stop()
		var first []job.Job
		for len(first) <= shortListing {
			j, err, ok := next()
			if err != nil {
				yield(job.Job{}, err)
				return
			}
			if !ok {
				break
			}
			first = append(first, j)
		}
		if len(first) > shortListing {
			release, ok := v.archive.listings.Take(v.rights.Name, v.rights.Role == Admin, maxListings)
			if !ok {
				yield(job.Job{}, job.Errorf(job.ErrUnavailable,
					"this DM sends too many listings of over %d jobs: the limit is %d, and no one user gets all; repeat the command later",
					shortListing, maxListings))
				return
			}
			defer release()
		}
		for _, j := range first {
			if !yield(j, nil) {
				return
			}
		}
		for {
			if j, err, ok := next(); !ok || !yield(j, err) {
				return
			}
		}
	}
}
