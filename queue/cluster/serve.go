package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/hashicorp/raft"

	"gridms/queue/job"
)

// listen opens the peer port, if this member can have peers.
func (c *Cluster) listen() error {
	address := c.cfg.address(c.cfg.Node)
	if c.peers.Load() == nil || address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(c.ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("cannot listen for peers: %w", err)
	}
	c.server = &http.Server{
		Handler: c.routes(), Protocols: onlyHTTP2(), HTTP2: http2Config(),
		ReadHeaderTimeout: handshakeTimeout,
		ErrorLog:          slog.NewLogLogger(c.log.Handler(), slog.LevelDebug),
	}
	// Serve closes the listener even if the server was closed first, and Cluster.Close waits for this task.
	c.tasks.start(func() {
		if err := c.server.Serve(tls.NewListener(listener, c.serverConfig())); !errors.Is(err, http.ErrServerClosed) {
			c.log.Error("the peer port has failed; restart this DM", "address", address, "error", err)
		}
	})
	return nil
}

// A handler serves one op.
type handler func(*http.Request) (any, error)

func handle[Q, A any](serve func(context.Context, Q) (A, error)) handler {
	return func(r *http.Request) (any, error) {
		var q Q
		if err := decode(r.Body, &q); err != nil {
			return nil, fmt.Errorf("%w: %w", errUnanswered, err)
		}
		return serve(r.Context(), q)
	}
}

func (c *Cluster) routes() http.Handler {
	t := c.trans
	handlers := map[op]handler{
		opAppend:     handle(t.serveAppend),
		opHeartbeat:  handle(t.serveHeartbeat),
		opVote:       handle(relay[raft.RequestVoteRequest](t)),
		opPreVote:    handle(relay[raft.RequestPreVoteRequest](t)),
		opTimeoutNow: handle(relay[raft.TimeoutNowRequest](t)),
		opSnapshot:   t.serveSnapshot,
		opTerm:       func(*http.Request) (any, error) { return c.raft.CurrentTerm(), nil },
		opHello:      func(*http.Request) (any, error) { return c.ownHello(), nil },
		opClock:      func(*http.Request) (any, error) { return c.cfg.Clock(), nil },
		opJoin:       handle(c.join),
		opAdmit:      handle(asLeader(c, c.admit)),
		opPropose:    handle(c.commit),
		opAsk:        handle(asLeader(c, c.answer)),
		opSync:       handle(asLeader(c, c.readIndex)),
		opAdd:        handle(asLeader(c, c.add)),
		opRemove:     handle(asLeader(c, c.remove)),
		opHandOver:   handle(asLeader(c, c.handOver)),
		opReload:     handle(c.reload),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve, ok := handlers[op(r.URL.Path)]
		if !ok {
			http.NotFound(w, r)
			return
		}
		var answer any
		err := errClosed
		if c.tasks.enter() {
			defer c.tasks.leave()
			if err = c.checkCaller(r); err == nil {
				answer, err = serve(r)
			}
		}
		c.respond(w, answer, err)
	})
}

// checkCaller refuses a call that is meant for another DM or state directory, or that
// comes from another cluster.
func (c *Cluster) checkCaller(r *http.Request) error {
	from, to := raft.ServerID(r.Header.Get(headerFrom)), raft.ServerID(r.Header.Get(headerTo))
	op, clusterID := op(r.URL.Path), r.Header.Get(headerClusterID)
	if !c.peers.Load().accepts(r.TLS) {
		return errWrongSecret // the secret has changed since this connection was made
	}
	if op == opClock {
		return nil // TLS has checked the secret, and the caller need not be a member
	}
	foreign := c.checkPeerCluster(nameOf(from), clusterID)
	if foreign != nil && op == opHeartbeat && nameOf(to) == c.cfg.Node {
		c.stopIfClaimedBy(nameOf(from))
	}
	switch {
	case nameOf(to) != c.cfg.Node:
		return unavailable("the address of %s leads to %s", nameOf(to), c.cfg.Node)
	case to != c.store.id && (to != serverID(c.cfg.Node, "") || op != opHello):
		return unavailable("%s has a new state directory, and does not answer for the old one", c.cfg.Node)
	case foreign != nil:
		return foreign
	case op == opHello:
		return nil
	case c.store.clusterID() == "" || clusterID == "" && op != opJoin:
		return fmt.Errorf("%w: %s and %s are not in one cluster yet", errUnanswered, nameOf(from), c.cfg.Node)
	}
	return nil
}

func (c *Cluster) respond(w http.ResponseWriter, answer any, err error) {
	if c.ctx.Err() != nil {
		// During shutdown, Raft's answer may depend on a term that was not saved (see store.SetUint64).
		err = fmt.Errorf("%w: %w", errUnanswered, context.Cause(c.ctx))
	}
	var body []byte
	if err == nil {
		body, err = encode(answer)
		if len(body) > maxMessage {
			err = fmt.Errorf("an answer of %d bytes is over the limit of %d", len(body), maxMessage)
		}
	}
	status := http.StatusOK
	switch {
	case errors.Is(err, errNotLeader):
		status = statusNotLeader
	case errors.Is(err, errUnanswered):
		status = statusUnanswered
	case err != nil:
		status = http.StatusConflict
	}
	if err != nil {
		body, _ = encode(job.AsError(err)) // two strings always encode
	}
	w.Header().Set(headerClusterID, c.store.clusterID())
	w.WriteHeader(status)
	_, _ = w.Write(body) // if this fails, the caller gets an error
}
