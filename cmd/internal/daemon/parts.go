package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"

	"gridms/gateway"
	"gridms/gateway/archive"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/sched"
)

// Site collects the scheduler's settings for each user, group, class, FES node and DM, and the drive count.
func (c *Config) Site() sched.Site {
	return sched.Site{
		Drives:  c.hsmTable().common.Drives,
		Users:   byName(c.Users, func(u userTable) (string, sched.UserPolicy) { return u.Name, u.UserPolicy }),
		Groups:  byName(c.Groups, func(g groupTable) (string, sched.GroupPolicy) { return g.Name, g.GroupPolicy }),
		Classes: c.classes(),
		FES:     byName(c.FES, func(f fesTable) (string, sched.FESPolicy) { return f.Name, f.FESPolicy }),
		Nodes:   byName(c.Nodes, func(n Node) (string, sched.NodePolicy) { return n.Name, n.NodePolicy }),
	}
}

func (c *Config) rights() archive.Config {
	return archive.Config{
		Root:    c.Disk.Root,
		Users:   each(c.Users, func(u userTable) archive.User { return u.User }),
		Groups:  each(c.Groups, func(g groupTable) archive.Group { return g.Group }),
		Classes: each(c.Classes, func(k classTable) string { return k.Name }),
		FES:     c.fesNodes(),
		Peers:   byName(c.Nodes, func(n Node) (string, string) { return n.Name, n.Peer }),

		AttachedMaxWait: c.Gateway.AttachedMaxWait.D(),
	}
}

func (c *Config) fesNodes() []fes.Node {
	return each(c.FES, func(f fesTable) fes.Node { return f.Node })
}

func (c *Config) settings() queue.Settings {
	return queue.Settings{
		Jobs: c.Queue, Policy: c.policy, Groups: c.rights().OwningGroups(), Scrub: c.scrubSettings(), Lease: c.Cluster.Lease.D(),
	}
}

func (c *Config) members() []cluster.Member {
	return each(c.Nodes, func(n Node) cluster.Member { return cluster.Member{Name: n.Name, Address: n.Peer} })
}

func (c *Config) membership(node Node, secrets cluster.Secrets) cluster.Config {
	return cluster.Config{
		Name: c.Cluster.Name, Node: node.Name, Dir: node.StateDir, Secret: secrets.Own, SecondSecret: secrets.Second,
		Members: c.members(), ElectionTimeout: c.Cluster.ElectionTimeout.D(), SnapshotEvery: uint64(c.Cluster.SnapshotEvery),
	}
}

func (c *Config) loadKeys() (*gateway.Keys, error) {
	authorizedKeys := byName(c.Users, func(u userTable) (string, string) { return u.Name, u.AuthorizedKeys })
	return gateway.LoadKeys(c.Gateway.HostKeys, authorizedKeys, c.Gateway.RevokedKeys)
}

func (c *Config) loadSecrets() (cluster.Secrets, error) {
	own, ownErr := readSecret("cluster.secret_file", c.Cluster.SecretFile)
	second, secondErr := readSecret("cluster.second_secret_file", c.Cluster.SecondSecretFile)
	return cluster.Secrets{Own: own, Second: second}, errors.Join(ownErr, secondErr)
}

// readSecret returns the content of the file that a config key names, untrimmed. It returns nil if the key is not set.
func readSecret(key, file string) ([]byte, error) {
	const maxSecret = 64 << 10
	if file == "" {
		return nil, nil
	}
	const advice = "copy it from another DM, or make the first with gridmsd init"
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %s", key, err, advice)
	}
	defer f.Close()
	secret, err := io.ReadAll(io.LimitReader(f, maxSecret+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	if len(secret) < cluster.MinSecret || len(secret) > maxSecret {
		return nil, fmt.Errorf("%s: %s must hold from %d to %d bytes; %s", key, file, cluster.MinSecret, maxSecret, advice)
	}
	return secret, nil
}

func each[T, P any](tables []T, part func(T) P) (parts []P) {
	for _, table := range tables {
		parts = append(parts, part(table))
	}
	return parts
}

func byName[T, P any](tables []T, part func(T) (string, P)) map[string]P {
	parts := map[string]P{}
	for _, table := range tables {
		name, p := part(table)
		parts[name] = p
	}
	return parts
}
