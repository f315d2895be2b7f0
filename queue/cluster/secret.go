package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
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

// errSecretChange has its cause on the first line, since status shows no more.
var errSecretChange = errors.New(`it differs from the secret in use: the file was overwritten, or a step of the rotation was skipped. ` +
	`Undo the change, and reload; a restart would cut this DM off
to replace the secret with an outage, stop every DM and then start them; if the others already run with the new secret, restart this one`)

// ChangeSecrets puts next in force, and reports whether it is. A member that started without a secret
// takes one only at a restart. A change that would cut this member off from peers that have yet
// to make it is an error. After an error nothing has changed. Calls must not overlap.
func (c *Cluster) ChangeSecrets(next Secrets) (inForce bool, _ error) {
	old := c.peers.Load()
	switch {
	case old == nil:
		return len(next.Own) == 0, nil
	case bytes.Equal(next.Own, old.secrets.Own) && bytes.Equal(next.Second, old.secrets.Second):
		return true, nil
	case !old.secrets.mayBecome(next):
		return false, errSecretChange
	}
	cfg := c.cfg
	cfg.Secret, cfg.SecondSecret = next.Own, next.Second
	fresh, err := newPeers(c.ctx, cfg, c.warnings)
	if err != nil {
		return false, err
	}
	c.peers.Store(fresh) // later calls use new connections, and so prove the new secret
	time.AfterFunc(retireAfter, old.closeConnections)
	return true, nil
}
