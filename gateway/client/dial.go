package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"gridms/etc/hostkeys"
	"gridms/queue/job"
)

// A route is a way to connect to one DM, by SSH or by the local socket. dial's connection is closed
// when ctx ends. If dial's error has a code that is Final, the client does not try this DM again.
type route struct {
	name string
	dial func(ctx context.Context) (io.ReadWriter, error)
}

func socketRoute(path string) route {
	return route{path, func(ctx context.Context) (io.ReadWriter, error) {
		conn, err := DialSocket(ctx, path)
		if errors.Is(err, fs.ErrPermission) {
			return nil, job.Errorf(job.ErrDenied, "permission denied; every directory above the socket must be open to you (chmod o+x)")
		}
		return conn, err
	}}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, op.Err // drop the address from the message; the caller adds it
	}
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// A login holds the settings and keys for logging in to the DMs by SSH. Each login reads the key files
// again, since a command may wait for days and then log in to another DM.
type login struct {
	Config
	identity *hostkeys.Reread[hostkeys.Identity]
	known    hostkeys.KnownHosts
}

func sshRoutes(cfg Config) ([]route, error) {
	l := &login{Config: cfg}
	if err := l.load(); err != nil {
		return nil, err
	}
	var routes []route
	for _, dm := range cfg.DMs {
		address := strings.TrimSpace(dm)
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), "22")
		}
		host, port, _ := net.SplitHostPort(address)
		if n, err := net.LookupPort("tcp", port); host == "" || err != nil || n == 0 {
			return nil, fmt.Errorf("the DM %q is not HOST or HOST:PORT", dm)
		}
		routes = append(routes, route{address, func(ctx context.Context) (io.ReadWriter, error) {
			return l.openSubsystem(ctx, address)
		}})
	}
	return routes, nil
}

// load applies ssh's defaults for the user, private key and known_hosts, and then reads both files.
func (l *login) load() (err error) {
	if l.User == "" {
		me, err := user.Current()
		if err != nil {
			return fmt.Errorf("no login name: %w; give --user", err)
		}
		l.User = me.Username
	}
	if l.Identity == "" {
		if l.Identity = ownFile("id_ed25519", "id_ecdsa", "id_rsa"); l.Identity == "" {
			return errors.New("no private key in ~/.ssh; give one with -i, or as identity in client.toml")
		}
	}
	if l.KnownHosts == "" {
		if l.KnownHosts = ownFile("known_hosts"); l.KnownHosts == "" {
			return errors.New("no ~/.ssh/known_hosts; give the DMs' host keys with --known-hosts, or as known_hosts in client.toml")
		}
	}
	readIdentity := func(path string) (*hostkeys.Identity, error) { return hostkeys.ReadIdentity(path, hostkeys.User) }
	if l.identity, err = hostkeys.NewReread(l.Identity, readIdentity); err != nil {
		return fmt.Errorf("reading the private key: %w", err)
	}
	if l.known, err = hostkeys.ReadKnownHosts(l.KnownHosts); err != nil {
		return fmt.Errorf("reading the DMs' host keys: %w", err)
	}
	return nil
}

// ownFile returns the first of names that exists in ~/.ssh, or "".
func ownFile(names ...string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	for _, name := range names {
		path := filepath.Join(home, ".ssh", name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func (l *login) openSubsystem(ctx context.Context, address string) (io.ReadWriter, error) {
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	known, err := l.known.Current(nil)
	if err != nil {
		return nil, job.Errorf(job.ErrDenied, "reading the DMs' host keys: %v", err)
	}
	identity, identityErr := l.identity.Current() // after an error, the last good key stands in
	offered, refused := false, false
	sshConn, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: hostkeys.KeyExchanges()},
		User:              l.User,
		HostKeyCallback:   hostKeyCallback(known),
		HostKeyAlgorithms: known.Algorithms(address),
		// Detect a refused key, for which the SSH library has no error value: it calls this
		// callback a second time only if the server refused the first try.
		Auth: []ssh.AuthMethod{ssh.RetryableAuthMethod(ssh.PublicKeysCallback(func() ([]ssh.Signer, error) {
			offered, refused = true, offered
			return identity.Signers(nil), nil
		}), 2)},
	})
	if err != nil && refused {
		advice := cmp.Or(identity.ExplainRefusal(), "is it in that user's authorized_keys?")
		if identityErr != nil {
			advice = fmt.Sprintf("it is the key from before the file became unusable: %v", identityErr)
		}
		return nil, job.Errorf(job.ErrDenied, "the key %s was refused for the user %q; %s", l.Identity, l.User, advice)
	}
	if refusal, ok := errors.AsType[*job.Error](err); ok {
		return nil, refusal
	}
	if why := hostkeys.Outdated(err); why != nil {
		return nil, job.Errorf(job.ErrDenied, "%v", why)
	}
	if err != nil {
		return nil, err
	}
	channel, channelRequests, err := ssh.NewClient(sshConn, channels, requests).OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(channelRequests) // ends with the connection
	ok, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{Subsystem}))
	if err == nil && !ok {
		err = job.Errorf(job.ErrUsage, "this SSH server is not GridMS; check the port")
	}
	return channel, err
}

func hostKeyCallback(known *hostkeys.File) ssh.HostKeyCallback {
	check := known.CheckOnce()
	return func(address string, _ net.Addr, key ssh.PublicKey) error {
		if err := check(address, key); err != nil {
			return job.Errorf(job.ErrDenied, "%v", err)
		}
		return nil
	}
}
