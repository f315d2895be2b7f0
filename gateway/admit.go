package gateway

import (
	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// admit counts one session or command against the caller's limit, or refuses it. Call leave when it ends.
func (g *Gateway) admit(who identity) (leave func(), err error) {
	if who.local && !who.admin {
		return g.takePlace(&g.viewers, who, maxLocalViewers, "sessions", "the limit for local viewers")
	}
	return g.takePlace(&g.sessions, who, g.settings.Load().MaxSessions, "sessions", "gateway.max_sessions")
}

// admitConnection counts an SSH connection that has logged in, or refuses it. Call leave when it ends.
func (g *Gateway) admitConnection(who identity) (leave func(), err error) {
	return g.takePlace(&g.connections, who, g.settings.Load().MaxConnections, "connections", "gateway.max_connections")
}

// takePlace takes one of limit places for who, or audits the refusal. what and limitName go into the error.
func (g *Gateway) takePlace(places *etc.Places, who identity, limit int, what, limitName string) (leave func(), err error) {
	holder := who.user
	if who.local {
		holder = "account " + who.user // a [[user]] may have the same name
	}
	leave, ok := places.Take(holder, g.isAdmin(who), limit)
	if !ok {
		err = job.Errorf(job.ErrUnavailable, "%s has too many %s for %s: %s is %d, and no one user gets all; repeat the command later",
			g.opts.Node, what, who.user, limitName, limit)
		auditor{Gateway: g, who: who}.Refused("", err)
	}
	return leave, err
}

func (g *Gateway) isAdmin(who identity) bool {
	if who.local || g.opts.Archive == nil {
		return who.admin
	}
	caller, err := g.opts.Archive.Caller(who.user, who.from)
	if err != nil {
		return false
	}
	role, _ := caller.Role()
	return role == archive.Admin
}
