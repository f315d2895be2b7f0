package archive

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"sync"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/sched"
)

const resolveTimeout = 5 * time.Second

// A site is a Config with clean paths, defaults and resolved addresses. A reload makes a new site.
type site struct {
	root   string
	users  map[string]User // with clean paths, and defaults filled in
	groups []Group

	groupPaths []job.Subgroup // each path of each group
	classes    []string
	peers      map[string]string
	fes        map[string]*fesNode
	fesAt      map[netip.Addr][]string // the names of the FES nodes at an address

	attachedMaxWait time.Duration
}

type fesNode struct {
	host  string
	addrs []netip.Addr
	paths []string
}

func newSite(cfg Config, old *site) *site {
	s := &site{
		root:    path.Clean(cfg.Root),
		users:   map[string]User{},
		classes: slices.Clone(cfg.Classes),
		peers:   maps.Clone(cfg.Peers),
		fes:     map[string]*fesNode{},
		fesAt:   map[netip.Addr][]string{},

		attachedMaxWait: cmp.Or(cfg.AttachedMaxWait, DefaultAttachedMaxWait),
	}
	if !slices.Contains(s.classes, sched.DefaultClass) {
		s.classes = append(s.classes, sched.DefaultClass)
	}
	for _, u := range cfg.Users {
		s.users[u.Name] = s.withDefaults(u)
	}
	for _, g := range cfg.Groups {
		s.groups = append(s.groups, Group{Name: g.Name, Paths: cleanAll(g.Paths)})
		for _, dir := range cleanAll(g.Paths) {
			s.groupPaths = append(s.groupPaths, job.Subgroup{Path: dir, Group: g.Name})
		}
	}
	for _, n := range cfg.FES {
		host, _, err := net.SplitHostPort(n.Address)
		if err != nil {
			host = n.Address
		}
		s.fes[n.Name] = &fesNode{host: host, paths: cleanAll(n.Paths)}
	}
	s.resolve(old)
	for _, n := range cfg.FES {
		for _, addr := range s.fes[n.Name].addrs {
			if !slices.Contains(s.fesAt[addr], n.Name) {
				s.fesAt[addr] = append(s.fesAt[addr], n.Name)
			}
		}
	}
	return s
}

func (s *site) withDefaults(u User) User {
	u.Role = cmp.Or(u.Role, Client)
	// Only viewers and admins may omit paths and fes_paths (nil). An empty list allows no path.
	if u.Paths == nil {
		u.Paths = []string{s.root}
	}
	if u.FESPaths == nil {
		u.FESPaths = []string{"/"}
	}
	u.Paths, u.FESPaths = cleanAll(u.Paths), cleanAll(u.FESPaths)
	if len(u.Groups) == 0 {
		u.Groups = []string{u.Name}
	}
	if len(u.Classes) == 0 {
		u.Classes = s.classes
	}
	return u
}

// resolve looks up the addresses of the FES nodes. If a lookup fails, the node keeps its
// addresses from old, because a name server that is down must not stop the daemon.
func (s *site) resolve(old *site) {
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for name, n := range s.fes {
		wg.Go(func() {
			addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", n.host)
			if was := old.fes[name]; err != nil && was != nil && was.host == n.host {
				addrs = was.addrs
			}
			for _, addr := range addrs {
				n.addrs = append(n.addrs, etc.CanonicalAddr(addr))
			}
		})
	}
	wg.Wait()
}

// groupNames lists the groups that have a [[group]] table or are named in a [[user]] table.
func (s *site) groupNames() (names []string) {
	for _, g := range s.groups {
		names = append(names, g.Name)
	}
	for _, u := range s.users {
		names = append(names, u.Groups...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
