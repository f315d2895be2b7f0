// Package daemon puts one Data Mover together. It splits the config file among
// the packages, starts them, reloads them and stops them in order, and holds
// the operator's tools that need the same parts: check, backup and recover.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"gridms/cmd/internal/version"
	"gridms/etc"
	"gridms/gateway"
	"gridms/gateway/archive"
	"gridms/gateway/audit"
	"gridms/gateway/web"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/steward"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/job"
)

const (
	resignTimeout = 2 * time.Second

	// stopTimeout limits a shutdown, since a call on a hung disk never returns. Exiting at that
	// point is no worse than a crash, which every part is built to survive. It lies between the 15
	// s that the gateway may take, and the 30 s after which systemd kills the daemon.
	stopTimeout = 25 * time.Second

	// heapFloor is the size in bytes of an unused allocation that makes the garbage collector run
	// less often. The SSH library allocates for each packet, and the live heap is so small that the
	// collector would otherwise run a hundred times a second.
	heapFloor = 16 << 20
)

// A daemon is a running DM.
type daemon struct {
	log     *slog.Logger
	node    Node
	started *Config  // the config at startup; needRestart compares against it
	keys    keyFiles // those in force

	clusterReloads chan Reload   // from the "reload" command, on any DM
	stopping       chan struct{} // closed when Serve takes no more reloads

	pool    *fes.Pool
	queue   *queue.Queue
	mover   *mover.Mover
	steward *steward.Steward
	archive *archive.Archive
	gateway *gateway.Gateway
	web     *web.Server
	audit   *audit.Log

	remote, local net.Listener
	http          net.Listener // nil if the node has no http address
}

// Serve runs the DM node until ctx ends. It reloads the config file for each signal
// on hangups, for each request on reloads, and when the cluster asks. It returns an error
// only if it could not start, found its queue damaged, or could not close its queue.
func Serve(ctx context.Context, cfg *Config, node Node, hangups <-chan os.Signal, reloads <-chan Reload, log *slog.Logger) error {
	defer runtime.KeepAlive(make([]byte, heapFloor))
	d := &daemon{log: log, node: node, started: cfg, clusterReloads: make(chan Reload), stopping: make(chan struct{})}
	if err := d.open(ctx); err != nil {
		return errors.Join(err, d.close())
	}
	stopQueue := launch(ctx, d.queue.Run)
	stopSteward := launch(ctx, d.steward.Run)
	stopMover := launch(ctx, d.mover.Run)
	stopGateway := launch(ctx, func(ctx context.Context) { d.gateway.Serve(ctx, d.remote, d.local) })
	stopWeb := launch(ctx, d.serveHTTP)
	systemd := &notifier{log: log}
	stopNotifier := launch(ctx, func(ctx context.Context) { systemd.run(ctx, d.queue.Status) })
	systemd.ready()
	log.Info("serving", "ssh", d.remote.Addr().String(), "version", version.String(), "config", cfg.path, "digest", d.queue.Settings().Digest)

	reload := func() (Caveats, error) {
		systemd.reloading()
		caveats, err := d.reload(ctx)
		systemd.reloaded(caveats.Pending, err)
		return caveats, err
	}
	integrity := d.queue.IntegrityContext()
	for ctx.Err() == nil && integrity.Err() == nil {
		select {
		case <-integrity.Done():
			log.Error("the queue's SQLite file has failed its check; the next start rebuilds it if it is damaged", "error", context.Cause(integrity))
		case <-time.After(etc.UntilTick(certificateInterval)):
			d.reportCertificates()
		case <-hangups:
			_, _ = reload() // the outcome is in the log
		case answer := <-reloads:
			answer(reload())
		case answer := <-d.clusterReloads:
			answer(reload())
		case <-ctx.Done():
		}
	}

	log.Info("stopping")
	close(d.stopping)
	stopped := make(chan error, 1)
	go func() {
		stopNotifier()
		systemd.stopping()
		// Stop the servers first, so that clients move to other DMs. Stop the queue last, because
		// the mover must write to it to give its jobs back.
		stopWeb()
		stopGateway()
		d.resign(ctx)
		stopMover()
		stopSteward()
		stopQueue()
		stopped <- d.close()
	}()
	select {
	case err := <-stopped:
		log.Info("stopped")
		return errors.Join(context.Cause(integrity), err)
	case <-time.After(stopTimeout):
		log.Warn("stopped without waiting for work that hangs; its jobs will be tried again", "waited", stopTimeout)
		return context.Cause(integrity)
	}
}

func (d *daemon) serveHTTP(ctx context.Context) {
	if d.http != nil {
		d.log.Info("answering HTTP", "http", d.http.Addr().String())
		d.web.Serve(ctx, d.http)
	}
}

