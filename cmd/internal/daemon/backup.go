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
	"strconv"
	"strings"
	"syscall"
	"time"

	"gridms/etc"
	"gridms/etc/accounts"
	"gridms/gateway/audit"
	"gridms/gateway/client"
	"gridms/queue"
	"gridms/queue/job"
)

// Backup writes a copy of node's queue to w. If the daemon is running, Backup asks it for the copy,
// so that no second account opens the live database. Otherwise it reads the state directory, unless
// another DM answers.
func Backup(ctx context.Context, cfg *Config, node Node, w io.Writer) error {
	if up, err := running(node); err != nil {
		return err
	} else if up {
		return backupFromDaemon(ctx, node, w)
	}
	if err := checkOthersAreStopped(cfg, node); err != nil {
		return fmt.Errorf("%s is stopped, but %w; take the backup on a DM that runs", node.Name, err)
	}
	return asOwner(node.StateDir, func() error { return queue.Backup(node.StateDir, w) })
}

func backupFromDaemon(ctx context.Context, node Node, w io.Writer) error {
	cfg := client.DefaultConfig()
	cfg.Socket, cfg.RetryFor = node.Socket(), 0 // no retries: a partly written copy cannot be resumed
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

// asOwner runs work as the owner of dir if this process is root. Otherwise that owner
// could plant a symlink in dir, and have root open some other file.
func asOwner(dir string, work func() error) error {
	var st syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(dir, &st) != nil || st.Uid == 0 {
		return work()
	}
	gid, ownersGID := os.Getegid(), int(st.Gid)
	if owner, err := accounts.LookupUser(strconv.Itoa(int(st.Uid))); err == nil {
		ownersGID = owner.GID // not the directory's group, which may be root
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

// BackupFile writes a Backup to the file at path. An existing file is replaced only once the copy is complete.
func BackupFile(ctx context.Context, cfg *Config, node Node, path string) (err error) {
	dir := filepath.Dir(path)
	if sameFile(dir, node.StateDir) {
		return job.Errorf(job.ErrUsage, "%s is in the state directory, and would be lost with it; choose another place", path)
	}
	if info, err := os.Lstat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return job.Errorf(job.ErrUsage, "%q is not a regular file; name a file that is no link, or - for stdout", path)
	}
	// A stopped DM cannot tell whether the others are stopped too, or out of its reach.
	if _, err := os.Stat(path); err == nil && len(cfg.Nodes) > 1 {
		if up, err := running(node); err != nil {
			return err
		} else if !up {
			return fmt.Errorf("%s is stopped, so its queue may be older than %s; take the backup on a DM that runs, or name a new file", node.Name, path)
		}
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	err = errors.Join(Backup(ctx, cfg, node, temp), temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return etc.SyncDir(dir)
}

// Recover makes node, which must be stopped, the only member of a new cluster. The new queue comes
// from backup, or from node's state directory if backup is nil.
func Recover(cfg *Config, node Node, backup io.Reader, log *slog.Logger) error {
	if up, err := running(node); err != nil {
		return err
	} else if up {
		return fmt.Errorf("%s is running; stop every DM first", node.Name)
	}
	if err := checkOthersAreStopped(cfg, node); err != nil {
		return fmt.Errorf("%w; stop every DM first", err)
	}
	secrets, err := cfg.loadSecrets()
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
	auditLog, err := audit.Open(cfg.Audit.In(node.StateDir), node.Name, log)
	if err != nil {
		return err
	}
	defer auditLog.CloseFiles()
	if err := auditLog.Durably(audit.Intent, "act", "recover", "from_backup", backup != nil); err != nil {
		return err
	}
	membership := cfg.membership(node, secrets)
	membership.Log = log
	return queue.Recover(membership, backup)
}

// checkOthersAreStopped returns an error if a DM other than node answers at its peer address.
func checkOthersAreStopped(cfg *Config, node Node) error {
	for _, other := range cfg.Nodes {
		if other.Name != node.Name && listens(other.Peer) {
			return fmt.Errorf("%s answers at %s, and may have a newer queue", other.Name, other.Peer)
		}
	}
	return nil
}

// running reports whether a daemon listens on node's local socket. It fails if this account may not find out.
func running(node Node) (bool, error) {
	conn, err := client.DialSocket(context.Background(), node.Socket())
	if errors.Is(err, fs.ErrPermission) {
		return false, fmt.Errorf("%w; run this as root, or as the daemon's account", err)
	}
	if err == nil {
		_ = conn.Close()
	}
	return err == nil, nil
}

// listens reports whether something accepts connections at address.
func listens(address string) bool {
	dialer := net.Dialer{Timeout: 2 * time.Second}
	conn, err := dialer.Dial("tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
