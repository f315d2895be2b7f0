package fes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"gridms/etc/hostkeys"
)

// rereadTimeout is how long a login waits for the known_hosts file.
const rereadTimeout = 2 * time.Second

// knownHosts is the file of the nodes' host keys. Each login reads it again, so that a new key needs
// no reload. It may be on a network file system, whose outage must not stop transfers.
type knownHosts struct {
	path  string
	last  atomic.Pointer[hostkeys.File] // from the last read that succeeded
	reads singleflight.Group            // so that a hung file system blocks only one goroutine
}

func readKnownHosts(path string) (*knownHosts, error) {
	if path == "" {
		return nil, errors.New("mover.known_hosts must name the file that holds the FES nodes' host keys")
	}
	k := &knownHosts{path: path}
	return k, k.read()
}

func (k *knownHosts) read() error {
	file, err := hostkeys.Read(k.path)
	if err != nil {
		return fmt.Errorf("mover.known_hosts: %w", err)
	}
	k.last.Store(file)
	return nil
}

// current returns the keys that the file has now or, if it cannot be read, those that it had last.
// A fault in its content is an error, since that line may be meant to revoke a key.
func (k *knownHosts) current(log *slog.Logger) (*hostkeys.File, error) {
	const fallback = "mover.known_hosts cannot be read, so the keys that it had last are used"
	select {
	case result := <-k.reads.DoChan("", func() (any, error) { return nil, k.read() }):
		if _, unreadable := errors.AsType[*fs.PathError](result.Err); unreadable {
			log.Warn(fallback, "error", result.Err)
		} else if result.Err != nil {
			return nil, result.Err
		}
	case <-time.After(rereadTimeout):
		log.Warn(fallback, "error", fmt.Sprintf("%s: no answer in %v", k.path, rereadTimeout))
	}
	return k.last.Load(), nil
}
