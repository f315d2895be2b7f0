package cluster

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// A transport implements raft.Transport over the peer connections. This file holds votes,
// snapshots and the receiving side; replicate.go sends entries.
type transport struct {
	c         *Cluster
	inbox     chan raft.RPC
	heartbeat func(raft.RPC) // bypasses Raft's main loop

	mu        sync.Mutex
	followers map[raft.ServerID]*follower
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(c *Cluster) *transport {
	return &transport{c: c, inbox: make(chan raft.RPC), followers: map[raft.ServerID]*follower{}}
}

func (t *transport) Consumer() <-chan raft.RPC            { return t.inbox }
func (t *transport) SetHeartbeatHandler(f func(raft.RPC)) { t.heartbeat = f }

// LocalAddr returns the server id. Raft records votes under this value, so it must not
// change when the DM's address does.
func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.c.store.id) }

func (*transport) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }
func (*transport) DecodePeer(a []byte) raft.ServerAddress                  { return raft.ServerAddress(a) }

func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) send(id raft.ServerID, op op, req, resp any) error {
	select {
	case <-t.c.started: // Raft's goroutines may call this before c.raft is set
	case <-t.c.ctx.Done():
		return errClosed
	}
	return t.c.call(t.c.ctx, t.c.locate(id), op, req, resp)
}

// RequestPreVote fails while this DM has a fault, which keeps it from being elected.
func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if err := t.c.fault(); err != nil {
		return err
	}
	return t.send(id, opPreVote, req, resp)
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.send(id, opVote, req, resp)
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.send(id, opTimeoutNow, req, resp)
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	meta, err := encode(req)
	if err != nil {
		return err
	}
	// Allow a minute, plus a second per MiB. Pings detect a dead peer; this is for one whose disk hangs.
	deadline := time.Now().Add(time.Minute + time.Duration(req.Size>>20)*time.Second)
	ctx, cancel := context.WithDeadline(t.c.ctx, deadline)
	defer cancel()
	t.keepLogUntil(id, deadline)
	// Send data through a pipe: Raft closes data when this call returns, but net/http may go on
	// reading a request body after that.
	body, feed := io.Pipe()
	var copier sync.WaitGroup
	defer copier.Wait()
	defer body.Close()
	copier.Go(func() {
		_, err := io.Copy(feed, data)
		feed.CloseWithError(err)
	})
	header := http.Header{headerSnapshot: {base64.StdEncoding.EncodeToString(meta)}}
	err = t.c.send(ctx, t.c.locate(id), trafficSnapshots, opSnapshot, header, body, resp)
	if err != nil || !resp.Success {
		t.keepLogUntil(id, time.Time{})
	}
	if err != nil && t.c.ctx.Err() == nil {
		t.c.warnings.warn(string(id), "cannot send a snapshot; trying again", "dm", nameOf(id), "error", err)
	}
	return err
}

// deliver hands a message to Raft's main loop, and waits for the answer.
func (t *transport) deliver(ctx context.Context, command any, data io.Reader) (any, error) {
	answer := make(chan raft.RPCResponse, 1)
	select {
	case t.inbox <- raft.RPC{Command: command, Reader: data, RespChan: answer}:
	case <-ctx.Done():
		return nil, errUnanswered
	case <-t.c.ctx.Done():
		return nil, errUnanswered
	}
	select {
	case a := <-answer:
		return a.Response, a.Error
	case <-t.c.ctx.Done():
		return nil, errUnanswered
	}
}

func relay[Q any](t *transport) func(context.Context, Q) (any, error) {
	return func(ctx context.Context, q Q) (any, error) { return t.deliver(ctx, &q, nil) }
}

// serveHeartbeat uses Raft's fast path only for a heartbeat that changes neither term nor
// state. On that path, Raft would save a new term in a race with its main loop.
func (t *transport) serveHeartbeat(ctx context.Context, req raft.AppendEntriesRequest) (any, error) {
	if req.Term != t.c.raft.CurrentTerm() || t.c.raft.State() != raft.Follower {
		return t.deliver(ctx, &req, nil)
	}
	answer := make(chan raft.RPCResponse, 1)
	t.heartbeat(raft.RPC{Command: &req, RespChan: answer})
	select {
	case a := <-answer:
		return a.Response, a.Error
	default:
		return nil, errUnanswered
	}
}

func (t *transport) serveAppend(ctx context.Context, req raft.AppendEntriesRequest) (any, error) {
	skipCompacted(&req, t.c.store.compactedIndex.Load())
	return t.deliver(ctx, &req, nil)
}

// skipCompacted drops the entries of req that this member's snapshot covers. They are
// committed, so they match the leader's. Raft would look for them in the log, refuse the
// request, and be sent the same snapshot again and again.
func skipCompacted(req *raft.AppendEntriesRequest, compactedIndex uint64) {
	if req.PrevLogEntry <= compactedIndex {
		req.Entries = req.Entries[min(compactedIndex-req.PrevLogEntry, uint64(len(req.Entries))):]
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
}

func (t *transport) serveSnapshot(r *http.Request) (any, error) {
	var req raft.InstallSnapshotRequest
	if err := decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(r.Header.Get(headerSnapshot))), &req); err != nil {
		return nil, fmt.Errorf("unreadable snapshot header: %w", err)
	}
	if req.LastLogIndex <= t.c.store.compactedIndex.Load() || t.c.store.holds(req.LastLogIndex, req.LastLogTerm) {
		// This member is already past the snapshot. Raft would roll back to it, and to its
		// list of members.
		term := t.c.raft.CurrentTerm()
		return &raft.InstallSnapshotResponse{Term: term, Success: req.Term >= term}, nil
	}
	answer, err := t.deliver(r.Context(), &req, io.LimitReader(r.Body, req.Size))
	if resp, ok := answer.(*raft.InstallSnapshotResponse); ok && resp.Success {
		err = t.c.store.installed(req.LastLogIndex)
	}
	return answer, err
}
