package queue

import (
	"errors"
	"io"
	"path/filepath"
	"time"

	"gridms/queue/cluster"
	"gridms/queue/ledger"
)

// Backup writes a copy of the queue in a state directory, as one SQLite file. A
// daemon may be running on the directory.
func Backup(stateDir string, w io.Writer) error {
	return ledger.Copy(filepath.Join(stateDir, ledgerFile), w)
}

// Recover makes a stopped DM the only member of a new cluster. Its queue is the
// backup if there is one, and otherwise what the state directory holds.
func Recover(cfg cluster.Config, backup io.Reader) (err error) {
	path, err := ledgerPath(cfg)
	if err != nil {
		return err
	}
	l, err := ledger.Open(path, cfg.Log, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	first, err := ledger.Encode(&ledger.Recovered{}, ledger.BaseLevel, time.Now())
	if err != nil {
		return err
	}
	return cluster.Recover(cfg, l, backup, first)
}
