package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"gridms/gateway/audit"
	"gridms/gateway/client"
	"gridms/queue"
	"gridms/queue/job"
)

// Backup writes a copy of node's queue to w. A running daemon makes it, so that
// no second account opens the live database; otherwise it is read from the
// state directory.
func Backup(ctx context.Context, node Node, w io.Writer) error {
	if !running(node) {
		return asOwner(node.StateDir, func() error { return queue.Backup(node.StateDir, w) })
	}
	cfg := client.DefaultConfig()
	cfg.Socket, cfg.RetryFor = node.Socket(), 0 // half a copy cannot be continued
	c, err := client.New(cfg)
	if err != nil {
		return err
	}
	var complaint strings.Builder
	exit, err := c.Run(ctx, client.Command{Args: []string{"backup"}, Stdout: w, Stderr: &complaint})
	if err == nil && exit != 0 {
		err = fmt.Errorf("the daemon says: %s", strings.TrimSpace(strings.TrimPrefix(complaint.String(), "gridms: backup:")))
	}
	return err
}

// asOwner lays down root's rights while work runs in dir, whose owner could
// otherwise lead it elsewhere with a link.
func asOwner(dir string, work func() error) error {
	var st syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(dir, &st) != nil || st.Uid == 0 {
		return work()
	}
	gid, ownersGID := os.Getegid(), int(st.Gid)
	if owner, err := user.LookupId(strconv.Itoa(int(st.Uid))); err == nil {
		ownersGID, _ = strconv.Atoi(owner.Gid) // the directory's may well be root's
	}
	groups, err := syscall.Getgroups()
	if err != nil {
		return err
	}
	err = errors.Join(syscall.Setgroups(nil), syscall.Setegid(ownersGID), syscall.Seteuid(int(st.Uid)))
	if err == nil {
		err = work()
	}
	return errors.Join(err, syscall.Seteuid(0), syscall.Setegid(gid), syscall.Setgroups(groups))
}

// BackupFile is Backup to a file, which is replaced only by a whole copy.
func BackupFile(ctx context.Context, node Node, path string) (err error) {
	dir := filepath.Dir(path)
	if sameFile(dir, node.StateDir) {
		return job.Errorf(job.ErrUsage, "%s is in the state directory, and would be lost with it; choose another place", path)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return job.Errorf(job.ErrUsage, "%s is not a regular file; name a file, or - for stdout", path)
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	err = errors.Join(Backup(ctx, node, temp), temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return syncDir(dir)
}

// Recover makes node, which must be stopped, the only member of a new cluster.
// Its queue is the backup, or with none what its state directory holds.
func Recover(cfg *Config, node Node, backup io.Reader, log *slog.Logger) error {
	if running(node) {
		return fmt.Errorf("%s is running; stop every DM first", node.Name)
	}
	secret, err := cfg.loadSecret()
	if err != nil {
		return err
	}
	if backup != nil {
		err = MakeStateDir(node.StateDir)
	} else if _, err = os.Stat(node.StateDir); err != nil {
		err = fmt.Errorf("nothing to recover: %w; give a backup with --from", err)
	}
	if err != nil {
		return err
	}
	if err := recordRecovery(cfg, node, backup != nil, log); err != nil {
		return err
	}
	membership := cfg.membership(node, secret)
	membership.Log = log
	return queue.Recover(membership, backup)
}

// recordRecovery puts the operator's intent in the audit log, as the daemon would.
func recordRecovery(cfg *Config, node Node, fromBackup bool, log *slog.Logger) error {
	auditLog, err := audit.Open(cfg.Audit.In(node.StateDir), node.Name, log)
	if err != nil {
		return err
	}
	defer auditLog.CloseFiles()
	return auditLog.Durably(audit.Intent, "act", "recover", "from_backup", fromBackup)
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// running reports whether a daemon listens on node's local socket.
func running(node Node) bool {
	return client.AtSocket(node.Socket(), func(address string) error {
		conn, err := net.Dial("unix", address)
		if err == nil {
			_ = conn.Close()
		}
		return err
	}) == nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
