package archive

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"gridms/etc"
	"gridms/mover/fes"
	"gridms/queue/job"
	"gridms/queue/sched"
)

// A Role says how much of the queue a user may see and change.
type Role string

// The roles.
const (
	Client Role = "client" // submits, and sees and changes its own jobs
	Viewer Role = "viewer" // sees all jobs and changes nothing
	Admin  Role = "admin"  // sees and changes all jobs, and runs the cluster
)

// A User is a [[user]] table of the config file.
type User struct {
	Name           string   `toml:"name"`
	AuthorizedKeys string   `toml:"authorized_keys"` // read by the SSH server
	Role           Role     `toml:"role"`            // default: Client
	Groups         []string `toml:"groups"`          // the first is the default; none: a group of its own name
	Classes        []string `toml:"classes"`         // the classes that it may use; default: all
	Paths          []string `toml:"paths"`           // required for a client; default for others: the whole disk
	FES            []string `toml:"fes"`             // patterns; default: the node it calls from
	FESPaths       []string `toml:"fes_paths"`       // required for a client; default for others: every path
}

// A Group holds the keys of a [[group]] table that assign jobs and files to the group, and its quota.
type Group struct {
	Name  string   `toml:"name"`
	Paths []string `toml:"paths"` // the jobs and files on these paths count for this group

	MaxBytes *etc.Size `toml:"max_bytes"` // default: no limit
	MaxFiles *int64    `toml:"max_files"` // default: no limit
}

// DefaultAttachedMaxWait is just under the ten minutes after which globus-url-copy gives up.
const DefaultAttachedMaxWait = 9 * time.Minute

// Config gathers the parts of the config file that decide who may do what.
type Config struct {
	Root    string // of the shared disk
	Users   []User
	Groups  []Group
	Classes []string // the names of the [[class]] tables
	FES     []fes.Node
	Peers   map[string]string // the peer address of each [[node]]

	// AttachedMaxWait is how long an scp, SFTP or GridFTP transfer may wait to start. 0 means
	// DefaultAttachedMaxWait.
	AttachedMaxWait time.Duration
}

// Validate reports every fault that it finds in c.
func (c Config) Validate() error {
	var faults []error
	seen := map[string]bool{}
	note := func(table, name string, errs ...error) {
		title := fmt.Sprintf("[[%s]] %q", table, name)
		if seen[title] {
			errs = append(errs, errors.New("the name is used twice"))
		}
		seen[title] = true
		for _, err := range append(errs, checkName("name", name)) {
			if err != nil {
				faults = append(faults, etc.InTable(table, name, fmt.Errorf("%s: %w", title, err)))
			}
		}
	}
	for _, g := range c.Groups {
		note("group", g.Name, checkPaths("paths", g.Paths, c.Root), g.checkQuota())
		for _, p := range cleanAll(g.Paths) {
			if seen[p] {
				faults = append(faults, etc.InTable("group", g.Name, fmt.Errorf("[[group]] %q: paths: %s counts for a group already", g.Name, p)))
			}
			seen[p] = true
		}
	}
	for _, u := range c.Users {
		note("user", u.Name, c.checkUser(u)...)
	}
	return errors.Join(faults...)
}

func (c Config) checkUser(u User) []error {
	errs := []error{checkPaths("paths", u.Paths, c.Root), checkPaths("fes_paths", u.FESPaths, "/")}
	if !slices.Contains([]Role{"", Client, Viewer, Admin}, u.Role) {
		errs = append(errs, fmt.Errorf("role is %q; use client, viewer or admin", u.Role))
	}
	if cmp.Or(u.Role, Client) == Client {
		if u.Paths == nil {
			errs = append(errs, fmt.Errorf("a client needs paths; add paths = [%q] with the directories that it may reach in the archive, or paths = [] for none",
				path.Join(c.Root, u.Name)))
		}
		if u.FESPaths == nil {
			errs = append(errs, errors.New(`a client needs fes_paths; add fes_paths = ["/pool/DIRECTORY"] with the directories that it may reach on FES nodes, `+
				`fes_paths = ["/"] for all of those nodes' paths, or fes_paths = [] for none`))
		}
	}
	// Refuse an empty list: the administrator would mean "none", but the user would get the default.
	for key, list := range map[string][]string{"fes": u.FES, "classes": u.Classes} {
		if list != nil && len(list) == 0 {
			errs = append(errs, fmt.Errorf("%s is empty; list at least one, or leave the key out for its default", key))
		}
	}
	for _, g := range u.Groups {
		errs = append(errs, checkName("group", g))
	}
	for _, class := range u.Classes {
		if class != sched.DefaultClass && !slices.Contains(c.Classes, class) {
			errs = append(errs, fmt.Errorf("classes: there is no [[class]] %q", class))
		}
	}
	for _, pattern := range u.FES {
		if _, err := path.Match(pattern, ""); err != nil {
			errs = append(errs, fmt.Errorf("fes: %q: %w", pattern, err))
		}
	}
	return errs
}

func checkPaths(key string, paths []string, root string) error {
	for _, p := range paths {
		clean, err := job.CleanPlainPath(p)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		if !job.Within(clean, path.Clean(root)) {
			return fmt.Errorf("%s: %s is not on the shared disk, %s", key, p, root)
		}
	}
	return nil
}

func cleanAll(paths []string) (clean []string) {
	for _, p := range paths {
		clean = append(clean, path.Clean(p))
	}
	return clean
}
