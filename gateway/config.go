package gateway

import (
	"errors"
	"fmt"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/shell"
)

// Config is the [gateway] table.
type Config struct {
	HostKeys []string `toml:"host_keys"`

	// RevokedKeys is a file like sshd's RevokedKeys. Empty means none.
	RevokedKeys string `toml:"revoked_keys"`

	// ViewerGroup is the name or number of the system group whose members are
	// viewers on the local socket. Empty means the daemon's own group.
	ViewerGroup string `toml:"viewer_group"`

	MaxConnections int `toml:"max_connections"`
	MaxLogins      int `toml:"max_logins"`   // connections that have not authenticated yet
	MaxSessions    int `toml:"max_sessions"` // SSH sessions, and commands of the subsystem

	LoginTimeout etc.Duration `toml:"login_timeout"`
	Keepalive    etc.Duration `toml:"keepalive"`
	IdleTimeout  etc.Duration `toml:"idle_timeout"` // closes a connection that has run no command for this long

	Shell shell.Config `toml:"-"` // filled from [shell], [[alias]], [[command]] and [gridftp]

	// AttachedMaxWait is how long an scp, SFTP or GridFTP client may wait for its transfer to start.
	AttachedMaxWait etc.Duration `toml:"attached_max_wait"`
}

const (
	// maxCommandLine is in bytes. Linux puts the same limit on the command that sshd passes to a shell.
	maxCommandLine = 128 << 10

	// A client is dead when a keepalive goes unanswered for this many intervals.
	keepaliveMisses = 4

	// maxLocalViewers limits the connections and commands of all non-admin accounts on the local
	// socket, together. Any account on the DM can connect, and must not use up the pools' sessions.
	maxLocalViewers = 256

	// turnAwayGrace is how long a connection over max_connections stays open, so that its client can learn why.
	turnAwayGrace = 2 * time.Second

	// Shutdown waits for clients to get their exit status: stopGrace for the next, maxStopGrace in all.
	stopGrace, maxStopGrace = 2 * time.Second, 15 * time.Second
)

// DefaultConfig returns the defaults of the [gateway] table.
func DefaultConfig() Config {
	return Config{
		MaxConnections: 10_000,
		MaxLogins:      1_000,
		MaxSessions:    20_000,
		LoginTimeout:   etc.Duration(30 * time.Second),
		Keepalive:      etc.Duration(15 * time.Second),
		IdleTimeout:    etc.Duration(24 * time.Hour),

		AttachedMaxWait: etc.Duration(archive.DefaultAttachedMaxWait),
	}
}

// Validate checks the values. It reads no file.
func (c Config) Validate() error {
	var errs []error
	if len(c.HostKeys) == 0 {
		errs = append(errs, errors.New("gateway.host_keys must name at least one private key"))
	}
	positive := func(key string, n int64) {
		if n <= 0 {
			errs = append(errs, fmt.Errorf("gateway.%s must be above zero", key))
		}
	}
	positive("max_connections", int64(c.MaxConnections))
	positive("max_logins", int64(c.MaxLogins))
	positive("max_sessions", int64(c.MaxSessions))
	positive("login_timeout", int64(c.LoginTimeout))
	positive("keepalive", int64(c.Keepalive))
	positive("idle_timeout", int64(c.IdleTimeout))
	positive("attached_max_wait", int64(c.AttachedMaxWait))
	return errors.Join(append(errs, c.Shell.Validate())...)
}
