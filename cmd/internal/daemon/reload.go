package daemon

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gridms/gateway/archive"
	"gridms/queue"
)

var errStopping = errors.New("the daemon is stopping")

// A Reload is a request to read the config file again, in the form of a callback. The daemon calls
// it with the outcome.
type Reload func(Caveats, error)

// Caveats are what a reload that succeeded has not put in force.
type Caveats struct {
	Pending []string // the changed config keys that take effect only after a restart
	Warning string   // names the skipped lines of authorized_keys files, and certificates that are gone
}

// reloadForCluster hands a request of the "reload" command to Serve's loop, and waits for the outcome.
func (d *daemon) reloadForCluster(ctx context.Context) queue.Reloaded {
	outcome := make(chan queue.Reloaded, 1)
	answer := func(caveats Caveats, err error) {
		r := queue.Reloaded{Digest: d.queue.Settings().Digest, Pending: caveats.Pending, Warning: caveats.Warning}
		if err != nil {
			r.Error = fmt.Sprintf("%.10000s", err)
		}
		outcome <- r
	}
	select {
	case d.clusterReloads <- answer:
		return <-outcome // every step of a reload has a timeout
	case <-d.stopping:
		return queue.Reloaded{Error: errStopping.Error()}
	case <-ctx.Done():
		return queue.Reloaded{Error: ctx.Err().Error()}
	}
}

// An update is a config that has been read and checked, but is not yet in force.
type update struct {
	*Config
	node   Node
	keys   keyFiles
	rights archive.Config
}

// reload reads the config and its key files again, and applies them. If it returns an error, the
// old config stays in force, and status shows the error until a reload succeeds.
func (d *daemon) reload(ctx context.Context) (caveats Caveats, err error) {
	d.audit.CloseFiles() // even if the config is bad: logrotate may have sent the signal
	next, err := withReadTimeout(ctx, d.readUpdate)
	if err == nil {
		caveats, err = d.apply(next)
	}
	if err != nil {
		d.log.Error("reload failed; the old config stays in force", "error", err)
		settings := d.queue.Settings()
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		settings.ReloadError = fmt.Sprintf("%.300s", firstLine)
		d.queue.Reload(settings)
	}
	return caveats, err
}

// readUpdate does all of a reload's work on files.
func (d *daemon) readUpdate() (next update, err error) {
	if next.Config, err = readValid(d.started.path); err != nil {
		return next, err
	}
	if next.node, err = next.Node(d.node.Name); err != nil {
		return next, err
	}
	// A changed root, http address or state directory needs a restart, so use the old ones.
	next.rights = next.Config.rights()
	next.rights.Root = d.started.Disk.Root
	if next.keys, err = next.loadKeyFiles(d.node.HTTP); err == nil {
		err = next.keys.checkCertificateFiles()
	}
	return next, errors.Join(err, next.Audit.In(d.node.StateDir).Try(), next.rights.Validate())
}

func (d *daemon) apply(next update) (caveats Caveats, err error) {
	secretsInForce, err := d.queue.ChangeSecrets(next.keys.secrets) // first, since it may refuse
	if err != nil {
		return caveats, fmt.Errorf("cluster.secret_file: %w", err)
	}
	d.pool.Reload(next.keys.hosts) // before the rights, so that a new FES node can be reached once jobs may name it
	// archive.Reload refuses only invalid rights, and readUpdate has validated them.
	if err := d.archive.Reload(next.rights); err != nil {
		return caveats, err
	}
	d.gateway.Reload(next.Gateway, next.keys.gateway)
	d.web.Reload(next.keys.web)
	d.web.SetNodes(next.webNodes())
	d.audit.Reload(next.Audit.In(d.node.StateDir))

	gone := next.keys.checkStillCertified(d.keys)
	if gone != nil {
		d.log.Warn("a certificate is no longer offered", "error", gone)
	}
	if err := errors.Join(gone, skippedLines(next.keys.gateway)); err != nil {
		caveats.Warning = fmt.Sprintf("%.10000s", err)
	}

	settings := next.settings()
	d.keys, settings.Digest, settings.CertificateError = next.keys, next.digest(next.keys), next.keys.certificateError()
	caveats.Pending = d.needRestart(next.Config, next.node, secretsInForce)
	if len(caveats.Pending) > 0 {
		settings.Digest += queue.RestartMark
		d.log.Warn("some changes need a restart to take full effect", "changed", strings.Join(caveats.Pending, ", "))
	}
	d.queue.Reload(settings)
	d.log.Info("reloaded", "digest", settings.Digest)
	return caveats, nil
}

// needRestart returns the config keys that have changed since startup, and that a reload cannot apply.
func (d *daemon) needRestart(cfg *Config, node Node, secretsInForce bool) (keys []string) {
	old := d.started
	// Only a changed peer address needs a restart. The "nodes" command handles added and removed DMs.
	moved := slices.ContainsFunc(cfg.Nodes, func(n Node) bool {
		was, err := old.Node(n.Name)
		return err == nil && was.Peer != n.Peer
	})
	for key, same := range map[string]bool{
		"cluster.name":             cfg.Cluster.Name == old.Cluster.Name,
		"cluster.secret_file":      secretsInForce,
		"cluster.election_timeout": cfg.Cluster.ElectionTimeout == old.Cluster.ElectionTimeout,
		"cluster.snapshot_every":   cfg.Cluster.SnapshotEvery == old.Cluster.SnapshotEvery,
		"node.ssh":                 node.SSH == d.node.SSH,
		"node.http":                node.HTTP == d.node.HTTP,
		"node.state_dir":           node.StateDir == d.node.StateDir,
		"node.peer":                !moved,
		"mover.stall_timeout":      cfg.Mover.StallTimeout == old.Mover.StallTimeout,
		"mover.sync_timeout":       cfg.Mover.SyncTimeout == old.Mover.SyncTimeout,
		"[disk]":                   cfg.Disk == old.Disk,
		"[dmf]":                    reflect.DeepEqual(cfg.DMF, old.DMF),
		"[scoutam]":                reflect.DeepEqual(cfg.ScoutAM, old.ScoutAM),
		"[lustre]":                 reflect.DeepEqual(cfg.Lustre, old.Lustre),
		"[hsm]":                    reflect.DeepEqual(cfg.Program, old.Program),
	} {
		if !same {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
