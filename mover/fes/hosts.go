package fes

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	"gridms/etc/hostkeys"
)

// Hosts are checked nodes with the keys for logging in to them, ready for one call of Pool.Reload.
type Hosts struct {
	byName     map[string]*host
	identity   *hostkeys.Identity
	publicKeys []string
}

// LoadHosts checks the config and reads its key files.
func LoadHosts(cfg Config, nodes []Node) (Hosts, error) {
	if err := cfg.Validate(); err != nil || len(nodes) == 0 {
		return Hosts{}, err
	}
	identity, err := readIdentity(cfg.Identity)
	if err != nil {
		return Hosts{}, err
	}
	if cfg.KnownHosts == "" {
		return Hosts{}, errors.New("mover.known_hosts must name the file that holds the FES nodes' host keys")
	}
	known, err := hostkeys.ReadKnownHosts(cfg.KnownHosts)
	if err != nil {
		return Hosts{}, fmt.Errorf("mover.known_hosts: %w", err)
	}
	byName := make(map[string]*host, len(nodes))
	for _, n := range nodes {
		if err := n.Validate(); err != nil {
			return Hosts{}, err
		}
		if byName[n.Name] != nil {
			return Hosts{}, fmt.Errorf("fes %s: two [[fes]] tables have this name", n.Name)
		}
		n.Paths = slices.Clone(n.Paths)
		byName[n.Name] = &host{
			Node: n, cfg: cfg, identity: identity, known: known,
			loginTimeout: min(maxLoginTimeout, cfg.StallTimeout.D()),
			logins:       make(chan struct{}, maxLogins),
			stripeLogins: make(chan struct{}, maxStripeLogins),
			handover:     make(chan *link),
		}
	}
	return Hosts{byName, identity, append(known.Last().Entries(), ssh.FingerprintSHA256(identity.Key.PublicKey()))}, nil
}

// Identity returns the mover's key, or nil if there are no nodes.
func (h Hosts) Identity() *hostkeys.Identity { return h.identity }

// PublicKeys describes the mover's key and each of the nodes' keys, as they were loaded, for comparing DMs.
func (h Hosts) PublicKeys() []string { return h.publicKeys }
