package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"gridms/etc"
	"gridms/queue/job"
)

// Add makes m a member, or changes its address. The DM need not be running yet: it gets
// its vote when it has caught up.
func (c *Cluster) Add(ctx context.Context, m Member) error {
	if err := m.check(true); err != nil {
		return err
	}
	if _, err := toLeader(ctx, c, opAdd, c.add, m); err != nil {
		return err
	}
	c.awaitMember(ctx, m.Name, true)
	return nil
}

// Remove removes a member, unless that would leave no working majority. The DM comes back
// only by Add, or by being started with an empty state directory.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	if err := c.Sync(ctx); err != nil {
		return err
	}
	if _, ok := c.serverNamed(name); !ok {
		return notMember(name)
	}
	if _, err := toLeader(ctx, c, opRemove, c.remove, name); err != nil {
		return err
	}
	c.awaitMember(ctx, name, false)
	return nil
}

func notMember(name string) error {
	return job.Errorf(job.ErrNotFound, "%q is not a member of the cluster", name)
}

// awaitMember waits, for at most an election timeout, until name's presence in Members equals want.
func (c *Cluster) awaitMember(ctx context.Context, name string, want bool) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ElectionTimeout)
	defer cancel()
	for {
		if _, ok := c.serverNamed(name); ok == want || !etc.Sleep(ctx, 5*time.Millisecond) {
			return
		}
	}
}

// withMembersLock runs change while no other membership change runs, so that what change has
// checked is still true when it acts.
func (c *Cluster) withMembersLock(ctx context.Context, change func() error) error {
	select {
	case c.membersLock <- struct{}{}:
		defer func() { <-c.membersLock }()
		return change()
	case <-ctx.Done():
		return errNotLeader
	}
}

// addNonvoter adds a member without a vote, or changes the address of one that is there.
func (c *Cluster) addNonvoter(ctx context.Context, id raft.ServerID, address string) error {
	_, known := c.serverNamed(nameOf(id))
	if !known && len(c.Members()) >= MaxMembers {
		return job.Errorf(job.ErrImpossible, "the cluster has %d members, which is the limit", MaxMembers)
	}
	_, err := awaitFuture(ctx, func() raft.IndexFuture {
		return c.raft.AddNonvoter(id, server(id, address).Address, 0, callTimeout)
	})
	if err == nil {
		c.log.Info("a DM is a member of the cluster", "dm", nameOf(id), "address", address)
	}
	return err
}

func (c *Cluster) removeServer(ctx context.Context, id raft.ServerID) error {
	_, err := awaitFuture(ctx, func() raft.IndexFuture { return c.raft.RemoveServer(id, 0, callTimeout) })
	return err
}

func (c *Cluster) add(ctx context.Context, m Member) (struct{}, error) {
	return struct{}{}, c.withMembersLock(ctx, func() error {
		if c.server == nil {
			return job.Errorf(job.ErrImpossible, "%s cannot have peers yet: give it a peer address and the cluster secret, and restart it", c.cfg.Node)
		}
		for _, s := range c.Members() {
			if s.Address == m.Address && s.Name != m.Name {
				return job.Errorf(job.ErrConflict, "%s is the address of %s", m.Address, s.Name)
			}
		}
		id := serverID(m.Name, "")
		if current, ok := c.serverNamed(m.Name); ok {
			id = current.ID
		}
		_, err := c.hello(ctx, target{serverID(m.Name, ""), cmp.Or(c.cfg.address(m.Name), m.Address)})
		if err != nil && !errors.Is(err, errUnanswered) {
			return job.Errorf(job.ErrConflict, "cannot add %s: %v", m.Name, err)
		}
		return c.addNonvoter(ctx, id, m.Address)
	})
}

