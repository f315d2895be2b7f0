package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// A MemberState is a member's place in the cluster. It gets a vote once it has caught up.
type MemberState struct {
	Member
	Voter bool
}

// serverID names a member together with its state folder. A seat that was added
// before its DM answered has no folder yet.
func serverID(name, dirID string) raft.ServerID { return raft.ServerID(name + "/" + dirID) }

func nameOf(id raft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

// server returns a voter. Raft wants addresses to be present and unique, which
// ours need not be, so the id is put in front.
func server(id raft.ServerID, address string) raft.Server {
	return raft.Server{Suffrage: raft.Voter, ID: id, Address: raft.ServerAddress(string(id) + "@" + address)}
}

func addressOf(s raft.Server) string {
	_, address, _ := strings.Cut(string(s.Address), "@")
	return address
}

// Members returns the seats by name, as far as this member knows them.
func (c *Cluster) Members() []MemberState {
	var members []MemberState
	for _, s := range c.servers() {
		// A later seat replaces an earlier one, which is about to be removed.
		members = slices.DeleteFunc(members, func(old MemberState) bool { return old.Name == nameOf(s.ID) })
		members = append(members, MemberState{Member{nameOf(s.ID), addressOf(s)}, s.Suffrage == raft.Voter})
	}
	slices.SortFunc(members, func(a, b MemberState) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

func (c *Cluster) servers() []raft.Server { return c.raft.GetConfiguration().Configuration().Servers }

func (c *Cluster) voters() []raft.ServerID {
	var ids []raft.ServerID
	for _, s := range c.servers() {
		if s.Suffrage == raft.Voter {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// serverNamed returns the newest seat of a member.
func (c *Cluster) serverNamed(name string) (raft.Server, bool) {
	for _, s := range slices.Backward(c.servers()) {
		if nameOf(s.ID) == name {
			return s, true
		}
	}
	return raft.Server{}, false
}

func (c *Cluster) isMember(id raft.ServerID) bool {
	return slices.ContainsFunc(c.servers(), func(s raft.Server) bool { return s.ID == id })
}

// A target is whom a call is for. An id without a folder matches any folder.
type target struct {
	id      raft.ServerID
	address string
}

// locate finds a member by the config file, or else by its seat.
func (c *Cluster) locate(id raft.ServerID) target {
	address := c.cfg.address(nameOf(id))
	if address == "" {
		current, _ := c.serverNamed(nameOf(id))
		address = addressOf(current)
	}
	return target{id, address}
}
