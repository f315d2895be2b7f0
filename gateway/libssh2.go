package gateway

import (
	"bytes"
	"strings"
	"time"

	glider "github.com/gliderlabs/ssh"
)

// libssh2Grace is how long libssh2 gets to close a channel on which a copy has failed.
const libssh2Grace = 2 * time.Second

// dropStuckCopier closes the connection of a client that has not noticed the end of a
// failed copy. libssh2, and so curl, waits for ever on a channel that has been closed.
func (s *session) dropStuckCopier(sess glider.Session, exit int) {
	copying := sess.Subsystem() == "sftp" || strings.HasPrefix(sess.RawCommand(), "scp ")
	if exit == 0 || !copying || !bytes.HasPrefix(s.conn.ClientVersion(), []byte("SSH-2.0-libssh2")) {
		return
	}
	select {
	case <-s.ctx.Done():
	case <-time.After(libssh2Grace):
		_ = s.conn.Close()
	}
}
