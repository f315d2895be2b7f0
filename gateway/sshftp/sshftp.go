// Package sshftp serves GridFTP with its control channel inside an ssh session,
// which is what globus-url-copy speaks to an sshftp:// URL.
package sshftp

import (
	"context"
	"io"
	"net/netip"

	"gridms/gateway/archive"
)

// Serve holds one GridFTP session on stdin and stdout, and returns its exit
// status. local and peer are the two ends of the ssh connection.
func Serve(ctx context.Context, c *archive.Caller, cfg Config, local, peer netip.Addr, stdin io.Reader, stdout io.Writer) (exit int) {
	io.WriteString(stdout, "500 Server is not configured for SSHFTP connections.\r\n")
	return 1
}
