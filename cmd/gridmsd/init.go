package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"text/template"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"gridms/cmd/internal/keyfile"
	"gridms/etc"
)

//go:embed init.toml
var configTemplate string

const clientConfig = `# For the gridms client, whose default is /etc/gridms/client.toml.
dm = ["127.0.0.1:2222"]
user = "admin"
identity = "admin_key"
known_hosts = "client_known_hosts"
`

type initCmd struct {
	Dir  string `arg:"" help:"The folder for the config and the keys."`
	Root string `type:"path" placeholder:"DIR" help:"The shared disk. Default: a new folder in the same place, for a trial."`
}

// Run writes a site that starts as it is: one DM on loopback, and one admin.
func (c *initCmd) Run(out io.Writer) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	folders := []string{"keys"}
	if c.Root == "" {
		folders = append(folders, "archive")
	}
	for _, name := range folders {
		if err := os.MkdirAll(c.path(name), 0o755); err != nil {
			return err
		}
	}
	report := func(name string, made bool, what string) {
		fmt.Fprintf(out, "%-5s  %-18s  %s\n", map[bool]string{true: "wrote", false: "kept"}[made], name, what)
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
	made, err := keyfile.Secret(c.path("cluster.key"))
	if err != nil {
		return err
	}
	report("cluster.key", made, "proves the DMs to each other")

	for _, f := range []struct{ name, content, what string }{
		{"keys/admin", string(ssh.MarshalAuthorizedKey(admin.PublicKey())), `authorized_keys of "admin"`},
		{"known_hosts", "# The host keys of the FES nodes.\n", "for the FES nodes' host keys"},
		{"client_known_hosts", knownhosts.Line([]string{"127.0.0.1:2222"}, host.PublicKey()) + "\n", "the DMs' host key, for clients"},
		{"client.toml", clientConfig, "settings of the gridms client"},
		{"sample.toml", etc.Sample, "every key, with its default"},
		{"gridms.toml", config, "the config"},
	} {
		if made, err = keyfile.Write(c.path(f.name), []byte(f.content), 0o644); err != nil {
			return err
		}
		report(f.name, made, f.what)
	}
	fmt.Fprintf(out, `
Add your DMs, disk, FES nodes and users to the config, or try it as it is:

  gridmsd check --config %[1]s
  gridmsd serve --config %[1]s
  gridms --config %[2]s status
`, c.path("gridms.toml"), c.path("client.toml"))
	return nil
}

func (c *initCmd) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *initCmd) config() (string, error) {
	site := struct{ Root, DMF string }{"archive", "#"}
	if c.Root != "" {
		site.Root = c.Root
		if _, err := exec.LookPath("dmattr"); err == nil {
			site.DMF = ""
		}
	}
	var text bytes.Buffer
	t := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(configTemplate))
	err := t.Execute(&text, site)
	return text.String(), err
}
