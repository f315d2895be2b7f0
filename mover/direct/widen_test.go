package direct

import (
	"bytes"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gridms/test/testutil"
)

// A flakyNode refuses some data connections, and loses others once the agent has admitted them.
type flakyNode struct {
	*node
	dials atomic.Int32
}

func (n *flakyNode) Dial(port uint16) (Socket, error) {
	nth := n.dials.Add(1)
	if nth%5 == 0 {
		return nil, syscall.ECONNREFUSED
	}
	socket, err := n.node.Dial(port)
	if err == nil && nth%5 == 4 {
		socket = &lostAfterHandshake{Socket: socket}
	}
	return socket, err
}

type lostAfterHandshake struct {
	Socket
	deadlines int
}

func (s *lostAfterHandshake) SetDeadline(t time.Time) error {
	if s.deadlines++; s.deadlines > 2 { // the handshake sets one and clears it
		return net.ErrClosed
	}
	return s.Socket.SetDeadline(t)
}

func TestBothSidesAgreeOnTheStreamsWhicheverFail(t *testing.T) {
	data := testutil.Data("noise", stripeFrom+blockSize+1)
	inBothModes(t, func(t *testing.T, clear bool) {
		n := &flakyNode{node: startNode(t)}
		c, err := Start(n, Options{Paths: []string{n.root}, Clear: clear, Streams: 2})
		testutil.Must(t, err)
		defer c.disconnect()
		c.WideStreams = 100
		testutil.Must(t, errors.Join(c.Connect(), c.widen(), c.widen()))
		testutil.Equal(t, "dials", n.dials.Load(), MaxStreams)
		testutil.Equal(t, "streams", len(c.streams), MaxStreams-6)

		file, size := n.root+"/a", int64(len(data))
		var got bytes.Buffer
		testutil.Must(t, c.Write(file, 0, size, 0o666, from(bytes.NewReader(data))))
		testutil.Must(t, c.Read(file, 0, size, into(&got)))
		if !bytes.Equal(testutil.Value(os.ReadFile(file)), data) || !bytes.Equal(got.Bytes(), data) {
			t.Fatal("the bytes differ")
		}
	})
}

func TestAgentKeepsNoStreamThatLacksTheSecret(t *testing.T) {
	c := startNode(t).client(t, true, 1)
	testutil.Must(t, c.Connect())
	listening, err := c.call(request{Verb: verbAddStreams, Secret: random(secretLen)})
	testutil.Must(t, err)
	if _, _, err := c.openNumberedStream(listening.Port, random(secretLen)); err == nil {
		t.Fatal("it was admitted")
	}
	if _, err := c.call(request{Verb: verbKeepStreams, Keep: []int{1}}); !errors.Is(err, ErrStream) {
		t.Fatalf("got %v", err)
	}
	if conn, err := dialFrom("127.0.0.1", listening.Port); err == nil {
		conn.Close()
		t.Fatal("the port is still open")
	}
}
