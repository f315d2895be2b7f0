package demo

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// A pool stands in for a FES node's sshd: it offers SFTP on loopback to the
// holder of one key.
type pool struct {
	Name, Dir, Address string
	rate               int // of each session, in bytes a second; 0 for any

	// While holding is locked the pool sends no file data, and so keeps every
	// transfer in mid-run however fast the machine is.
	holding sync.RWMutex
	held    atomic.Int32

	stop func()
}

func startPool(name, dir string, rate int, host ssh.Signer, mover ssh.PublicKey) (*pool, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), mover.Marshal()) {
			return nil, errors.New("not the DMs' key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(host)

	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	p := &pool{Name: name, Dir: dir, Address: l.Addr().String(), rate: rate, stop: func() {
		cancel()
		_ = l.Close()
		workers.Wait()
	}}
	workers.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			workers.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				p.serve(conn, config, &workers)
			})
		}
	})
	return p, nil
}

func (p *pool) serve(conn net.Conn, config *ssh.ServerConfig, workers *sync.WaitGroup) {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	workers.Go(func() { ssh.DiscardRequests(requests) })
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.UnknownChannelType, "SFTP only")
			continue
		}
		channel, requests, err := offer.Accept()
		if err != nil {
			return
		}
		workers.Go(func() {
			for req := range requests {
				var subsystem struct{ Name string }
				ok := req.Type == "subsystem" && ssh.Unmarshal(req.Payload, &subsystem) == nil && subsystem.Name == "sftp"
				if _ = req.Reply(ok, nil); ok {
					workers.Go(func() { p.serveSFTP(channel) })
				}
			}
		})
	}
}

func (p *pool) serveSFTP(channel ssh.Channel) {
	defer channel.Close()
	if server, err := sftp.NewServer(throttle{channel, p}); err == nil {
		_ = server.Serve() // a DM that is killed hangs up rudely
	}
}

// A throttle is an SFTP session, at its pool's rate and held when the pool is.
type throttle struct {
	io.ReadWriteCloser
	pool *pool
}

func (t throttle) Write(p []byte) (int, error) {
	const longestOtherReply = 8 << 10
	if len(p) > longestOtherReply {
		t.pool.held.Add(1)
		t.pool.holding.RLock()
		t.pool.held.Add(-1)
		t.pool.holding.RUnlock()
	}
	t.pace(len(p))
	return t.ReadWriteCloser.Write(p)
}

func (t throttle) Read(p []byte) (int, error) {
	n, err := t.ReadWriteCloser.Read(p)
	t.pace(n)
	return n, err
}

func (t throttle) pace(n int) {
	if t.pool.rate > 0 {
		time.Sleep(time.Duration(n) * time.Second / time.Duration(t.pool.rate))
	}
}
