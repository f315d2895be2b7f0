package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"gridms/cmd/internal/daemon"
	"gridms/cmd/internal/keyfile"
	"gridms/etc"
	"gridms/queue/job"
)

//go:embed init.toml
var configTemplate string

const clientConfig = `# For the gridms client, whose default is /etc/gridms/client.toml.
dm = %s
user = "admin"
identity = "admin_key"
known_hosts = "client_known_hosts"
`

// hsmSteps holds the setup advice that init prints for each HSM, keyed by the name of its config table.
var hsmSteps = map[string]string{
	"": `
No HSM was found, so the config has no [dmf] table or the like. Nothing goes to
tape until you add one.
`,
	"scoutam": `
Complete [scoutam] in the config. Put the account's password in scoutam_password,
for the daemon alone to read, and the server's certificate in scoutam.pem.
`,
	"lustre": `
Let the daemon's account archive, release and cancel: see lustre.md in the manual.
`,
	"hsm": `
Name your program in [hsm]. /usr/share/gridms/hsm-eeadm is an example.
`,
}

// findCommand returns a command's full path if it can, since a service does not get the
// operator's $PATH.
func findCommand(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return name
}

type initCmd struct {
	Dir  string `arg:"" help:"The directory for the config and the keys."`
	Root string `type:"path" placeholder:"DIR" help:"The shared disk. Default: a new directory in the same place, for a trial."`
	HSM  string `name:"hsm" enum:"auto,dmf,scoutam,lustre,hsm,none" default:"auto" placeholder:"TABLE" help:"The HSM of --root: dmf, scoutam, lustre, hsm for a program of your own, or none. Default: the one whose commands are found."`

	DM     []string `name:"dm" placeholder:"HOST" help:"The host name of each DM. Without --root, they all run on this machine, for a trial. Default: one DM."`
	Shared string   `type:"path" placeholder:"DIR" help:"Keep conf.d, keys and known_hosts in this directory, which every DM mounts, and link to them. It must be outside --root."`

	Service bool   `help:"Set up for gridms.service, whose directory is /etc/gridms. Needs --root."`
	Account string `placeholder:"USER" help:"With --service: the account that runs the daemon and owns the archive. Default: the owner of --root, or gridms if that is root."`
}

// A plan is what init is going to write.
type plan struct {
	Root  string
	Nodes []planNode
	HSM   string // the name of the HSM's config table; empty for a plain disk

	directories []string
	files       []planFile
	account     *account // the service's account, which must be able to read the daemon's keys
	steps       string
}

type planFile struct {
	name, content, what string
	mode                fs.FileMode
}

// Run writes the config and keys of a site that can start without edits, with one admin user.
func (c *initCmd) Run(out io.Writer) error {
	p, err := c.plan()
	if err != nil {
		return err
	}
	var config bytes.Buffer
	t := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote, "command": findCommand}).Parse(configTemplate))
	if err := t.Execute(&config, p); err != nil {
		return err
	}
	report := func(name string, made bool, what string) {
		verb := "kept"
		if made {
			verb = "wrote"
		}
		fmt.Fprintf(out, "%-5s  %-19s  %s\n", verb, name, what)
	}
	if c.Shared != "" {
		if err := c.linkShared(report); err != nil {
			return err
		}
	}
	for _, name := range p.directories {
		if err := os.MkdirAll(c.path(name), 0o755); err != nil {
			return err
		}
	}

	public := map[string]ssh.PublicKey{}
	for _, k := range []struct{ name, what string }{
		{"host_key", "proves the DMs to clients"},
		{"mover_key", "logs the DMs in to FES nodes"},
		{"admin_key", `logs you in as "admin"`},
	} {
		key, made, err := keyfile.Key(c.path(k.name))
		if err != nil {
			return err
		}
		public[k.name] = key.PublicKey()
		report(k.name, made, k.what)
	}
	var pinned string
	for _, n := range p.Nodes {
		pinned += knownhosts.Line([]string{n.clientAddress()}, public["host_key"]) + "\n"
	}

	var wroteConfig bool // ends up describing gridms.toml, the last file in the list
	for _, f := range slices.Concat([]planFile{
		{"cluster.key", keyfile.NewSecret(), "proves the DMs to each other", 0o600},
		{"web_password", keyfile.NewSecret(), "opens the dashboard", 0o600},
	}, p.files, []planFile{
		{"keys/admin", string(ssh.MarshalAuthorizedKey(public["admin_key"])), `authorized_keys of "admin"`, 0o644},
		{"known_hosts", "# The host keys of the FES nodes.\n", "for the FES nodes' host keys", 0o644},
		{"client_known_hosts", pinned, "the DMs' host key, for clients", 0o644},
		{"sample.toml", etc.Sample, "every key, with its default", 0o644},
		{"gridms.toml", config.String(), "the config", 0o644},
	}) {
		made, err := keyfile.Write(c.path(f.name), []byte(f.content), f.mode)
		if err != nil {
			return err
		}
		report(f.name, made, f.what)
		wroteConfig = made
	}
	if err := c.handOverKeys(p.account); err != nil {
		return err
	}
	if wroteConfig && (p.HSM != "" || c.Root != "" && c.HSM == "auto") {
		fmt.Fprint(out, hsmSteps[p.HSM])
	}
	fmt.Fprint(out, p.steps)
	return nil
}

