package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"gridms/queue/job"
)

// An op is the URL path of one kind of call. Bodies are MessagePack maps, keyed by the names
// of struct fields. So adding a field needs no new protocol version, but a renamed field must
// keep its old name in a codec tag.
type op string

const (
	opAppend     op = "/v1/raft/append"
	opHeartbeat  op = "/v1/raft/heartbeat"
	opVote       op = "/v1/raft/vote"
	opPreVote    op = "/v1/raft/prevote"
	opTimeoutNow op = "/v1/raft/timeout-now"
	opSnapshot   op = "/v1/raft/snapshot"
	opTerm       op = "/v1/term"
	opHello      op = "/v1/hello"
	opClock      op = "/v1/clock"
	opJoin       op = "/v1/join"
	opAdmit      op = "/v1/admit"
	opPropose    op = "/v1/propose"
	opAsk        op = "/v1/ask"
	opSync       op = "/v1/sync"
	opAdd        op = "/v1/add"
	opRemove     op = "/v1/remove"
	opHandOver   op = "/v1/hand-over"
	opReload     op = "/v1/reload"
)

const (
	headerFrom      = "Gridms-From"
	headerTo        = "Gridms-To"
	headerClusterID = "Gridms-Life"
	headerSnapshot  = "Gridms-Snapshot"

	// HTTP statuses of failed calls. Any other failure has status 409, and a job.Error as
	// its body.
	statusNotLeader  = http.StatusMisdirectedRequest
	statusUnanswered = http.StatusServiceUnavailable

	maxMessage = 4 * maxEntry
)

var msgpack = &codec.MsgpackHandle{WriteExt: true}

func encode(v any) (data []byte, err error) {
	err = codec.NewEncoderBytes(&data, msgpack).Encode(v)
	return data, err
}

func decode(r io.Reader, v any) error {
	data, err := io.ReadAll(io.LimitReader(r, maxMessage+1))
	if err != nil {
		return err
	}
	if len(data) > maxMessage {
		return fmt.Errorf("a message is over the limit of %d bytes", maxMessage)
	}
	return codec.NewDecoderBytes(data, msgpack).Decode(v)
}

// call sends the request q to a peer, and decodes the answer into a.
func (c *Cluster) call(ctx context.Context, to target, op op, q, a any) error {
	body, err := encode(q)
	if err != nil {
		return err
	}
	class, timeout := trafficOther, callTimeout
	switch op {
	case opHeartbeat, opVote, opPreVote, opTimeoutNow, opTerm, opHello:
		class, timeout = trafficUrgent, max(time.Second, 2*c.cfg.ElectionTimeout)
	case opAppend, opPropose:
		class = trafficEntries
	case opReload:
		timeout = reloadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.send(ctx, to, class, op, http.Header{}, bytes.NewReader(body), a)
}

func (c *Cluster) send(ctx context.Context, to target, class traffic, op op, header http.Header, body io.Reader, a any) error {
	name := nameOf(to.id)
	unanswered := func(err error) error {
		return fmt.Errorf("%w from %s at %s: %w", errUnanswered, name, to.address, err)
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	peers := c.peers.Load()
	if peers == nil || to.address == "" {
		return unanswered(errors.New("no peer address or no secret"))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+to.address+string(op), body)
	if err != nil {
		return unanswered(err)
	}
	req.Header = header
	header.Set(headerFrom, string(c.store.id))
	header.Set(headerTo, string(to.id))
	header.Set(headerClusterID, c.store.clusterID())
	resp, err := peers.clients[class].RoundTrip(req)
	if errors.Is(err, errWrongSecret) {
		return fmt.Errorf("refused %s at %s: %w", name, to.address, err)
	} else if err != nil {
		return unanswered(cmp.Or(context.Cause(ctx), err))
	}
	defer resp.Body.Close()
	if err := c.checkPeerCluster(name, resp.Header.Get(headerClusterID)); err != nil {
		return err
	}

	failure := new(job.Error)
	switch resp.StatusCode {
	case http.StatusOK:
		if err := decode(resp.Body, a); err != nil {
			return unanswered(err)
		}
		return nil
	case statusNotLeader:
		return errNotLeader
	case http.StatusNotFound:
		return unavailable("%s does not know the call %s; it runs another version of gridmsd", name, op)
	}
	if err := decode(resp.Body, failure); err != nil {
		return unanswered(err)
	}
	if resp.StatusCode == statusUnanswered {
		return unanswered(failure)
	}
	return failure
}
