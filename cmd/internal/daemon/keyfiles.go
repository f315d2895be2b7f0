package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"gridms/gateway"
	"gridms/gateway/web"
	"gridms/mover/fes"
	"gridms/queue/cluster"
)

// readTimeout limits the reading of the config and its key files, which may be on a network file system.
const readTimeout = 10 * time.Second

// keyFiles is the content of the key, password and certificate files that a config names.
type keyFiles struct {
	secrets cluster.Secrets
	gateway *gateway.Keys
	web     *web.Access
	hosts   fes.Hosts
}

// loadKeyFiles reads them for a DM that answers HTTP at httpAddress. Its error names every file that cannot be used.
func (c *Config) loadKeyFiles(httpAddress string) (k keyFiles, _ error) {
	var gatewayErr, webErr, secretErr, hostsErr error
	k.gateway, gatewayErr = c.loadKeys()
	k.web, webErr = c.Web.Load(httpAddress)
	k.secrets, secretErr = c.loadSecrets()
	k.hosts, hostsErr = fes.LoadHosts(c.Mover, c.fesNodes())
	return k, errors.Join(gatewayErr, webErr, secretErr, hostsErr)
}

// digest identifies what must be the same on all DMs: the config's values, the users' keys, the
// mover's key and the FES nodes' keys. Layout, comments and the order of keys do not affect it.
//
// It leaves out the DM's host keys and TLS certificate, which may be its own. It also leaves out
// all secrets, since /metrics shows the digest to anyone. A second cluster secret counts by its public key.
func (c *Config) digest(keys keyFiles) string {
	hash := sha256.New()
	for _, d := range c.sources.documents {
		if len(d.Values) > 0 {
			fmt.Fprintf(hash, "%#v", d.Values) // fmt prints maps in key order
		}
	}
	publicKeys := slices.Concat(keys.gateway.Entries(), keys.hosts.PublicKeys())
	slices.Sort(publicKeys)
	fmt.Fprintf(hash, "%q", slices.Compact(publicKeys))
	// DMs that differ in their own secret cannot talk. A wrong second one would not show until too late.
	if second := keys.secrets.Second; second != nil {
		public, _ := cluster.PublicKey(second, c.Cluster.Name) // the cluster reports the error
		hash.Write(public)
	}
	return hex.EncodeToString(hash.Sum(nil)[:4])
}

// withReadTimeout calls read, and stops waiting for it after readTimeout or when ctx ends. A system call on a
// hung file system cannot be interrupted, so read may go on, and must change nothing that is in force.
func withReadTimeout[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-time.After(readTimeout):
		return none, fmt.Errorf("the config, or a file that it names, does not answer in %v; look for a hung mount", readTimeout)
	case <-ctx.Done():
		return none, errStopping
	}
}