// path returns where a file of the site is written: in the shared directory, if it belongs there.
func (c *initCmd) path(name string) string {
	if top, _, _ := strings.Cut(name, "/"); c.Shared != "" && slices.Contains(sharedNames, top) {
		return filepath.Join(c.Shared, name)
	}
	return filepath.Join(c.Dir, name)
}

func (c *initCmd) plan() (p plan, err error) {
	p = plan{Root: c.Root, directories: []string{".", "keys", "conf.d"}}
	if c.Root == "" {
		p.Root, p.directories = "archive", append(p.directories, "archive")
	} else if c.HSM == "auto" {
		p.HSM, _ = daemon.DetectHSM(c.Root)
	}
	if c.HSM != "auto" && c.HSM != "none" {
		p.HSM = c.HSM
	}
	if p.Nodes, err = c.planNodes(); err != nil {
		return p, err
	}
	if c.Shared != "" {
		if err := c.checkShared(); err != nil {
			return p, job.Errorf(job.ErrUsage, "--shared: %v", err)
		}
	}
	if c.Service {
		return c.planService(p)
	}
	if c.Account != "" {
		return p, job.Errorf(job.ErrUsage, "--account needs --service")
	}
	var addresses []string
	for _, n := range p.Nodes {
		addresses = append(addresses, n.clientAddress())
	}
	p.files = []planFile{{"client.toml", fmt.Sprintf(clientConfig, etc.FormatList(addresses)), "settings of the gridms client", 0o644}}
	p.steps = c.manualSteps(p)
	return p, nil
}

// manualSteps says how to start a site that does not run as a service.
func (c *initCmd) manualSteps(p plan) string {
	var steps strings.Builder
	steps.WriteString("\nAdd your disk, FES nodes and users to the config")
	if p.HSM == "scoutam" || p.HSM == "hsm" {
		steps.WriteString(".\nReplace the placeholders in [" + p.HSM + "], and then try it")
	} else {
		steps.WriteString(", or try it as it is")
	}
	flags := []string{""}
	if len(p.Nodes) > 1 && c.onLoopback() {
		steps.WriteString(".\nThe cluster forms when all its DMs run, each in a terminal of its own")
		flags = nil
		for _, n := range p.Nodes {
			flags = append(flags, " --node "+n.Name)
		}
	} else if len(p.Nodes) > 1 {
		steps.WriteString(".\nCopy the directory to a local disk of each other DM, and on every DM run")
	}
	fmt.Fprintf(&steps, ":\n\n  gridmsd check --config %s%s\n", c.path("gridms.toml"), flags[0])
	for _, flag := range flags {
		fmt.Fprintf(&steps, "  gridmsd serve --config %s%s\n", c.path("gridms.toml"), flag)
	}
	fmt.Fprintf(&steps, "  gridms --config %s status\n", c.path("client.toml"))
	return steps.String()
}
