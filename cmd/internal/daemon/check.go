package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gridms/etc/hostkeys"
	"gridms/gateway"
	"gridms/mover/fes"
	"gridms/queue/cluster"
)

// checkTimeout limits the total time of Check, whose checks run concurrently.
const checkTimeout = 15 * time.Second

// A Verdict is how a check came out: "ok", "warn" or Fault.
type Verdict string

// Fault is the only verdict that means that the DM is not ready to run.
const Fault Verdict = "FAULT"

// A Finding is the outcome of one check. Unless it is "ok", Text says what to do.
type Finding struct {
	Verdict       Verdict
	Subject, Text string
}

// A warning is a check's error that does not keep the DM from running. Its verdict is "warn".
type warning struct{ error }

func warnf(format string, args ...any) error { return warning{fmt.Errorf(format, args...)} }

type checker struct {
	*Config
	node Node
	unit Unit // nil if no systemd service runs this config
}

type check struct {
	subject string
	run     func(context.Context) (good string, err error)
}

// Check tries everything that node needs, as the current account, and leaves nothing changed.
// If unit is not nil, it checks the systemd service too. It calls report for each
// finding, in a fixed order.
func Check(ctx context.Context, cfg *Config, node Node, unit Unit, report func(Finding)) {
	c := checker{cfg, node, unit}
	checks := []check{
		{"config", c.config}, {"keys", c.keys}, {"secret", c.secret}, {"ssh", c.address},
		{"state", c.state}, {"disk", c.disk}, {c.hsmSubject(), c.hsm},
	}
	if cfg.hsmTable().common.Hints != "" {
		checks = append(checks, check{"hints", c.hints})
	}
	if node.HTTP != "" {
		checks = append(checks, check{"web", c.web})
	}
	if cfg.Audit.File != "" {
		checks = append(checks, check{"audit", c.audit})
	}
	if unit != nil {
		checks = append(checks, check{"service", c.service})
	}
	for _, peer := range cfg.members() {
		if peer.Name != node.Name {
			checks = append(checks, check{"peer " + peer.Name, func(ctx context.Context) (string, error) { return c.peer(ctx, peer) }})
		}
	}
	for _, n := range cfg.fesNodes() {
		checks = append(checks, check{"fes " + n.Name, func(ctx context.Context) (string, error) { return c.login(ctx, n) }})
	}
	runChecks(ctx, checks, checkTimeout, report)
}

// runChecks runs the checks concurrently, and reports their findings in order.
func runChecks(ctx context.Context, checks []check, timeout time.Duration, report func(Finding)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A check on a hung disk ignores ctx. Stop waiting a second after the timeout, and abandon its goroutine.
	giveUp, stop := context.WithTimeout(context.WithoutCancel(ctx), timeout+time.Second)
	defer stop()
	results := make([]chan Finding, len(checks))
	for i, k := range checks {
		results[i] = make(chan Finding, 1)
		go func() { results[i] <- k.finding(ctx) }()
	}
	for i, result := range results {
		f := Finding{Fault, checks[i].subject, fmt.Sprintf("no answer in %v; look for a hung mount", timeout)}
		select {
		case f = <-result:
		case <-giveUp.Done():
			if len(result) > 0 {
				f = <-result
			}
		}
		report(f)
	}
}

func (k check) finding(ctx context.Context) Finding {
	good, err := k.run(ctx)
	if err == nil {
		return Finding{"ok", k.subject, good}
	}
	if _, isWarning := errors.AsType[warning](err); isWarning {
		return Finding{"warn", k.subject, err.Error()}
	}
	return Finding{Fault, k.subject, err.Error()}
}

func (c checker) config(context.Context) (string, error) {
	if _, err := c.Gateway.ViewerGID(); err != nil {
		return "", warning{err}
	}
	if len(c.FES) == 0 {
		return "", warnf("there is no [[fes]], so nothing can be stored or restored; add one for each FES node")
	}
	for _, u := range c.Users {
		for _, pattern := range u.FES {
			if !slices.ContainsFunc(c.FES, func(f fesTable) bool { ok, _ := filepath.Match(pattern, f.Name); return ok }) {
				return "", warnf("[[user]] %q: fes: %q matches no [[fes]]; mend the pattern or add the node", u.Name, pattern)
			}
		}
	}
	good := fmt.Sprintf("this DM is %s, of %d", c.node.Name, len(c.Nodes))
	if keys, err := c.loadKeyFiles(c.node.HTTP); err == nil { // other checks report the error
		good = "digest " + c.digest(keys) + "; " + good
	}
	return good, nil
}

func (c checker) keys(context.Context) (string, error) {
	keys, err := c.loadKeys()
	if err != nil {
		return "", err
	}
	warnings := []error{skippedLines(keys)}
	if len(c.Users) == 0 {
		warnings = append(warnings, errors.New("there is no [[user]], so nobody can log in; add one"))
	}
	for _, u := range c.Users {
		if keys.Count(u.Name) == 0 {
			warnings = append(warnings, fmt.Errorf("%s cannot log in; add a public key to %s", u.Name, u.AuthorizedKeys))
		}
	}
	warnings = append(warnings, c.checkCertificates(keys), checkPrivate(append(slices.Clone(c.Gateway.HostKeys), c.Mover.Identity)...))
	if err := errors.Join(warnings...); err != nil {
		return "", warning{err}
	}
	names := each(c.Users, func(u userTable) string { return u.Name })
	good := "host keys, and the keys of " + strings.Join(names, ", ")
	if keys.OnlyEd25519() {
		good += "; for clients in FIPS mode, add an ECDSA key to gateway.host_keys"
	}
	return good, nil
}