// admit serves a DM that asks to join or reports a new address, and returns the cluster
// id. Only a DM with an empty state directory may join.
func (c *Cluster) admit(ctx context.Context, h hello) (string, error) {
	return c.store.clusterID(), c.withMembersLock(ctx, func() error {
		name := nameOf(h.ID)
		old, known := c.serverNamed(name)
		switch {
		case known && old.ID == h.ID:
		case h.ClusterID != "":
			return notMember(name)
		case known && old.ID != serverID(name, ""):
			if _, err := c.hello(ctx, c.locate(old.ID)); err == nil {
				return job.Errorf(job.ErrConflict, "another DM called %s is running at %s", name, addressOf(old))
			}
		}
		return c.addNonvoter(ctx, h.ID, h.Address)
	})
}

func (c *Cluster) remove(ctx context.Context, name string) (struct{}, error) {
	return struct{}{}, c.withMembersLock(ctx, func() error {
		staying := slices.DeleteFunc(c.voters(), func(id raft.ServerID) bool { return nameOf(id) == name })
		if len(staying) == 0 {
			return job.Errorf(job.ErrImpossible, "cannot remove %s: it is the last DM with a vote", name)
		}
		up := len(c.healthy(ctx, staying))
		if ctx.Err() != nil {
			return errNotLeader
		}
		if up <= len(staying)/2 {
			return job.Errorf(job.ErrImpossible, "cannot remove %s: only %d of the other %d voters work, which is no quorum; remove or repair the broken ones first", name, up, len(staying))
		}
		if name == c.cfg.Node {
			// Hand over, and let the next leader remove this DM. That spares the cluster
			// an election timeout.
			return cmp.Or(c.transfer(ctx, ""), errNotLeader)
		}
		for _, s := range c.servers() {
			if nameOf(s.ID) == name {
				if err := c.removeServer(ctx, s.ID); err != nil {
					return err
				}
				c.log.Info("a DM was removed from the cluster", "dm", name)
			}
		}
		return nil
	})
}

// maintainMembers runs while this member leads. It promotes non-voters that have caught up. If
// a DM has rejoined with a new state directory, it removes the DM's old server id.
func (c *Cluster) maintainMembers(ctx context.Context) {
	period := max(pollInterval, (c.cfg.ElectionTimeout / 4).Round(pollInterval))
	for {
		// A member has caught up once it holds what the leader held before the sleep.
		applied, committed := c.Index(), c.raft.CommitIndex()
		if !etc.Sleep(ctx, etc.UntilTick(period)) {
			return
		}
		var nonvoters []raft.ServerID
		for _, s := range c.servers() {
			if newest, _ := c.serverNamed(nameOf(s.ID)); newest.ID != s.ID {
				c.changeMember(ctx, s.ID, func(raft.Server) error { return c.removeServer(ctx, s.ID) })
			} else if s.Suffrage != raft.Voter {
				nonvoters = append(nonvoters, s.ID)
			}
		}
		for _, h := range c.helloAll(ctx, nonvoters) {
			switch reserved := serverID(nameOf(h.ID), ""); {
			case h.err != nil || h.ClusterID != c.store.clusterID():
			case !c.isMember(h.ID): // it was removed, and Add has put back only its name: add its full id
				c.changeMember(ctx, reserved, func(s raft.Server) error { return c.addNonvoter(ctx, h.ID, addressOf(s)) })
			case h.Fault == "" && h.Applied >= applied && h.Logged >= committed:
				c.changeMember(ctx, h.ID, func(s raft.Server) error { return c.promote(ctx, s) })
			}
		}
	}
}

// changeMember applies change to a server, if that is still in the cluster.
func (c *Cluster) changeMember(ctx context.Context, id raft.ServerID, change func(raft.Server) error) {
	err := c.withMembersLock(ctx, func() error {
		for _, s := range c.servers() {
			if s.ID == id {
				return change(s)
			}
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		c.warnings.warn(string(id), "cannot change a DM's membership; trying again", "dm", nameOf(id), "error", err)
	}
}

func (c *Cluster) promote(ctx context.Context, s raft.Server) error {
	_, err := awaitFuture(ctx, func() raft.IndexFuture { return c.raft.AddVoter(s.ID, s.Address, 0, callTimeout) })
	if err != nil {
		return fmt.Errorf("giving it a vote: %w", err)
	}
	c.log.Info("a DM has caught up, and now votes", "dm", nameOf(s.ID))
	return nil
}
