package archive

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/sched"
)

const maxName = 200

// rights are what the site allows one caller at one moment.
type rights struct {
	User
	site   *site
	from   netip.Addr
	dir    string
	origin *job.Origin
}

func (c *Caller) rights() (rights, error) {
	s := c.archive.site.Load()
	u, ok := s.users[c.name]
	if c.local != "" {
		u = s.withDefaults(User{Name: c.name, Role: c.local, FES: []string{"*"}})
		for _, g := range s.groups {
			u.Groups = append(u.Groups, g.Name)
		}
	} else if !ok {
		return rights{}, job.Errorf(job.ErrDenied, "there is no user %q here", c.name)
	}
	return rights{u, s, c.from, c.dir, c.origin}, nil
}

// requireRole returns the caller's rights if it has one of the given roles.
func (c *Caller) requireRole(roles ...Role) (rights, error) {
	r, err := c.rights()
	switch {
	case err != nil || slices.Contains(roles, r.Role):
		return r, err
	case r.Role == Viewer:
		return r, job.Errorf(job.ErrDenied, "%s is a viewer, and may change nothing", r.Name)
	}
	return r, job.Errorf(job.ErrDenied, "only an admin may do this, and %s is a %s", r.Name, r.Role)
}

// sees reports whether the caller may see the jobs of the user owner.
func (r rights) sees(owner string) bool { return r.Role != Client || owner == r.Name }

// home returns the first of the user's paths, or "/" if it has none.
func (r rights) home() string {
	if len(r.Paths) == 0 {
		return "/"
	}
	return r.Paths[0]
}

// absolute returns the clean, absolute form of p. A relative p starts at the directory set by In, or else
// at the user's home. It avoids path.Join, which would remove a ".." before CleanPath can refuse it.
func (r rights) absolute(p string) (string, error) {
	if p == "" {
		return "", job.Errorf(job.ErrUsage, "the path is empty")
	}
	if !path.IsAbs(p) {
		p = cmp.Or(r.dir, r.home()) + "/" + p
	}
	return job.CleanPath(p)
}

// diskPath returns the clean form of p, if it is within the user's paths.
func (r rights) diskPath(p string) (string, error) {
	if name, _, ok := strings.Cut(p, ":/"); ok && r.site.fes[name] != nil {
		return "", job.Errorf(job.ErrUsage, "%s names a FES node where a path in the archive belongs; if it is such a path, write ./%s", p, p)
	}
	p, err := r.absolute(p)
	if err == nil && !within(p, r.Paths) {
		return "", job.Errorf(job.ErrDenied, "%s is outside the paths of %s (%s)", p, r.Name, listOrNone(r.Paths))
	}
	return p, err
}

// pathsOr returns a new slice that holds just dir, once checked, or all the user's paths if dir is empty.
func (r rights) pathsOr(dir string) ([]string, error) {
	if dir == "" {
		return slices.Clone(r.Paths), nil
	}
	dir, err := r.diskPath(dir)
	return []string{dir}, err
}

// fesPath checks that the user may reach p on the FES node name, and returns the node's name
// and the clean p. An empty name means the node that the caller connects from.
func (r rights) fesPath(name, p string) (_, _ string, err error) {
	if p, err = job.CleanPath(p); err != nil {
		return "", "", err
	}
	if name == "" {
		switch here := r.site.fesAt[r.from]; {
		case len(here) == 1:
			name = here[0]
		case len(here) > 1:
			return "", "", job.Errorf(job.ErrUsage, "%d FES nodes have your address, %s; name one, as in %s:%s", len(here), r.from, here[0], p)
		default:
			return "", "", job.Errorf(job.ErrUsage, "you do not call from a FES node; name one, as in FES:%s", p)
		}
	}
	if err := r.site.knowsFES(name); err != nil {
		return "", "", err
	}
	if !r.mayUseFES(name) {
		allowed := cmp.Or(strings.Join(r.FES, ", "), "the one it calls from")
		return "", "", job.Errorf(job.ErrDenied, "%s may not use the FES node %s, only %s", r.Name, name, allowed)
	}
	if open := r.site.fes[name].paths; !within(p, open) {
		return "", "", job.Errorf(job.ErrDenied, "%s:%s is outside the paths of that node (%s)", name, p, strings.Join(open, ", "))
	}
	if !within(p, r.FESPaths) {
		return "", "", job.Errorf(job.ErrDenied, "%s:%s is outside the fes_paths of %s (%s)", name, p, r.Name, listOrNone(r.FESPaths))
	}
	return name, p, nil
}

