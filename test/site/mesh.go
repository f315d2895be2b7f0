package site

import (
	"fmt"
	"slices"
)

// A Mesh puts a Link on the way from each DM to each other one.
type Mesh struct {
	links   map[[2]*DM]*Link
	configs map[*DM]string
}

// NewMesh gives each DM a configuration in which its peers are behind links.
// It serves up to nine DMs, which the Mesh must launch.
func (s *Site) NewMesh() *Mesh {
	s.t.Helper()
	m := &Mesh{map[[2]*DM]*Link{}, map[*DM]string{}}
	for i, from := range s.DMs {
		var peers string
		for j, to := range s.DMs {
			if from != to {
				link := NewLink(s.t, address(s.IP(10*(i+1)+j+1), linkPort), to.Peer)
				m.links[[2]*DM{from, to}] = link
				peers += fmt.Sprintf("[[node]]\nname = %q\npeer = %q\n", to.Name, link.Address)
			}
		}
		m.configs[from] = from.OwnConfig(peers)
	}
	return m
}

// Launch starts these daemons, and does not wait for them.
func (m *Mesh) Launch(dms ...*DM) {
	for _, dm := range dms {
		dm.LaunchWith(m.configs[dm])
	}
}

// Link returns the link that carries the connections that one DM makes to another.
func (m *Mesh) Link(from, to *DM) *Link { return m.links[[2]*DM{from, to}] }

// Isolate holds back all bytes between these DMs and the others.
func (m *Mesh) Isolate(dms ...*DM) {
	for ends, link := range m.links {
		if slices.Contains(dms, ends[0]) != slices.Contains(dms, ends[1]) {
			link.FreezeAfter(0)
		}
	}
}

// Heal lets all links flow again. What they held back arrives late.
func (m *Mesh) Heal() {
	for _, link := range m.links {
		link.Thaw()
	}
}

// Cut closes all connections between DMs.
func (m *Mesh) Cut() {
	for _, link := range m.links {
		link.Cut()
	}
}
