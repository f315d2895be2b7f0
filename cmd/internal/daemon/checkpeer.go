package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"

	"gridms/queue/cluster"
)

func (c checker) peer(ctx context.Context, peer cluster.Member) (string, error) {
	secret, err := c.loadSecret()
	if err != nil {
		return "", warnf("not tried without the secret")
	}
	err = cluster.Greet(ctx, c.membership(c.node, secret), peer)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		if _, unknown := errors.AsType[*net.DNSError](err); !unknown {
			return "", warnf("%w; start it, or open that port to this DM", err)
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w; every DM needs the same config and secret file", peer.Address, err)
	}
	return peer.Address + " proves the secret", nil
}
