package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gridms/etc"
	"gridms/gateway"
	"gridms/gateway/archive"
	"gridms/gateway/audit"
	"gridms/gateway/client"
	"gridms/gateway/shell"
	"gridms/gateway/sshftp"
	"gridms/gateway/web"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/sched"
)

// Config is the daemon's config file. The type of most tables comes from the package that uses the
// table. A few, such as [[user]], embed types from two packages.
type Config struct {
	Include []string `toml:"include"`

	Cluster  clusterTable   `toml:"cluster"`
	Nodes    []Node         `toml:"node"`
	Gateway  gateway.Config `toml:"gateway"`
	Queue    queue.Jobs     `toml:"queue"`
	Disk     disk.Config    `toml:"disk"`
	Mover    fes.Config     `toml:"mover"`
	FES      []fesTable     `toml:"fes"`
	Schedule sched.Config   `toml:"schedule"`
	Web      web.Config     `toml:"web"`
	Audit    audit.Config   `toml:"audit"`
	Scrub    *scrubTable    `toml:"scrub"`
	Classes  []classTable   `toml:"class"`
	Groups   []groupTable   `toml:"group"`
	Users    []userTable    `toml:"user"`

	HSMTables

	// These tables serve old-style clients (shell commands and GridFTP). Load copies them into Gateway.Shell.
	Shell    shell.Options   `toml:"shell"`
	Aliases  []shell.Alias   `toml:"alias"`
	Commands []shell.Command `toml:"command"`
	GridFTP  sshftp.Config   `toml:"gridftp"`

	path    string
	sources sources
	policy  *sched.Policy
}

type clusterTable struct {
	Name             string       `toml:"name"`
	SecretFile       string       `toml:"secret_file"`
	SecondSecretFile string       `toml:"second_secret_file"`
	Lease            etc.Duration `toml:"lease"`
	ElectionTimeout  etc.Duration `toml:"election_timeout"`
	SnapshotEvery    int          `toml:"snapshot_every"`
}

// Node is a [[node]] table.
type Node struct {
	Name     string `toml:"name"`
	SSH      string `toml:"ssh"`
	Peer     string `toml:"peer"`
	HTTP     string `toml:"http"`
	StateDir string `toml:"state_dir"`
	sched.NodePolicy
}

// Socket returns the path of the DM's local socket.
func (n Node) Socket() string { return filepath.Join(n.StateDir, client.SocketName) }

func (c *Config) webNodes() (nodes []web.Node) {
	for _, n := range c.Nodes {
		nodes = append(nodes, web.Node{Name: n.Name, Peer: n.Peer, HTTP: n.HTTP})
	}
	return nodes
}

type fesTable struct {
	fes.Node
	sched.FESPolicy
}

type classTable struct {
	Name string `toml:"name"`
	sched.ClassPolicy
}

type groupTable struct {
	archive.Group
	sched.GroupPolicy
}

type userTable struct {
	archive.User
	sched.UserPolicy
}

// Load reads and validates a config file, with the files that it includes. It opens no key file. Unless the
// files hang, its error is a job.ErrUsage that lists every fault found, one per line.
func Load(path string) (*Config, error) {
	return withReadTimeout(context.Background(), func() (*Config, error) { return readValid(path) })
}

func readValid(path string) (*Config, error) {
	c, err := read(path)
	if err != nil {
		return nil, job.Errorf(job.ErrUsage, "%v", err)
	}
	if err := c.validate(); err != nil {
		return nil, job.Errorf(job.ErrUsage, "%s", c.sources.explain(err))
	}
	return c, nil
}

func read(path string) (*Config, error) {
	c := &Config{
		Cluster: clusterTable{
			Name: "gridms", Lease: etc.Duration(queue.DefaultLease),
			ElectionTimeout: etc.Duration(cluster.DefaultElectionTimeout), SnapshotEvery: cluster.DefaultSnapshotEvery,
		},
		Gateway:  gateway.DefaultConfig(),
		Queue:    queue.DefaultJobs(),
		Disk:     disk.DefaultConfig(),
		Mover:    fes.DefaultConfig(),
		Schedule: sched.DefaultConfig(),
		Web:      web.DefaultConfig(),
		Audit:    audit.DefaultConfig(),

		HSMTables: defaultHSMTables(),
	}
	main, err := etc.DecodeFile(path, c)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the config with --config, or write one with gridmsd init", err)
	} else if err != nil {
		return nil, err
	}
	c.keepWritten(main.Values)
	if c.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := c.sources.add(main, c); err != nil {
		return nil, err
	}
	if err := c.readIncluded(main); err != nil {
		return nil, err
	}
	c.resolvePaths()
	c.Gateway.Shell = shell.Config{Options: c.Shell, Aliases: c.Aliases, Commands: c.Commands, GridFTP: c.GridFTP}
	return c, nil
}

// resolve makes a relative path start at the main config file's directory.
func (c *Config) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.path), path)
}

// resolvePaths resolves every path on this DM, including those from included files.
func (c *Config) resolvePaths() {
	resolve := func(p *string) { *p = c.resolve(*p) }
	resolveAll := func(paths []string) {
		for i := range paths {
			resolve(&paths[i])
		}
	}
	for _, p := range []*string{
		&c.Cluster.SecretFile, &c.Cluster.SecondSecretFile, &c.Disk.Root, &c.Mover.Identity, &c.Mover.KnownHosts,
		&c.Web.PasswordFile, &c.Web.TLSCert, &c.Web.TLSKey, &c.Audit.File, &c.Gateway.RevokedKeys,
	} {
		resolve(p)
	}
	for _, p := range c.hsmTable().files {
		resolve(p)
	}
	resolveAll(c.Gateway.HostKeys)
	for i := range c.Nodes {
		resolve(&c.Nodes[i].StateDir)
	}
	for _, g := range c.Groups {
		resolveAll(g.Paths)
	}
	for i, u := range c.Users {
		resolve(&c.Users[i].AuthorizedKeys)
		resolveAll(u.Paths)
	}
	for _, argv := range c.hsmTable().commands {
		if strings.Contains(argv[0], "/") { // a name with no slash is looked up in $PATH
			resolve(&argv[0])
		}
	}
}

