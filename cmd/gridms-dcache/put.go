package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gridms/queue/job"
)

// put stores a file and prints its URI. If it returns nil, the pool may drop
// its copy.
func (s *script) put(ctx context.Context) error {
	f, err := s.replica()
	if err != nil {
		return err
	}
	path, uri, err := s.layout.place(f)
	if err != nil {
		return err
	}
	store := request{job.Store, slices.Concat(f.expectations(), f.preferences()), []string{s.onFES(f.file), path}}
	store.flags = append(store.flags, "--until="+s.DCache.Until)
	if s.DCache.Replace {
		store.flags = append(store.flags, "--replace")
	}
	follow := s.attend
	if s.DCache.Poll {
		follow = s.poll
	}

	j, err := follow(ctx, store)
	if err == nil {
		err = f.checkResult(j)
	}
	if err == nil {
		err = f.checkDigests(ctx)
	}
	switch {
	case errors.Is(err, job.ErrMismatch):
		return hopeless{err, exitDamaged}
	case errors.Is(err, job.ErrConflict):
		return hopeless{err, exitConflict}
	case err != nil:
		return err
	}
	// dCache would take exit 0 without a URI for a flush, and never find the file.
	if _, err := fmt.Fprintln(s.stdout, uri); err != nil {
		return fmt.Errorf("%s is stored, but its URI could not be printed: %w", path, err)
	}
	if ctx.Err() != nil {
		return errTerminated // dCache has stopped reading
	}
	return nil
}
