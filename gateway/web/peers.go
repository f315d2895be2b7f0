package web

import (
	"cmp"
	"net"
	"net/url"
)

// A Node is a DM's name, and its peer and http addresses from the config.
type Node struct{ Name, Peer, HTTP string }

// SetNodes tells the dashboard of the cluster's DMs, so that a stale page can point to the others.
func (s *Server) SetNodes(nodes []Node) { s.nodes.Store(&nodes) }

// A peerLink says how to reach another DM's dashboard.
type peerLink struct {
	Name string
	URL  string // empty if the DM has no http address, or one that only its own host can reach

	Tunnel string // the command that reaches such an address
}

func (s *Server) peerLinks() (links []peerLink) {
	for _, n := range *s.nodes.Load() {
		if n.Name != s.opts.Monitor.Node() {
			links = append(links, n.link(s.access.Load().tls != nil))
		}
	}
	return links
}

func (n Node) link(tls bool) peerLink {
	host, port, err := net.SplitHostPort(n.HTTP)
	if err != nil {
		return peerLink{Name: n.Name}
	}
	peerHost, _, _ := net.SplitHostPort(n.Peer)
	peerHost = cmp.Or(peerHost, n.Name)
	switch {
	case isLoopback(host) && !isLoopback(peerHost):
		// A link would lead to the reader's own machine, and through the old tunnel to the same DM.
		return peerLink{Name: n.Name, Tunnel: "ssh -L " + port + ":" + n.HTTP + " " + peerHost}
	case host == "" || net.ParseIP(host).IsUnspecified():
		host = peerHost
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: "/"}
	if tls {
		u.Scheme = "https"
	}
	return peerLink{Name: n.Name, URL: u.String()}
}
