package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"time"
)

// retireAfter is how long the connections from before a change of secrets stay open, for the calls
// that are under way. One of those is the reload that has asked for the change.
const retireAfter = 2 * reloadTimeout

// Secrets are the secret that a member proves, and a second one that it also accepts from its
// peers. The second is set only while the cluster changes its secret.
type Secrets struct{ Own, Second []byte }

// peerKey derives the key pair of all members of the named cluster from a secret.
func peerKey(secret []byte, cluster string) (ed25519.PrivateKey, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "gridms peer key 1 "+cluster, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// PublicKey returns the key that a member with this secret shows to anybody who connects to it.
func PublicKey(secret []byte, cluster string) (ed25519.PublicKey, error) {
	private, err := peerKey(secret, cluster)
	if err != nil {
		return nil, err
	}
	return private.Public().(ed25519.PublicKey), nil
}

// mayBecome reports whether a member can change from s to next while its peers still have s. It can
// add or drop a second secret, and swap the two.
func (s Secrets) mayBecome(next Secrets) bool {
	return bytes.Equal(next.Own, s.Own) || len(s.Second) > 0 && bytes.Equal(next.Own, s.Second) && bytes.Equal(next.Second, s.Own)
}

// ChangeSecrets puts next in force, and reports whether it did. It refuses a change that would
// cut this member off from peers that have yet to make it. Calls must not overlap.
func (c *Cluster) ChangeSecrets(next Secrets) bool {
	old := c.peers.Load()
	switch {
	case old == nil:
		return len(next.Own) == 0
	case bytes.Equal(next.Own, old.secrets.Own) && bytes.Equal(next.Second, old.secrets.Second):
		return true
	case !old.secrets.mayBecome(next):
		return false
	}
	cfg := c.cfg
	cfg.Secret, cfg.SecondSecret = next.Own, next.Second
	fresh, err := newPeers(c.ctx, cfg, c.warnings)
	if err != nil {
		c.log.Error("cannot change the cluster secret", "error", err)
		return false
	}
	c.peers.Store(fresh) // later calls use new connections, and so prove the new secret
	time.AfterFunc(retireAfter, old.closeConnections)
	return true
}
