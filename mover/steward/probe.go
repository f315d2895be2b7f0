package steward

import (
	"context"
	"errors"
	"slices"
	"time"

	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/tape"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

const (
	// A probe reports what it has after probeTime, so that the first jobs of a long list start early. It covers
	// at least minProbe jobs, because on a slow link smaller batches could not keep the transfers supplied.
	probeTime = 100 * time.Millisecond
	minProbe  = 32

	// maxRetriesSpent is how many jobs use up a retry each time that a node drops the
	// connection or stalls. The other jobs keep theirs, so a sick node does not fail a deep queue.
	maxRetriesSpent = 4
)

// probeStores learns the size of each job's source, and whether its destination exists. It returns false
// if the caller should pause before the next chunk, because something was unreachable or unavailable.
func (s *Steward) probeStores(ctx context.Context, node string, jobs []job.Job) bool {
	if _, down := s.cfg.Queue.Census().OutageOf(node); down {
		// A store whose size is given needs no login here, and another DM may be able to run it.
		if jobs = slices.DeleteFunc(jobs, func(j job.Job) bool { return j.WantSize == nil }); len(jobs) == 0 {
			s.awaitFES(ctx, node)
			return true
		}
	}
	sources := &sources{pool: s.cfg.FES, node: node}
	defer sources.close()

	var findings []ledger.Finding
	ok, began := true, time.Now()
	for i := 0; i < len(jobs) && ok && (i < minProbe || time.Since(began) < probeTime); i++ {
		f, err := s.probeStore(&jobs[i], func() (int64, error) { return sources.size(ctx, jobs[i:]) })
		err = fes.NameDM(err, s.cfg.Queue.Node())
		f.Err, f.Unreachable = job.AsError(err), errors.Is(err, fes.ErrUnreachable)
		if err == nil {
			f.Err = job.AsError(s.needHSM(&jobs[i], f.Size)) // the other stores go on without a pause
		}
		f.NoLogin = s.noLogin(err)
		findings = append(findings, f)
		ok = !f.Unreachable && !errors.Is(err, job.ErrUnavailable)
		if f.Unreachable && f.NoLogin == nil {
			for _, j := range jobs[i+1 : min(len(jobs), i+maxRetriesSpent)] {
				findings = append(findings, ledger.Finding{ID: j.ID, Err: f.Err})
			}
		}
	}
	return s.report(ctx, findings) && ok
}

func (s *Steward) probeStore(j *job.Job, sourceSize func() (int64, error)) (ledger.Finding, error) {
	f := ledger.Finding{ID: j.ID}
	// Remove the temporary files of earlier attempts now. The next attempt would do
	// it too, but may need that very space in order to start.
	for _, n := range j.TempFiles {
		if j.Checkpoint != nil && j.Checkpoint.Attempt == n {
			continue
		}
		if _, err := s.cfg.Disk.Fence(j.Path, job.Attempt{Job: j.ID, N: n}); err != nil {
			return f, err
		}
		f.Swept = append(f.Swept, n)
	}
	old, err := s.cfg.Mover.Stat(j.Path)
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		return f, err
	}
	taken := err == nil
	f.Present = taken && !j.Replace && !old.Damaged() // a repair needs space
	if j.WantSize != nil {
		f.Size = *j.WantSize
		return f, nil
	}
	f.Size, err = sourceSize()
	if taken && j.DeleteSource && errors.Is(err, job.ErrNotFound) {
		f.Size, err = old.Size, nil // the attempt will see whether this is a repeat
	}
	return f, err
}

// needHSM gives job.ErrUnavailable if the HSM is down and the store j, whose source has this size, must be compared
// with an archived file. The job then waits without a slot, since its attempt could only fail.
func (s *Steward) needHSM(j *job.Job, size int64) error {
	if s.cfg.Tape.Down() == nil || size == 0 {
		return nil
	}
	if old, err := s.cfg.Mover.Stat(j.Path); err != nil || old.Size != size || old.Damaged() {
		return nil
	}
	return job.Errorf(job.ErrUnavailable, `%s exists, and cannot be compared while the HSM does not answer; see "status"`, j.Path)
}

// probeReads learns the size of each archived file, and whether it is on disk.
func (s *Steward) probeReads(ctx context.Context, jobs []job.Job) bool {
	findings := make([]ledger.Finding, len(jobs))
	var filled []int // the jobs whose files may be offline
	var paths []string
	var infos []disk.Info
	for i := range jobs {
		j := &jobs[i]
		info, err := s.cfg.Mover.Stat(j.Path)
		if err == nil && !info.Mode.IsRegular() {
			err = job.Errorf(job.ErrUsage, "%s is a directory or a device, not a file", j.Path)
		}
		findings[i] = ledger.Finding{ID: j.ID, Size: info.Size, Err: job.AsError(err)}
		if err == nil && info.Size > 0 {
			filled = append(filled, i)
			paths, infos = append(paths, j.Path), append(infos, info)
		}
	}
	keys, errs := s.cfg.Tape.Keys(ctx, paths, infos)
	for n, err := range errs {
		i := filled[n]
		if errors.Is(err, tape.ErrOffline) {
			findings[i].Offline, findings[i].Tape = true, keys[n]
			findings[i].WhollyOffline = jobs[i].FromTape && !errors.Is(err, tape.ErrPartlyOffline)
			err = s.cfg.Mover.WorthRecalling(&jobs[i], infos[n])
		}
		findings[i].Err = job.AsError(err)
	}
	hindered := func(f ledger.Finding) bool { return f.Err != nil && f.Err.Code == job.ErrUnavailable }
	return s.report(ctx, findings) && !slices.ContainsFunc(findings, hindered)
}

func (s *Steward) report(ctx context.Context, findings []ledger.Finding) bool {
	c := &ledger.Probe{Findings: findings, Retry: s.cfg.Queue.Retry()}
	if known, _ := s.cfg.Queue.AllKnow(c); !known {
		for i := range findings {
			findings[i].Tape = job.TapeKey{} // some DM is too old to store tape keys
		}
	}
	return ctx.Err() == nil && s.propose(ctx, c)
}
