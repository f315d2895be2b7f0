package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"

	"gridms/gateway/archive"
	"gridms/queue"
	"gridms/queue/cluster"
)

func (c checker) peer(ctx context.Context, peer cluster.Member) (string, error) {
	secrets, err := c.loadSecrets()
	if err != nil {
		return "", warnf("not tried without the secret")
	}
	now := wallClock()
	asked := now()
	clock, err := cluster.Greet(ctx, c.membership(c.node, secrets), peer)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		if _, unknown := errors.AsType[*net.DNSError](err); !unknown {
			return "", warnf("%w; start it, or open that port to this DM", err)
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w; every DM needs the same config and secret file", peer.Address, err)
	}
	if clock.IsZero() {
		return peer.Address + " proves the secret, and is too old to tell its time", nil
	}
	// The peer read its clock between asked and now, so only a time outside that interval counts as skew.
	if skew := max(clock.Sub(now()), 0) + min(clock.Sub(asked), 0); skew.Abs() > queue.MaxSkew {
		return "", warnf("its clock is %s this DM's; synchronize the clocks of all DMs", archive.DescribeSkew(skew))
	}
	return peer.Address + " proves the secret, and its clock agrees", nil
}
