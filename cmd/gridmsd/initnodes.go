package main

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"gridms/queue/cluster"
	"gridms/queue/job"
)

// A planNode is a [[node]] table.
type planNode struct{ Name, Host, SSH, HTTP, StateDir string }

func (n planNode) Peer() string          { return net.JoinHostPort(n.Host, "2223") }
func (n planNode) clientAddress() string { return net.JoinHostPort(n.Host, "2222") }

var isHostName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`).MatchString

// onLoopback reports whether the site is a trial on this machine. DMs on several machines need a shared disk.
func (c *initCmd) onLoopback() bool { return !c.Service && (c.Root == "" || len(c.DM) == 0) }

func (c *initCmd) planNodes() (nodes []planNode, err error) {
	hosts := c.DM
	switch {
	case len(hosts) > cluster.MaxMembers:
		return nil, job.Errorf(job.ErrUsage, "--dm: a cluster has at most %d DMs", cluster.MaxMembers)
	case len(hosts) == 0 && c.Service:
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		hosts = []string{host}
	case len(hosts) == 0:
		hosts = []string{"dm1"}
	}
	for i, host := range hosts {
		if _, err := netip.ParseAddr(host); err == nil || !isHostName(host) {
			return nil, job.Errorf(job.ErrUsage, "--dm %q: give a host name, without a port; each DM finds its [[node]] by that name", host)
		}
		name, _, _ := strings.Cut(host, ".")
		if slices.ContainsFunc(nodes, func(n planNode) bool { return n.Name == name }) {
			return nil, job.Errorf(job.ErrUsage, "--dm: two DMs are named %q", name)
		}
		n := planNode{Name: name, Host: host, SSH: ":2222", HTTP: "127.0.0.1:2224", StateDir: "state"}
		if c.onLoopback() {
			n.Host = fmt.Sprintf("127.0.0.%d", i+1)
			n.SSH, n.HTTP = n.clientAddress(), net.JoinHostPort(n.Host, "2224")
		}
		if c.Service {
			n.StateDir = "/var/lib/gridms"
		} else if len(hosts) > 1 {
			n.StateDir = "state/" + name
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}