func (c *Config) validate() error {
	var policyErr error
	c.policy, policyErr = sched.NewPolicy(c.Schedule, c.Site())
	errs := []error{c.checkNodes(), c.Gateway.Validate(), c.settings().Validate(), c.Mover.Validate(), c.Audit.Validate(c.Disk.Root), policyErr}
	if err := c.Disk.Validate(); err != nil {
		errs = append(errs, err)
	} else { // users' and groups' paths can be checked only against a valid disk.root
		errs = append(errs, c.rights().Validate())
	}
	if c.Cluster.SecondSecretFile != "" && c.Cluster.SecretFile == "" {
		errs = append(errs, errors.New("cluster.second_secret_file needs cluster.secret_file"))
	}
	if c.Cluster.SnapshotEvery < 1 {
		errs = append(errs, errors.New("cluster.snapshot_every must be 1 or more"))
	}
	errs = append(errs, c.validateHSM(), c.validateScrub())
	if len(c.FES) > 0 && (c.Mover.Identity == "" || c.Mover.KnownHosts == "") {
		errs = append(errs, errors.New("mover.identity and mover.known_hosts are needed to log in to FES nodes"))
	}
	fesNames := map[string]bool{}
	for _, f := range c.FES {
		errs = append(errs, etc.InTable("fes", f.Name, f.Validate()))
		if fesNames[f.Name] {
			errs = append(errs, tableFault("fes", f.Name, "the name is used twice"))
		}
		fesNames[f.Name] = true
	}
	for i, class := range c.Classes {
		if class.Name == "" || slices.ContainsFunc(c.Classes[:i], func(other classTable) bool { return other.Name == class.Name }) {
			errs = append(errs, tableFault("class", class.Name, "every class needs a name of its own"))
		}
	}
	for _, u := range c.Users {
		if u.AuthorizedKeys == "" {
			errs = append(errs, tableFault("user", u.Name, "authorized_keys must name a file of public keys"))
		}
	}
	return errors.Join(errs...)
}

func tableFault(table, name, fault string) error {
	return etc.InTable(table, name, fmt.Errorf("[[%s]] %q: %s", table, name, fault))
}

func (c *Config) checkNodes() error {
	if len(c.Nodes) == 0 {
		return errors.New("there is no [[node]]; add one for each DM, with name, ssh, peer and state_dir")
	}
	var errs []error
	for _, n := range c.Nodes {
		fault := func(format string, args ...any) {
			errs = append(errs, tableFault("node", n.Name, fmt.Sprintf(format, args...)))
		}
		if _, _, ok := etc.SplitAddress(n.SSH); !ok {
			fault(`ssh is %q; write HOST:PORT, or ":2222" for every address`, n.SSH)
		} else if n.SSH == n.Peer || n.SSH == n.HTTP || n.Peer != "" && n.Peer == n.HTTP {
			fault("ssh, peer and http each need a port of their own")
		}
		if _, _, ok := etc.SplitAddress(n.HTTP); n.HTTP != "" && !ok {
			fault("http is %q; write HOST:PORT", n.HTTP)
		} else if err := c.Web.Validate(n.HTTP); n.HTTP != "" && err != nil {
			fault("%v", err)
		}
		if host, _, err := net.SplitHostPort(n.Peer); err == nil && len(c.Nodes) > 1 && (host == "" || net.ParseIP(host).IsUnspecified()) {
			fault("peer is %q; the other DMs call this address, so it needs a host", n.Peer)
		}
		if n.StateDir == "" {
			fault("state_dir must name a directory on a local disk")
		} else if c.Disk.Root != "" && job.Within(filepath.Clean(n.StateDir), filepath.Clean(c.Disk.Root)) {
			fault("state_dir is in the archive, where users could reach it and the HSM could move it to tape; keep it on a local disk")
		}
	}
	if len(c.Nodes) > 1 && c.Cluster.SecretFile == "" {
		errs = append(errs, errors.New("cluster.secret_file is needed with more than one [[node]]; gridmsd init makes one"))
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	// Validate with a dummy secret. loadSecrets checks the real one.
	return c.membership(c.Nodes[0], cluster.Secrets{Own: make([]byte, cluster.MinSecret)}).Validate()
}

// Node returns the [[node]] called name. If name is empty, it returns the only node, or else the
// node that has this machine's host name.
func (c *Config) Node(name string) (Node, error) {
	wanted := []string{name}
	if name == "" {
		if len(c.Nodes) == 1 {
			return c.Nodes[0], nil
		}
		host, _ := os.Hostname() // if this fails, the error below still says what to do
		name, _, _ = strings.Cut(host, ".")
		wanted = []string{name, host}
	}
	var names []string
	for _, n := range c.Nodes {
		if slices.Contains(wanted, n.Name) {
			return n, nil
		}
		names = append(names, n.Name)
	}
	return Node{}, job.Errorf(job.ErrUsage, "%s has no [[node]] named %q; give --node with one of %s", c.path, name, strings.Join(names, ", "))
}