// launch calls run in a goroutine. run's context ends when stop is called, and not when ctx ends,
// so that Serve can stop the parts in order. stop waits for run to return.
func launch(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// open builds the daemon's parts. The steps that need neither the state directory nor the cluster
// come first, so that a bad setup fails before anything is changed.
func (d *daemon) open(ctx context.Context) error {
	cfg, hook := d.started, faultHook(d.log)
	keys, err := withReadTimeout(ctx, func() (keyFiles, error) { return cfg.loadKeyFiles(d.node.HTTP) })
	marked, unsafeDisk := inspectDisk(cfg.Disk)
	if err = errors.Join(err, unsafeDisk); err != nil {
		return err
	}
	if d.pool, err = fes.NewPool(cfg.Mover, nil, d.log); err != nil {
		return err
	}
	d.pool.Reload(keys.hosts)
	if d.remote, err = listenSSH(d.node, d.log); err != nil {
		return fmt.Errorf("the ssh address of %s: %w", d.node.Name, err)
	}
	if d.node.HTTP != "" {
		if d.http, err = net.Listen("tcp", d.node.HTTP); err != nil {
			return fmt.Errorf("the http address of %s: %w", d.node.Name, err)
		}
	}

	if err := MakeStateDir(d.node.StateDir); err != nil {
		return err
	}
	if d.audit, err = audit.Open(cfg.Audit.In(d.node.StateDir), d.node.Name, d.log); err != nil {
		return err
	}
	outcomes := web.NewOutcomes()
	backlog := new(tape.Backlog)
	finished := func(jobs []job.Job) {
		d.audit.Jobs(jobs)
		for i := range jobs {
			outcomes.Add(&jobs[i])
			backlog.Add(&jobs[i])
		}
	}
	hsmClient, err := cfg.hsmTable().open(d.log)
	if err != nil {
		return err
	}
	membership := cfg.membership(d.node, keys.secrets)
	membership.Hook, membership.Log, membership.Reload = hook, d.log, d.reloadForCluster
	settings := cfg.settings()
	d.keys, settings.Digest, settings.CertificateError = keys, cfg.digest(keys), keys.certificateError()
	if d.queue, err = queue.Open(queue.Config{
		Cluster: membership, Version: version.String(), Settings: settings, Finished: finished, Clock: wallClock(),
		HSM: hsmClient.Traits().Name, DiskWasInUse: marked,
	}); err != nil {
		return err
	}
	// The queue has locked the directory, so any socket in it is left from a crash.
	if d.local, err = gateway.ListenLocal(d.node.StateDir); err != nil {
		return err
	}

	shared := disk.New(cfg.Disk, hook)
	shared.Now = d.queue.Now
	tapes := tape.New(tape.Config{Queue: d.queue, Disk: shared, HSM: hsmClient, Backlog: backlog, Log: d.log})
	d.mover = mover.New(mover.Config{
		Queue: d.queue, Disk: shared, FES: d.pool, Tape: tapes, Hook: hook, Log: d.log, Auditor: d.audit,
		KeepFree:     cfg.Disk.KeepFree,
		StallTimeout: cfg.Mover.StallTimeout.D(), SyncTimeout: cfg.Mover.SyncTimeout.D(),
	})
	if d.archive, err = archive.New(cfg.rights(), d.queue, shared, d.mover); err != nil {
		return err
	}
	d.steward = steward.New(steward.Config{
		Queue: d.queue, Mover: d.mover, Disk: shared, FES: d.pool, Tape: tapes, Log: d.log, AuditPurges: d.audit.Purges,
		Cluster: cfg.Cluster.Name, Trash: cfg.Disk.Trash.D(), AuditRemoval: d.audit.Removal, IsTopDirectory: d.archive.IsTopDirectory, Hook: hook,
	})
	d.gateway = gateway.New(cfg.Gateway, keys.gateway, gateway.Options{
		Node: d.node.Name, Archive: d.archive, Hook: hook, Log: d.log, Audit: d.audit.Logger(), DurableAudit: d.audit.Durably,
		Backup: func(w io.Writer) error { return queue.Backup(d.node.StateDir, w) },
	})
	d.web = web.New(keys.web, web.Options{
		Cluster: cfg.Cluster.Name, Version: version.String(), Monitor: d.archive.Monitor(), Outcomes: outcomes,
		Log: d.log, Audit: d.audit.Logger(), AuditLost: d.audit.Lost,
	})
	d.web.SetNodes(cfg.webNodes())
	return nil
}

// MakeStateDir creates dir with mode 0711, so that every account can reach the socket in it, but no
// other account can list it. If dir exists, its mode is left alone.
func MakeStateDir(dir string) error {
	err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755)
	if err == nil {
		if err = os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("state_dir: %w; create it for the daemon's account", err)
	}
	return os.Chmod(dir, 0o711)
}

func (d *daemon) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	if err := d.queue.Resign(ctx); err != nil {
		d.log.Warn("could not hand over the lead; the other DMs will hold an election", "error", err)
	}
}

// close releases what open has made, even if open failed half-way.
func (d *daemon) close() error {
	for _, l := range []net.Listener{d.remote, d.local, d.http} {
		if l != nil {
			_ = l.Close() // already closed if its server ran
		}
	}
	if d.pool != nil {
		d.pool.Close()
	}
	if d.queue == nil {
		return nil
	}
	defer d.audit.CloseFiles()
	return d.queue.Close()
}
