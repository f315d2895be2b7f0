package fes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
	"gridms/queue/job"
)

// A route lists every path from one of a node's configured directories down to a file.
type route struct {
	levels []string // the configured directory first, the file last

	// Set by statRoutes.
	found   int            // how many of the levels exist
	deepest sftpwire.Attrs // of the last level that exists
}

func (r *route) path() string   { return r.levels[len(r.levels)-1] }
func (r *route) dirs() []string { return r.levels[:len(r.levels)-1] }
func (r *route) exists() bool   { return r.found == len(r.levels) }

// isConfigured reports whether the route ends in one of the node's configured directories.
func (r *route) isConfigured() bool { return len(r.levels) == 1 }

// child returns the route to p, which is a name in the directory in which r ends.
func (r *route) child(p string) *route { return &route{levels: append(slices.Clip(r.levels), p)} }

// confine returns the route to p, if p lies within the node's paths.
func (n Node) confine(p string) (*route, error) {
	levels, err := direct.Confine(n.Paths, p)
	return &route{levels: levels}, err
}

// statRoutes stats every level of the routes in one round trip, and refuses symbolic
// links. It changes nothing, so it is safe to repeat.
func statRoutes(client *sftp3.Client, routes ...*route) error {
	return cmp.Or(cmp.Or(statEachRoute(client, routes)...), client.Err())
}

// statEachRoute is statRoutes with an error for each route.
func statEachRoute(client *sftp3.Client, routes []*route) []error {
	requests, ofRoute := routeRequests(routes)
	replies, errs := client.Batch(requests...), make([]error, len(routes))
	for i, r := range routes {
		errs[i] = r.record(ofRoute(r, replies))
	}
	return errs
}

// routeRequests returns the requests that stat every level of the routes. It asks only once about a directory
// that several routes share. From the replies, ofRoute picks the one for each level of a route.
func routeRequests(routes []*route) (requests []sftp3.Request, ofRoute func(*route, []sftp3.Reply) []sftp3.Reply) {
	type statKey struct {
		path string
		top  bool // the configured directory may be a link
	}
	asked := map[statKey]int{}
	for _, r := range routes {
		for i, level := range r.levels {
			if _, ok := asked[statKey{level, i == 0}]; ok {
				continue
			}
			asked[statKey{level, i == 0}] = len(requests)
			if i == 0 {
				requests = append(requests, sftp3.Stat(level))
			} else {
				requests = append(requests, sftp3.Lstat(level))
			}
		}
	}
	return requests, func(r *route, replies []sftp3.Reply) []sftp3.Reply {
		own := make([]sftp3.Reply, len(r.levels))
		for i, level := range r.levels {
			own[i] = replies[asked[statKey{level, i == 0}]]
		}
		return own
	}
}

// record sets r.found and r.deepest from replies, which holds a stat of each level.
func (r *route) record(replies []sftp3.Reply) error {
	r.found = 0
	for i, reply := range replies {
		missing := errors.Is(reply.Err, sftpwire.NoSuchFile)
		switch {
		case reply.Err != nil && !missing:
			return classify("look at "+r.levels[i], reply.Err)
		case !missing && reply.Attrs.Kind == 0:
			return fmt.Errorf("the SFTP server does not say whether %s is a file, a directory or a link", r.levels[i])
		case i == 0 && reply.Attrs.Kind != syscall.S_IFDIR:
			return fmt.Errorf("the configured directory %s is not there; see whether its disk is mounted", r.levels[0])
		case missing:
			return nil
		case reply.Attrs.Kind == syscall.S_IFLNK:
			return direct.CheckRegular(r.levels[i], reply.Attrs.Kind)
		}
		r.found, r.deepest = i+1, reply.Attrs
		if reply.Attrs.Kind != syscall.S_IFDIR {
			break
		}
	}
	return nil
}

// checkRegular returns nil if the route ends in a regular file.
func (r *route) checkRegular() error {
	if !r.exists() {
		return job.Errorf(job.ErrNotFound, "no such file")
	}
	return direct.CheckRegular(r.path(), r.deepest.Kind)
}

// checkDir returns nil if the route ends in a directory.
func (r *route) checkDir() error {
	switch {
	case !r.exists():
		return job.Errorf(job.ErrNotFound, "no such file")
	case r.deepest.Kind != syscall.S_IFDIR:
		return direct.NotDir(r.path())
	}
	return nil
}

// info describes the regular file in which the route ends.
func (r *route) info() (Info, error) {
	if err := r.checkRegular(); err != nil {
		return Info{}, err
	}
	return describe(r.deepest)
}

func describe(a sftpwire.Attrs) (Info, error) {
	if a.Kind == 0 || a.Size == nil || a.ModTime.IsZero() {
		return Info{}, errors.New("the SFTP server does not give a file's type, size and time of change")
	}
	return direct.NewInfo(a.Kind, *a.Size, a.ModTime, *a.Mode), nil
}

// checkSize returns nil unless the file is known to have fewer than size bytes.
func (r *route) checkSize(size int64) error {
	if r.deepest.Size != nil && *r.deepest.Size < size {
		return direct.TooShort(size)
	}
	return nil
}

// checkNameFree returns nil if a new file could take the route's name.
func (r *route) checkNameFree() error {
	switch {
	case r.exists() && r.deepest.Kind == syscall.S_IFREG:
		return job.Errorf(job.ErrConflict, "%s exists already", r.path())
	case r.exists():
		return r.checkRegular()
	case r.deepest.Kind != syscall.S_IFDIR:
		return direct.NotDir(r.levels[r.found-1])
	}
	return nil
}

// classify turns an SFTP status into an error for users, with a job.Code if one fits. Others pass unchanged.
func classify(action string, err error) error {
	status, ok := errors.AsType[*sftp3.Status](err)
	switch {
	case !ok:
		return err
	case status.Code == sftpwire.PermissionDenied:
		return job.Errorf(job.ErrDenied, "permission denied: the login account may not %s", action)
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}
