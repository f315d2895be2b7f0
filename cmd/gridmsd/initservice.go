package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"syscall"

	"gridms/queue/job"
)

const dropInText = `# This site's part of gridms.service. After a change, run: systemctl daemon-reload

[Service]
# The account that owns the archive. It must also own the daemon's keys.
User=%s
# disk.root in gridms.toml. With the dash, a DM starts while that is missing.
ReadWritePaths=
ReadWritePaths="-%s"
`

const serviceSteps = `
Add your FES nodes and users to a file in %s. Copy %s,
with its owners, to any other DMs, and on every DM run:

  systemctl enable gridms
  gridmsd check
  systemctl start gridms

After a change, run: gridms reload
`

// unfitForUnit matches the characters that have a special meaning in a systemd unit file.
var unfitForUnit = regexp.MustCompile(`["\\%\pC]`).MatchString

// planService completes a plan for the packaged service. It writes no client.toml,
// so that gridms on a DM uses the local socket.
func (c *initCmd) planService(p plan) (plan, error) {
	if c.Root == "" || unfitForUnit(c.Root) {
		return p, job.Errorf(job.ErrUsage, `--service needs --root, with the path of the shared disk, free of " \ %% and control characters`)
	}
	a, err := lookUpAccount(cmp.Or(c.Account, ownerOf(c.Root), "gridms"))
	if err != nil {
		return p, job.Errorf(job.ErrUsage, "%v; create it, or give another with --account", err)
	}
	// Set the umask, so that the daemon's account can read the files that root writes here.
	syscall.Umask(0o022)
	p.account, p.directories = &a, append(p.directories, "service.d")
	p.files = []planFile{{"service.d/site.conf", fmt.Sprintf(dropInText, a.name, c.Root), "runs the service as " + a.name + ", and lets it write in " + c.Root, 0o644}}
	p.steps = fmt.Sprintf(serviceSteps, c.path("conf.d"), c.Dir)
	return p, nil
}

// handOverKeys gives those of the daemon's keys that root owns to the account a. It does nothing if a is
// nil. The rest of the directory stays with root, because service.d controls what systemd runs.
func (c *initCmd) handOverKeys(a *account) error {
	for _, name := range []string{"host_key", "mover_key", "cluster.key", "web_password"} {
		if a != nil && ownerOf(c.path(name)) == "" {
			if err := os.Lchown(c.path(name), a.uid, a.gids[0]); err != nil {
				return err
			}
		}
	}
	return nil
}
