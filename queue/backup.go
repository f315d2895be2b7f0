package queue

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"gridms/queue/cluster"
	"gridms/queue/ledger"
)

// Backup writes a copy of the queue in a state folder, as one SQLite file. A
// daemon may be running on the folder.
func Backup(stateDir string, w io.Writer) error {
	return ledger.Copy(filepath.Join(stateDir, ledgerFile), w)
}

// Recover makes a stopped DM the only member of a new cluster. Its queue is the
// backup if there is one, and otherwise what the state folder holds.
func Recover(cfg cluster.Config, backup io.Reader) (err error) {
	l, err := openLedger(cfg, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if backup != nil {
		if l.Applied() != 0 {
			return errors.New(cfg.Dir + " holds a queue; move the folder away to recover from a backup")
		}
		if err := l.Restore(backup); err != nil {
			return err
		}
	}
	if err := cluster.Recover(cfg, machine{l}); err != nil {
		return err
	}
	return announceRecovery(cfg, l, backup != nil)
}

// announceRecovery commits the new cluster's first command, before any client or
// mover can act on the recovered queue.
func announceRecovery(cfg cluster.Config, l *ledger.Ledger, fromBackup bool) (err error) {
	entry, err := ledger.Encode(&ledger.Recovered{Backup: fromBackup}, time.Now())
	if err != nil {
		return err
	}
	// Without a secret it opens no port, so no other DM can join too early.
	cfg.Secret = nil
	cfg.Members = slices.DeleteFunc(slices.Clone(cfg.Members), func(m cluster.Member) bool { return m.Name != cfg.Node })
	c, err := cluster.Open(cfg, machine{l})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	ctx, cancel := context.WithTimeout(context.Background(), 10*busyWait)
	defer cancel()
	_, err = c.Propose(ctx, entry)
	return err
}
