package main

import (
	"context"
	"net/netip"
	"os"
	"strings"

	"gridms/gateway"
	"gridms/queue/job"
)

type sessionCmd struct {
	thisDM
	User   string `required:"" placeholder:"U" help:"The [[user]] whose session this is."`
	Socket string `placeholder:"SOCKET" help:"The daemon's socket, for an account that cannot read the config. Default: the one in this DM's state_dir."`
}

func (c *sessionCmd) Run(ctx context.Context) (err error) {
	relay := gateway.Relay{
		User: c.User, Command: os.Getenv("SSH_ORIGINAL_COMMAND"),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if relay.Peer, relay.Local, err = addresses(os.Getenv("SSH_CONNECTION")); err != nil {
		return err
	}
	if c.Socket == "" {
		_, node, err := c.load()
		if err != nil {
			return err
		}
		c.Socket = node.Socket()
	}
	exit, err := relay.Run(ctx, c.Socket)
	if err == nil && exit != 0 {
		return exitStatus(exit)
	}
	return err
}

// addresses reads sshd's "CLIENT PORT SERVER PORT".
func addresses(connection string) (peer, local netip.Addr, err error) {
	if fields := strings.Fields(connection); len(fields) == 4 {
		peer, _ = netip.ParseAddr(fields[0])
		local, _ = netip.ParseAddr(fields[2])
	}
	if !peer.IsValid() || !local.IsValid() {
		err = job.Errorf(job.ErrUsage, "session: SSH_CONNECTION is %.100q, not two addresses with their ports; this command is for ForceCommand in sshd_config", connection)
	}
	return peer, local, err
}
