package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"gridms/queue"
	"gridms/queue/job"
)

const (
	// The most jobs that --after may name, for one job and for a --batch list. The second limit is low
	// because the ledger checks every job of the list against every --after job, in one log entry.
	maxAfter     = 1000
	maxAfterList = 10

	// statPathsTimeout is the time that one submission may spend in statPaths. Each path adds
	// statPathsCredit to the time left, so a fast disk gets through a whole list. Running out is harmless:
	// the mover refuses links anyway, and the leader stats every path that was not seen to be vacant.
	statPathsTimeout = time.Second
	statPathsCredit  = 100 * time.Microsecond
)

// admit runs every check that can refuse a submission. vacant[i] means that request i's path does not exist.
func (c Jobs) admit(ctx context.Context, r rights, sub Submission) (vacant []bool, err error) {
	adding := map[job.Lane]int{}
	after := map[job.ID]bool{}
	timeout := statPathsTimeout
	for chunk, err := range r.chunks(sub.Requests) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		start := time.Now()
		seen, err := c.archive.statPaths(ctx, chunk, timeout)
		if err != nil {
			return nil, err
		}
		if timeout -= time.Since(start); timeout > 0 {
			timeout = min(timeout+time.Duration(len(seen))*statPathsCredit, statPathsTimeout)
		}
		vacant = append(vacant, seen...)
		for i, req := range chunk.requests {
			if err := c.archive.checkRequestNames(req); err != nil {
				return nil, atLine(chunk.lines[i], err)
			}
			if req.Kind == job.Remove && req.Recursive {
				if _, err := c.removablePath(req.Path); err != nil {
					return nil, err
				}
			}
			adding[laneOf(req)]++
			for _, id := range req.After {
				after[id] = true
			}
		}
	}
	if len(vacant) == 0 {
		return nil, job.Errorf(job.ErrUsage, "there is nothing to submit")
	}
	if len(vacant) > 1 && len(after) > maxAfterList {
		return nil, job.Errorf(job.ErrUsage, "with --batch, --after takes at most %d jobs", maxAfterList)
	}
	if err := c.checkAfter(ctx, after); err != nil {
		return nil, err
	}
	if c.archive.queue.Admit(adding) != nil {
		return vacant, c.admitRepeats(ctx, r, sub)
	}
	return vacant, nil
}

// admitRepeats checks the limits on queued jobs again, counting only the requests that have no job
// yet. A repeated request or a poll adds no job, and must succeed even when the queue is full.
func (c Jobs) admitRepeats(ctx context.Context, r rights, sub Submission) error {
	adding, n := map[job.Lane]int{}, 0
	for chunk, err := range r.chunks(sub.Requests) {
		if err != nil {
			return err
		}
		tickets, err := c.archive.queue.Submit(ctx, queue.Submission{Token: sub.token(n), Requests: chunk.requests, Poll: sub.Poll, JoinOnly: true})
		if err != nil {
			return err
		}
		for i, t := range tickets {
			if t.ID == 0 {
				adding[laneOf(chunk.requests[i])]++
			}
		}
		n += len(tickets)
	}
	if len(adding) == 0 {
		return nil
	}
	return c.archive.queue.Admit(adding)
}

func laneOf(req job.Request) job.Lane { return (&job.Job{Request: req, State: job.Queued}).Lane() }

func (c Jobs) checkAfter(ctx context.Context, ids map[job.ID]bool) error {
	if len(ids) == 0 {
		return nil
	}
	if len(ids) > maxAfter {
		return job.Errorf(job.ErrUsage, "--after takes at most %d jobs", maxAfter)
	}
	v, err := c.Current(ctx)
	if err != nil {
		return err
	}
	for id := range ids {
		if _, err := v.Job(id); err != nil {
			return fmt.Errorf("--after: %w", err)
		}
	}
	return nil
}

// statPaths refuses paths that lead through a link, and reports which paths do not exist. If
// this DM's disk is slow or not mounted, nothing is refused, because another DM may run the job.
func (a *Archive) statPaths(ctx context.Context, c chunk, timeout time.Duration) (vacant []bool, err error) {
	vacant = make([]bool, len(c.requests))
	if timeout <= 0 {
		return vacant, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, _ := readDisk(ctx, a.diskReads, func() (answers []error, _ error) {
		// A list often fills a new directory. Once that is found missing, the paths in it need no stat.
		var checkedDir, missingDir string
		for i := 0; i < len(c.requests) && ctx.Err() == nil; i++ {
			p := c.requests[i].Path
			if missingDir != "" && job.Within(p, missingDir) {
				answers = append(answers, job.ErrNotFound)
				continue
			}
			_, err := a.disk.Stat(p)
			answers = append(answers, err)
			if errors.Is(err, job.ErrNotFound) && i > 0 && path.Dir(p) != checkedDir {
				checkedDir = path.Dir(p)
				if _, err := a.disk.Stat(checkedDir); errors.Is(err, job.ErrNotFound) {
					missingDir = checkedDir
				}
			}
		}
		return answers, nil
	})
	for i, err := range answers {
		if errors.Is(err, job.ErrDenied) {
			return nil, atLine(c.lines[i], err)
		}
		vacant[i] = errors.Is(err, job.ErrNotFound)
	}
	return vacant, nil
}
