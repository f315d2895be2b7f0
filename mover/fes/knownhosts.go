package fes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"gridms/etc/hostkeys"
)

// knownHosts is the file of the nodes' host keys.
type knownHosts struct {
	*hostkeys.Reread[hostkeys.File]
}

func readKnownHosts(path string) (knownHosts, error) {
	if path == "" {
		return knownHosts{}, errors.New("mover.known_hosts must name the file that holds the FES nodes' host keys")
	}
	file, err := hostkeys.NewReread(path, hostkeys.Read)
	if err != nil {
		return knownHosts{}, fmt.Errorf("mover.known_hosts: %w", err)
	}
	return knownHosts{file}, nil
}

// current returns the keys that the file has now or, if it cannot be read, those that it had last.
// A fault in its content is an error, since that line may be meant to revoke a key.
func (k knownHosts) current(log *slog.Logger) (*hostkeys.File, error) {
	file, err := k.Current()
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		log.Warn("mover.known_hosts cannot be read, so the keys that it had last are used", "error", err)
	} else if err != nil {
		return nil, fmt.Errorf("mover.known_hosts: %w", err)
	}
	return file, nil
}
