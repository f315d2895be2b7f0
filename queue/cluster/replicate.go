package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"gridms/etc"
)

// A follower is what the leader has learned of one peer's log.
type follower struct {
	match      raft.AppendEntriesRequest // an empty append: the follower's last known entry, and the last commit index sent
	acceptedAt time.Time
	announcing bool
	down       bool
	catchUpBy  time.Time // until then the log is kept for it, because it gets or got a snapshot
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	// Raft reuses resp, and decoding leaves alone what a message omits.
	*resp = raft.AppendEntriesResponse{}
	// Raft would go on sending heartbeats from a leader whose disk hangs. Send none, so that the
	// followers elect a new leader.
	if err := t.c.fault(); err != nil && len(req.Entries) == 0 {
		return err
	}
	if req.PrevLogEntry == 0 && len(req.Entries) == 0 {
		err := t.send(id, opHeartbeat, req, resp)
		t.noteContact(id, err)
		return err
	}

	trimRequest(req)
	entries, err := t.c.store.withData(req.Entries)
	if err != nil {
		return err
	}
	req.Entries = entries
	// Retry here rather than in Raft, which backs off for up to ten seconds. A DM that has come
	// back would wait that long for its entries.
	for {
		err := t.send(id, opAppend, req, resp)
		if err == nil {
			break
		}
		if !etc.Sleep(t.c.ctx, retryPause) || !t.leads(req.Term) || !t.c.isMember(id) || t.c.fault() != nil {
			return err
		}
	}
	if resp.Success {
		t.noteMatch(id, req)
	} else if !resp.NoRetryBackoff && resp.Term <= req.Term { // the follower's disk is full: pause in place of Raft's backoff
		resp.NoRetryBackoff = etc.Sleep(t.c.ctx, retryPause)
	}
	return nil
}

// trimRequest cuts req down to maxBatch bytes. Raft reads req again after the call, and so
// sends the dropped entries next.
func trimRequest(req *raft.AppendEntriesRequest) {
	req.Entries = firstBatch(req.Entries)
	// A follower commits every entry that it holds up to LeaderCommitIndex, even one that it has
	// not compared with the leader's. So cap that index at the last entry of this message.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
}

func (t *transport) leads(term uint64) bool {
	return t.c.raft.State() == raft.Leader && t.c.raft.CurrentTerm() == term
}

// follower must be called with t.mu held.
func (t *transport) follower(id raft.ServerID) *follower {
	if t.followers[id] == nil {
		t.followers[id] = new(follower)
	}
	return t.followers[id]
}

func (t *transport) noteContact(id raft.ServerID, err error) {
	t.mu.Lock()
	f := t.follower(id)
	changed := f.down != (err != nil)
	f.down = err != nil
	t.mu.Unlock()
	switch {
	case !changed || t.c.ctx.Err() != nil:
	case err != nil:
		t.c.log.Warn("the leader cannot reach a DM", "dm", nameOf(id), "error", err)
	default:
		t.c.log.Info("the leader reaches a DM again", "dm", nameOf(id))
	}
}

func (t *transport) noteMatch(id raft.ServerID, req *raft.AppendEntriesRequest) {
	match := *req
	if n := len(req.Entries); n > 0 {
		match.PrevLogEntry, match.PrevLogTerm, match.Entries = req.Entries[n-1].Index, req.Entries[n-1].Term, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.follower(id)
	f.match, f.acceptedAt = match, time.Now()
	t.sendCommitIndex(id, f)
}

// keepLogUntil asks that the log be kept for follower id, which gets a snapshot. The zero time ends that.
func (t *transport) keepLogUntil(id raft.ServerID, deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.follower(id).catchUpBy = deadline
}

// catchingUp reports whether a follower that gets or got a snapshot from this leader has yet to reach index.
// If the log were compacted now, it would need another snapshot, and in a large and busy queue yet another.
func (t *transport) catchingUp(index uint64) bool {
	if t.c.raft.State() != raft.Leader {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, f := range t.followers {
		if time.Now().Before(f.catchUpBy) && !f.down && f.match.PrevLogEntry < index && t.c.isMember(id) {
			return true
		}
	}
	return false
}

// keepsUp reports whether follower id has accepted an append within 3/4 of an election timeout.
func (t *transport) keepsUp(id raft.ServerID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.follower(id).acceptedAt) < t.c.cfg.ElectionTimeout*3/4
}

// announceCommits tells the followers of each commit at once. Raft does so only with the
// next entry or after CommitTimeout, and a caller on a follower would wait that long to
// read its own write. While the outbox is busy nothing extra is sent, since the next round
// carries the commit index.
func (t *transport) announceCommits(ctx context.Context, o *outbox) {
	for {
		advanced, emptied := t.c.replica.advanced.next(), o.emptied.next()
		t.mu.Lock()
		for id, f := range t.followers {
			t.sendCommitIndex(id, f)
		}
		t.mu.Unlock()
		select {
		case <-advanced:
		case <-emptied:
		case <-ctx.Done():
			return
		}
	}
}

// sendCommitIndex sends a follower an empty append, if it has yet to hear of a commit. It
// must be called with t.mu held.
func (t *transport) sendCommitIndex(id raft.ServerID, f *follower) {
	// Read the commit index before checking the term, or the index could come from a later leader.
	commit := min(t.c.raft.CommitIndex(), f.match.PrevLogEntry)
	if f.announcing || commit <= f.match.LeaderCommitIndex || !t.leads(f.match.Term) || t.c.view.Load().outbox.busy.Load() {
		return
	}
	f.match.LeaderCommitIndex, f.announcing = commit, true
	req := f.match
	t.c.tasks.start(func() {
		_ = t.send(id, opAppend, &req, new(raft.AppendEntriesResponse)) // on failure, Raft's next append carries the index
		t.mu.Lock()
		defer t.mu.Unlock()
		f.announcing = false
		t.sendCommitIndex(id, f)
	})
}
