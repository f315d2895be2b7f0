package direct

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Widening adds streams to those that are open. It takes two requests:
//
//  1. addstreams: the agent listens, and the DM opens the new streams all at once, since each takes four
//     round trips. On each stream that it admits, the agent sends one byte, which is that stream's number.
//  2. keepstreams: the DM lists the numbers that it has received. Both sides append those streams in that
//     order, so they agree on the bundle whichever connections have failed.

// widenFrom is the size in bytes from which a transfer gains more from further streams than opening them costs.
const widenFrom = 64 << 20

// widen opens streams until there are c.WideStreams. It tries once, and settles for those that it gets.
func (c *Client) widen() error {
	lacking := min(c.WideStreams, MaxStreams) - len(c.streams)
	if lacking <= 0 || c.widened || !c.KnowsModes { // the first release's agent cannot add streams
		return nil
	}
	c.widened = true
	secret := random(secretLen)
	listening, err := c.call(request{Verb: verbAddStreams, Secret: secret})
	if err != nil {
		return c.err // which is nil if the agent only has no port to spare
	}

	var (
		mu      sync.Mutex
		keep    []int
		openers sync.WaitGroup
	)
	for range lacking {
		openers.Go(func() {
			if s, number, err := c.openNumberedStream(listening.Port, secret); err == nil {
				mu.Lock()
				defer mu.Unlock()
				c.streams, keep = append(c.streams, s), append(keep, number)
			}
		})
	}
	openers.Wait()
	if _, err = c.call(request{Verb: verbKeepStreams, Keep: keep}); err != nil {
		c.disconnect()
	}
	return err
}

func (c *Client) openNumberedStream(port uint16, secret []byte) (*stream, int, error) {
	s, err := c.openStream(port, secret)
	if err != nil {
		return nil, 0, err
	}
	var number [1]byte
	if err = s.tcp.SetDeadline(time.Now().Add(handshakeTimeout)); err == nil {
		_, err = io.ReadFull(s.in, number[:])
	}
	if err = errors.Join(err, s.tcp.SetDeadline(time.Time{})); err != nil {
		_ = s.tcp.Close()
		return nil, 0, err
	}
	return s, int(number[0]), nil
}

// addStreams is the agent's side of widening. Its result is the reply to the last request that it has read.
func (s *session) addStreams(secret []byte) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	listener, err := s.offerPort(ctx, secret)
	if err != nil {
		return err
	}
	admitted := make(chan map[int]*stream)
	go func() { admitted <- s.admitNumbered(ctx, listener, secret) }()
	var next request
	err = s.wire.receive(&next)
	_ = listener.Close()
	cancel()

	spare := <-admitted
	defer func() {
		for _, unused := range spare {
			_ = unused.tcp.Close()
		}
	}()
	if err != nil || next.Verb != verbKeepStreams {
		return errors.New("addstreams must be followed by keepstreams")
	}
	for _, number := range next.Keep {
		if spare[number] == nil {
			s.disconnect()
			return StreamError(net.ErrClosed)
		}
		s.streams = append(s.streams, spare[number])
		delete(spare, number)
	}
	return nil
}

// admitNumbered admits streams concurrently until the listener is closed, and returns them by number.
// It takes no more connections than the bundle has room for.
func (s *session) admitNumbered(ctx context.Context, listener *net.TCPListener, secret []byte) map[int]*stream {
	var (
		mu         sync.Mutex
		admitted   = map[int]*stream{}
		handshakes sync.WaitGroup
	)
	for number := len(s.streams); number < MaxStreams; number++ {
		conn, err := s.acceptPeer(listener)
		if err != nil {
			break
		}
		handshakes.Go(func() {
			stream := newStream(conn)
			if !s.admit(ctx, stream, secret) || stream.write([]byte{byte(number)}) != nil {
				_ = conn.Close()
				return
			}
			mu.Lock()
			defer mu.Unlock()
			admitted[number] = stream
		})
	}
	handshakes.Wait()
	return admitted
}