// skippedLines returns an error that names the invalid lines of the authorized_keys files, or nil if there are none.
func skippedLines(keys *gateway.Keys) error {
	if len(keys.Skipped) == 0 {
		return nil
	}
	return fmt.Errorf("these lines are skipped, and their keys cannot log in:\n%w", errors.Join(keys.Skipped...))
}

// checkCertificates checks the certificates, if any, beside the host keys and the mover's key.
func (c checker) checkCertificates(keys *gateway.Keys) error {
	own := slices.Clone(keys.HostKeys())
	if mover, err := hostkeys.ReadIdentity(c.Mover.Identity, hostkeys.User); err == nil { // the checks of FES nodes report the error
		own = append(own, mover)
	}
	return errors.Join(each(own, (*hostkeys.Identity).CheckCertificate)...)
}

func (c checker) secret(context.Context) (string, error) {
	secrets, err := c.loadSecrets()
	if err != nil || secrets.Own == nil {
		return "none, which will do for one DM", err
	}
	return c.Cluster.SecretFile, checkPrivate(c.Cluster.SecretFile, c.Cluster.SecondSecretFile)
}

// checkPrivate returns a warning if every account may read or write one of the files.
func checkPrivate(files ...string) error {
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.Mode()&0o006 != 0 {
			return warnf("%s is open to every account; chmod o-rw it", file)
		}
	}
	return nil
}

func (c checker) address(context.Context) (string, error) {
	if up, _ := running(c.node); up { // without the permission, try the addresses
		return "the daemon is running", nil
	}
	good := c.node.SSH + " is free"
	for _, a := range [][2]string{{"ssh", c.node.SSH}, {"peer", c.node.Peer}, {"http", c.node.HTTP}} {
		if a[1] == "" {
			continue
		}
		l, err := net.Listen("tcp", a[1])
		if a[0] == "ssh" && errors.Is(err, unix.EACCES) {
			if c.unit.opensPort() {
				good = "gridms.socket opens the port"
				continue
			}
			return "", fmt.Errorf("%w; for a port below 1024, run systemctl enable gridms.socket", err)
		}
		if err != nil {
			return "", fmt.Errorf("%w; give %s another %s address, or stop what holds this one", err, c.node.Name, a[0])
		}
		_ = l.Close()
	}
	return good, nil
}

func (c checker) web(context.Context) (string, error) {
	if _, err := c.Web.Load(c.node.HTTP); err != nil {
		return "", err
	}
	return "ready to serve on " + c.node.HTTP, checkPrivate(c.Web.PasswordFile, c.Web.TLSKey)
}

func (c checker) audit(context.Context) (string, error) {
	dir := filepath.Dir(c.Audit.File)
	if c.unit.provides(dir) || dir == filepath.Clean(c.node.StateDir) {
		return c.Audit.File, nil
	}
	for _, file := range []string{c.Audit.File, c.Audit.Durable().File} {
		err := unix.Access(file, unix.R_OK|unix.W_OK)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !c.Audit.MaxSize.IsZero() { // to create or rotate the file
			err = unix.Access(dir, unix.W_OK|unix.X_OK)
		}
		if err != nil {
			return "", fmt.Errorf("cannot keep the audit log in %s: %w; name a file in a directory that the daemon's account owns", file, err)
		}
	}
	return c.Audit.File, nil
}

func (c checker) state(context.Context) (string, error) {
	if c.unit.provides(c.node.StateDir) && unix.Access(c.node.StateDir, unix.W_OK) != nil {
		return "systemd will give " + c.node.StateDir + " to the service's account", nil
	}
	if err := cluster.CheckStateDir(c.membership(c.node, cluster.Secrets{})); err != nil {
		return "", err
	}
	dir, good := c.node.StateDir, c.node.StateDir
	info, err := os.Stat(dir)
	for ; errors.Is(err, fs.ErrNotExist); info, err = os.Stat(dir) {
		dir, good = filepath.Dir(dir), c.node.StateDir+" will be created"
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return "", fmt.Errorf("cannot write in %s: %w; make %s a directory that the daemon's account owns", dir, err, c.node.StateDir)
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			return good + "; other accounts cannot reach its socket unless you chmod o+x " + dir, nil
		}
	}
	return good, nil
}

// login logs in to a FES node, looks for each of its directories, and tries its transport.
func (c checker) login(ctx context.Context, node fes.Node) (string, error) {
	pool, err := fes.NewPool(c.Mover, []fes.Node{node}, slog.New(slog.DiscardHandler))
	if err != nil {
		return "", err
	}
	defer pool.Close()
	if err := pool.Check(ctx, node.Name); errors.Is(err, context.DeadlineExceeded) {
		return "", fmt.Errorf("%s does not answer; are its sshd, and the data ports of its transport, open to this DM?", node.Address)
	} else if err != nil {
		return "", err
	}
	return fmt.Sprintf("logged in to %s@%s; %s works", node.Login, node.Address, cmp.Or(node.Transport, "sftp")), nil
}