func (r rights) mayUseFES(fes string) bool {
	if len(r.FES) == 0 {
		return slices.Contains(r.site.fesAt[r.from], fes)
	}
	return slices.ContainsFunc(r.FES, func(pattern string) bool {
		ok, _ := path.Match(pattern, fes) // Validate has checked the pattern's syntax
		return ok
	})
}

// group returns the group that a job on p is accounted to: asked, if given; else the [[group]]
// with the longest path that contains p; else the user's first group.
func (r rights) group(asked, p string) (string, error) {
	if asked != "" {
		if !slices.Contains(r.Groups, asked) {
			return "", job.Errorf(job.ErrDenied, "%s is not in the group %q, only in %s", r.Name, asked, strings.Join(r.Groups, ", "))
		}
		return asked, nil
	}
	return cmp.Or(job.InnermostGroup(r.site.groupPaths, p), r.Groups[0]), nil
}

// subgroups returns the paths of the [[group]] tables that lie below the directory top.
func (r rights) subgroups(top string) (below []job.Subgroup) {
	for _, dir := range r.site.groupPaths {
		if dir.Path != top && job.Within(dir.Path, top) {
			below = append(below, dir)
		}
	}
	return below
}

func (r rights) class(asked string) (string, error) {
	switch {
	case asked == "" && !slices.Contains(r.Classes, sched.DefaultClass):
		return r.Classes[0], nil
	case asked == "":
		return sched.DefaultClass, nil
	case !slices.Contains(r.site.classes, asked):
		return "", unknownName("class", asked, r.site.classes)
	case !slices.Contains(r.Classes, asked):
		return "", job.Errorf(job.ErrDenied, "%s may not use the class %s, only %s", r.Name, asked, strings.Join(r.Classes, ", "))
	}
	return asked, nil
}

// check returns req ready for the queue, if the caller's rights allow it: in the caller's
// name, with clean paths, and with the FES node, group and class filled in.
func (r rights) check(req job.Request) (_ job.Request, err error) {
	req.User, req.Origin, req.Vacant = r.Name, r.origin, false
	if req.Path, err = r.diskPath(req.Path); err != nil {
		return req, err
	}
	if req.Kind.Remote() {
		if req.FES, req.FESPath, err = r.fesPath(req.FES, req.FESPath); err != nil {
			return req, err
		}
	}
	if req.Subgroups = nil; req.Recursive && req.Group == "" {
		req.Subgroups = r.subgroups(req.Path)
	}
	if req.Group, err = r.group(req.Group, req.Path); err != nil {
		return req, err
	}
	if req.Class, err = r.class(req.Class); err != nil {
		return req, err
	}
	if req.Name != "" {
		err = checkName("name", req.Name)
	}
	return req, err
}

func (s *site) knowsFES(name string) error {
	if s.fes[name] == nil {
		return unknownName("FES node", name, slices.Sorted(maps.Keys(s.fes)))
	}
	return nil
}

func unknownName(what, name string, known []string) error {
	if near := etc.Nearest(name, known); near != "" {
		return job.Errorf(job.ErrUsage, "there is no %s %q; did you mean %s?", what, name, near)
	}
	return job.Errorf(job.ErrUsage, "there is no %s %q", what, name)
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return job.Errorf(job.ErrUsage, "the %s %.40q must be 1 to %d bytes of text without control characters", what, name, maxName)
	}
	return nil
}

func listOrNone(paths []string) string { return cmp.Or(strings.Join(paths, ", "), "none") }

func within(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return job.Within(p, dir) })
}
