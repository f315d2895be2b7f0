package fes

import (
	"context"
	"io"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/test/testutil"
)

// A tripCounter counts how often the DM waits for an answer to something that it has sent on a channel.
type tripCounter struct {
	ssh.Conn
	trips int
}

type countedChannel struct {
	ssh.Channel
	counter *tripCounter
	sent    bool
}

func (c *tripCounter) OpenChannel(kind string, data []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	channel, requests, err := c.Conn.OpenChannel(kind, data)
	return &countedChannel{Channel: channel, counter: c}, requests, err
}

func (c *countedChannel) Write(p []byte) (int, error) {
	c.sent = true
	return c.Channel.Write(p)
}

func (c *countedChannel) Read(p []byte) (int, error) {
	if c.sent {
		c.sent = false
		c.counter.trips++
	}
	return c.Channel.Read(p)
}

func (s *site) countedConn() (*Conn, *tripCounter) {
	p := s.pool()
	h, l := p.hosts[s.node.Name], &link{pool: p, cfg: s.cfg}
	l.ctx, l.end = context.WithCancelCause(p.ctx)
	conn, err := h.handshake(l)
	testutil.Must(s.t, err)
	counter := &tripCounter{Conn: conn}
	l.session, err = h.startSession(l, counter)
	testutil.Must(s.t, err)
	return &Conn{pool: p, host: h, link: l}, counter
}

func TestRoundTripsForASmallFile(t *testing.T) {
	onEach(t, []string{transportSFTP, transportDirect}, func(t *testing.T, transport string) {
		s, data := realNode(t, transport), testutil.Data("noise", 4<<10)
		c, counter := s.countedConn()
		s.roundTrip(c, "a/b/first", data) // makes the directories and the data connections
		ctx, temp, file := t.Context(), s.path("a/b/temp"), s.path("a/b/file")
		for _, call := range []struct {
			name         string
			do           func() error
			sftp, direct int
		}{
			{"Write", func() error { return s.write(c, "a/b/temp", data) }, 4, 1},
			{"Rename", func() error { return c.Rename(ctx, temp, file, false) }, 3, 1},
			{"Read", func() error { return c.Read(ctx, file, 0, int64(len(data)), io.Discard) }, 3, 1},
			{"Stat", func() error { _, err := c.Stat(ctx, file); return err }, 1, 1},
		} {
			want := call.sftp
			if transport == transportDirect {
				want = call.direct
			}
			counter.trips, c.link.lastReply = 0, time.Now().Add(time.Hour) // no ping, however slow the machine is
			testutil.Must(t, call.do())
			if counter.trips != want {
				t.Errorf("%s took %d round trips, want %d", call.name, counter.trips, want)
			}
		}
	})
}

func TestDialTakesAConnectionThatComesFreeWhileItWaitsToLogIn(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	p := s.pool()
	h, first := p.hosts[s.node.Name], s.dial(p)
	for range maxLogins {
		h.logins <- struct{}{}
	}
	dialled := make(chan error, 1)
	go func() {
		_, err := p.Dial(t.Context(), s.node.Name)
		dialled <- err
	}()
	// Give the connection back until the Dial has taken it. It stays idle if the Dial is not yet waiting.
	testutil.Until(t, "the connection is handed over", func() bool {
		first.Close()
		first.link = p.takeIdle(h)
		return first.link == nil
	})
	testutil.Must(t, <-dialled)
}
