// Package archive decides what one caller may do, and does it. Every door of
// the gateway goes through a Caller: no other part of it touches the queue,
// the disk or the mover.
package archive

import (
	"context"
	"net/netip"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"gridms/etc"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/job"
)

// These limit the goroutines that a hung disk can block. Rechecks of finished jobs (see recheck) have a
// separate limit, because they also wait for FES nodes, and a slow node must not delay other submissions.
const (
	maxDiskReads = 32
	maxRechecks  = 1024
	maxTreeReads = 64
)

// An Archive gives access to this DM's queue, disk and mover, subject to the rights in the config.
type Archive struct {
	queue *queue.Queue
	disk  *disk.Disk
	mover *mover.Mover
	site  atomic.Pointer[site]

	diskReads, rechecks *semaphore.Weighted // for readDisk
	treeReads           *semaphore.Weighted // for readTree
	listings            etc.Places          // for View.List
	calls               calls
	held                atomic.Int64 // bytes, by all MemoryBudgets
}

// New returns an Archive that enforces cfg. It validates and applies cfg as Reload does.
func New(cfg Config, q *queue.Queue, d *disk.Disk, m *mover.Mover) (*Archive, error) {
	a := &Archive{queue: q, disk: d, mover: m, diskReads: semaphore.NewWeighted(maxDiskReads), rechecks: semaphore.NewWeighted(maxRechecks)}
	a.treeReads = semaphore.NewWeighted(maxTreeReads)
	a.site.Store(&site{})
	if err := a.Reload(cfg); err != nil {
		return nil, err
	}
	return a, nil
}

// Reload replaces the rules, also for callers that are connected. On an error
// the old ones stay. It spends up to five seconds on resolving the addresses
// of the FES nodes.
func (a *Archive) Reload(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	a.site.Store(newSite(cfg, a.site.Load()))
	return nil
}

// IsTopDirectory reports whether dir is one of the configured paths of a user or a group.
func (a *Archive) IsTopDirectory(dir string) bool {
	s := a.site.Load()
	var tops []string
	for _, u := range s.users {
		tops = append(tops, u.Paths...)
	}
	for _, g := range s.groups {
		tops = append(tops, g.Paths...)
	}
	return slices.ContainsFunc(tops, func(top string) bool { return path.Clean(top) == dir })
}

// A Caller is an authenticated user. Its rights are looked up at each use. It is safe for concurrent use.
type Caller struct {
	archive *Archive
	name    string
	from    netip.Addr
	origin  *job.Origin // set by WithOrigin
	local   Role        // set for a system account, which has no [[user]] table
	dir     string      // set by In

	auditor Auditor // may be nil
	command string
}

// Caller returns the configured user who calls from the given address, or
// ErrDenied if there is no such user.
func (a *Archive) Caller(user string, from netip.Addr) (*Caller, error) {
	c := &Caller{archive: a, name: user, from: etc.CanonicalAddr(from)}
	if _, err := c.rights(); err != nil {
		return nil, err
	}
	return c, nil
}

// WithOrigin returns a copy of c whose jobs record origin.
func (c *Caller) WithOrigin(origin *job.Origin) *Caller {
	known := *c
	known.origin = origin
	return &known
}

// Local returns a Caller for a system account of this DM, with role on the whole disk and every FES node.
func (a *Archive) Local(name string, role Role) *Caller {
	return &Caller{archive: a, name: name, local: role}
}

// A caller's operations are grouped into three types.
type (
	// Files reads and changes names, attributes and tape states. A Session moves data.
	Files struct{ *Caller }
	// Jobs submits jobs, waits for them and acts on them. A View reads them.
	Jobs struct{ *Caller }
	// Administration changes the schedule and the cluster, if the caller is an admin.
	Administration struct{ *Caller }
)

// Files returns what the caller may do with files.
func (c *Caller) Files() Files { return Files{c} }

// Jobs returns what the caller may do with jobs.
func (c *Caller) Jobs() Jobs { return Jobs{c} }

// Administration returns what the caller may do with the site.
func (c *Caller) Administration() Administration { return Administration{c} }

// Name returns the caller's login name.
func (c *Caller) Name() string { return c.name }

// Role returns the caller's role, or ErrDenied if the user has been removed.
func (c *Caller) Role() (Role, error) {
	r, err := c.rights()
	return r.Role, err
}

var errDiskHangs = job.Errorf(job.ErrUnavailable, "the shared disk does not answer on this DM; try another")

// readDisk runs f, which reads the disk, and stops waiting for it when ctx ends. A system call
// on a hung file system cannot be interrupted, so f may outlive readDisk. f then keeps its
// place in limit until the disk answers.
func readDisk[T any](ctx context.Context, limit *semaphore.Weighted, f func() (T, error)) (none T, _ error) {
	if limit.Acquire(ctx, 1) != nil {
		return none, errDiskHangs
	}
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer limit.Release(1)
		defer OnPanic(ctx, "a read of the disk panicked", func(any) {
			err = job.Errorf(job.ErrFailed, "internal error; the log of this DM says more")
		})
		result, err = f()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, errDiskHangs
	}
}
