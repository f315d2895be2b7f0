package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"text/template"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"gridms/cmd/internal/keyfile"
	"gridms/etc"
	"gridms/queue/job"
)

//go:embed init.toml
var configTemplate string

const clientConfig = `# For the gridms client, whose default is /etc/gridms/client.toml.
dm = ["127.0.0.1:2222"]
user = "admin"
identity = "admin_key"
known_hosts = "client_known_hosts"
`

const trialSteps = `
Add your DMs, disk, FES nodes and users to the config, or try it as it is:

  gridmsd check --config %[1]s
  gridmsd serve --config %[1]s
  gridms --config %[2]s status
`

type initCmd struct {
	Dir  string `arg:"" help:"The directory for the config and the keys."`
	Root string `type:"path" placeholder:"DIR" help:"The shared disk. Default: a new directory in the same place, for a trial."`

	Service bool     `help:"Set up for gridms.service, whose directory is /etc/gridms, and not for a trial on loopback. Needs --root."`
	DM      []string `name:"dm" placeholder:"HOST" help:"With --service: the host name of each DM. Default: this host alone."`
	Account string   `placeholder:"USER" help:"With --service: the account that runs the daemon and owns the archive. Default: the owner of --root, or gridms if that is root."`
}

// A plan is what init is going to write.
type plan struct {
	Root  string
	Nodes []planNode
	DMF   []string // the paths of dmget, dmput and dmattr, if they were found

	directories []string
	files       []planFile
	account     *account // that must be able to read the daemon's keys
	steps       string
}

type planNode struct{ Name, Host, SSH, StateDir string }

func (n planNode) Peer() string { return net.JoinHostPort(n.Host, "2223") }

type planFile struct{ name, content, what string }

// Run writes a site that starts as it is, with one admin.
func (c *initCmd) Run(out io.Writer) error {
	p, err := c.plan()
	if err != nil {
		return err
	}
	var config bytes.Buffer
	t := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(configTemplate))
	if err := t.Execute(&config, p); err != nil {
		return err
	}
	for _, name := range p.directories {
		if err := os.MkdirAll(c.path(name), 0o755); err != nil {
			return err
		}
	}
	report := func(name string, made bool, what string) {
		verb := "kept"
		if made {
			verb = "wrote"
		}
		fmt.Fprintf(out, "%-5s  %-19s  %s\n", verb, name, what)
	}

	var host, mover, admin ssh.Signer
	for _, k := range []struct {
		key        *ssh.Signer
		name, what string
	}{
		{&host, "host_key", "proves the DMs to clients"},
		{&mover, "mover_key", "logs the DMs in to FES nodes"},
		{&admin, "admin_key", `logs you in as "admin"`},
	} {
		var made bool
		if *k.key, made, err = keyfile.Key(c.path(k.name)); err != nil {
			return err
		}
		report(k.name, made, k.what)
	}
	for _, s := range []struct{ name, what string }{
		{"cluster.key", "proves the DMs to each other"},
		{"web_password", "opens the dashboard"},
	} {
		made, err := keyfile.Secret(c.path(s.name))
		if err != nil {
			return err
		}
		report(s.name, made, s.what)
	}

	var pinned string
	for _, n := range p.Nodes {
		pinned += knownhosts.Line([]string{net.JoinHostPort(n.Host, "2222")}, host.PublicKey()) + "\n"
	}
	for _, f := range append(p.files,
		planFile{"keys/admin", string(ssh.MarshalAuthorizedKey(admin.PublicKey())), `authorized_keys of "admin"`},
		planFile{"known_hosts", "# The host keys of the FES nodes.\n", "for the FES nodes' host keys"},
		planFile{"client_known_hosts", pinned, "the DMs' host key, for clients"},
		planFile{"sample.toml", etc.Sample, "every key, with its default"},
	) {
		made, err := keyfile.Write(c.path(f.name), []byte(f.content), 0o644)
		if err != nil {
			return err
		}
		report(f.name, made, f.what)
	}
	wroteConfig, err := keyfile.Write(c.path("gridms.toml"), config.Bytes(), 0o644)
	if err != nil {
		return err
	}
	report("gridms.toml", wroteConfig, "the config")
	if err := c.handOverKeys(p.account); err != nil {
		return err
	}
	if wroteConfig && c.Root != "" && p.DMF == nil {
		fmt.Fprintln(out, "\nThere is no dmattr on $PATH, so the config has no [dmf] table. Nothing goes to\ntape until you add one.")
	}
	fmt.Fprint(out, p.steps)
	return nil
}

func (c *initCmd) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *initCmd) plan() (plan, error) {
	p := plan{Root: c.Root, directories: []string{"keys"}}
	if c.Root == "" {
		p.Root, p.directories = "archive", append(p.directories, "archive")
	} else if dmattr, err := exec.LookPath("dmattr"); err == nil {
		// In full, since a service does not get the operator's $PATH.
		dir := filepath.Dir(dmattr)
		p.DMF = []string{filepath.Join(dir, "dmget"), filepath.Join(dir, "dmput"), dmattr}
	}
	if c.Service {
		return c.planService(p)
	}
	if len(c.DM) > 0 || c.Account != "" {
		return p, job.Errorf(job.ErrUsage, "--dm and --account need --service")
	}
	p.Nodes = []planNode{{Name: "dm1", Host: "127.0.0.1", SSH: "127.0.0.1:2222", StateDir: "state"}}
	p.files = []planFile{{"client.toml", clientConfig, "settings of the gridms client"}}
	p.steps = fmt.Sprintf(trialSteps, c.path("gridms.toml"), c.path("client.toml"))
	return p, nil
}
