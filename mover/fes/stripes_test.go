package fes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/queue/job"
	"gridms/test/testutil"
)

// threeLinks is a size that is worth two stripes, and ends within a block.
const threeLinks = 3*bytesPerLink + 1001

var stripedData = sync.OnceValue(func() []byte { return testutil.Data("noise", threeLinks) })

// distantPool returns a pool that takes the node to be 50 ms away.
func (s *site) distantPool() *Pool {
	p := s.pool()
	p.roundTrip = func(*socket) time.Duration { return 50 * time.Millisecond }
	return p
}

func lentLinks(c *Conn) int {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.host.stripes
}

// awaitStripes is for a copy's stream. It returns the stripes that are ready, once all others have given up.
func (s *site) awaitStripes(c *Conn) (ready []*link) {
	testutil.Until(s.t, "each stripe is ready or has given up", func() bool {
		ready = nil
		for l := range c.link.stripes.Range {
			if l.(*link).phase.Load() == lent {
				ready = append(ready, l.(*link))
			}
		}
		return len(ready) == lentLinks(c)
	})
	return ready
}

// A hookedStream calls first before its first Read or Write.
type hookedStream struct {
	io.ReadWriter
	first func()
}

func (h *hookedStream) hook() {
	if h.first != nil {
		h.first()
		h.first = nil
	}
}

func (h *hookedStream) Read(p []byte) (int, error)  { h.hook(); return h.ReadWriter.Read(p) }
func (h *hookedStream) Write(p []byte) (int, error) { h.hook(); return h.ReadWriter.Write(p) }

// A checkedCopier copies stripedData to or from the node's file "a", and calls first when the lead has
// opened that. After a success it compares the bytes.
type checkedCopier func(s *site, c *Conn, first func()) error

func readChecked(s *site, c *Conn, first func()) error {
	put(s.t, s.path("a"), stripedData())
	testutil.Must(s.t, os.Chtimes(s.path("a"), longAgo, longAgo))
	var got bytes.Buffer
	err := c.Read(s.t.Context(), s.path("a"), 0, threeLinks, &hookedStream{&got, first})
	if err == nil && !bytes.Equal(got.Bytes(), stripedData()) {
		s.t.Fatal("the bytes read differ from the file that was opened")
	}
	return err
}

func writeChecked(s *site, c *Conn, first func()) error {
	testutil.Must(s.t, os.RemoveAll(s.path("a")))
	err := c.Write(s.t.Context(), s.path("a"), 0, threeLinks, 0o666, &hookedStream{bytes.NewBuffer(stripedData()), first})
	if err == nil {
		wantFile(s.t, s.path("a"), stripedData())
	}
	return err
}

func readingAndWriting(t *testing.T, test func(*testing.T, *site, checkedCopier)) {
	t.Parallel()
	for name, transfer := range map[string]checkedCopier{"read": readChecked, "write": writeChecked} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, stockNode(t), transfer)
		})
	}
}

func TestADistantCopyIsStripedAndItsLinksAreReused(t *testing.T) {
	readingAndWriting(t, func(t *testing.T, s *site, transfer checkedCopier) {
		c := s.dial(s.distantPool())
		for round := 1; round <= 2; round++ {
			before := map[*link]int64{}
			testutil.Must(t, transfer(s, c, func() {
				for _, l := range s.awaitStripes(c) {
					before[l] = l.socket.moved()
				}
			}))
			testutil.Equal(t, "stripes", len(before), 2)
			for l, moved := range before {
				if carried := l.socket.moved() - moved; carried < sftp3.Window {
					t.Errorf("round %d: a stripe carried only %d bytes", round, carried)
				}
			}
			testutil.Equal(t, "links still lent", lentLinks(c), 0)
		}
		testutil.Equal(t, "logins", s.accepted.Load(), 3)
	})
}

func TestANearNodeAndASmallerFileTakeOneLink(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	for size, c := range map[int64]*Conn{threeLinks: s.conn(), 2*bytesPerLink - 1: s.dial(s.distantPool())} {
		for direction, transfer := range directions {
			testutil.Must(t, os.RemoveAll(s.path("target")))
			testutil.Must(t, transfer(s, c, size, &hookedStream{&endless{}, func() {
				testutil.Equal(t, fmt.Sprintf("stripes to %s %d bytes", direction, size), lentLinks(c), 0)
			}}))
		}
	}
}

// holdLogins keeps stripes from logging in until release is called.
func holdLogins(c *Conn) (release func()) {
	for range maxStripeLogins {
		c.host.stripeLogins <- struct{}{}
	}
	return func() {
		for range maxStripeLogins {
			<-c.host.stripeLogins
		}
	}
}

func TestNoStripeReadsASourceThatHasChangedSinceTheLeadOpenedIt(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	replace := func(size int64, mtime time.Time) func() {
		return func() {
			testutil.Must(t, os.Chtimes(s.sparse("b", size), mtime, mtime))
			testutil.Must(t, os.Rename(s.path("b"), s.path("a")))
		}
	}
	for name, change := range map[string]func(){
		"a file of another mtime": replace(threeLinks, longAgo.Add(time.Second)),
		"a file of another size":  replace(threeLinks+1, longAgo),
		"a new mtime":             func() { testutil.Must(t, os.Chtimes(s.path("a"), time.Now(), time.Now())) },
		"no file":                 func() { testutil.Must(t, os.Remove(s.path("a"))) },
		"a link to the same file": func() {
			testutil.Must(t, errors.Join(os.Rename(s.path("a"), s.path("moved")), os.Symlink("moved", s.path("a"))))
		},
	} {
		testutil.Must(t, os.RemoveAll(s.path("a")))
		c := s.dial(s.distantPool())
		release := holdLogins(c)
		testutil.Must(t, readChecked(s, c, func() {
			testutil.Equal(t, "stripes sought", lentLinks(c), 2)
			change()
			release()
			testutil.Equal(t, "stripes that join after "+name, len(s.awaitStripes(c)), 0)
		}))
	}
}

func TestAWriteFailsIfItsStripesOpenedAnotherFile(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	c := s.dial(s.distantPool())
	release := holdLogins(c)
	wantError(t, writeChecked(s, c, func() {
		testutil.Must(t, os.Rename(s.path("a"), s.path("aside")))
		put(t, s.path("a"), nil)
		release()
		testutil.Equal(t, "stripes", len(s.awaitStripes(c)), 2)
		testutil.Must(t, os.Rename(s.path("aside"), s.path("a"))) // so it will have the right size, and holes
	}), job.ErrFailed, "replaced")
	wantNoFile(t, s.path("a"))
}

func TestEveryLinkFsyncsAfterItsWrites(t *testing.T) {
	t.Parallel()
	need(t, "strace")
	s := newSite(t)
	wrappedNode(s, transportSFTP, "strace -ff --seccomp-bpf -qq -y -s0 -e signal=none -e trace=write,fsync -o "+s.file("trace"))
	c := s.dial(s.distantPool())
	testutil.Must(t, writeChecked(s, c, func() { s.awaitStripes(c) }))

	onFile, synced := regexp.MustCompile(`(\w+)\(\d+<`+regexp.QuoteMeta(s.path("a"))+`>`), 0
	for _, entry := range testutil.Value(os.ReadDir(s.dir)) {
		trace, _ := os.ReadFile(s.file(entry.Name()))
		if calls := onFile.FindAllSubmatch(trace, -1); len(calls) > 1 && string(calls[len(calls)-1][1]) == "fsync" {
			synced++
		}
	}
	testutil.Equal(t, "servers that wrote and then fsynced", synced, 3)
}

func TestAFailedFsyncOfOneStripeFailsTheWrite(t *testing.T) {
	t.Parallel()
	need(t, "strace")
	s := newSite(t)
	wrappedNode(s, transportSFTP, s.script("server", `exec "$@"`))
	c := s.dial(s.distantPool())
	s.script("server", `exec strace -f --seccomp-bpf -o /dev/null -e trace=fsync -e inject=fsync:error=EIO "$@"`)
	wantError(t, writeChecked(s, c, func() { s.awaitStripes(c) }), job.ErrFailed, "fsync")
	wantNoFile(t, s.path("a"))
}

// midway runs a long striped copy, and calls do in the middle of it.
func (s *site) midway(c *Conn, transfer copier, do func()) error {
	return transfer(s, c, threeLinks, &hookedStream{&endless{midway: do}, func() { s.awaitStripes(c) }})
}

func TestAStripeThatDiesFailsTheCopy(t *testing.T) {
	bothWays(t, []string{transportSFTP}, func(t *testing.T, s *site, transfer copier) {
		c := s.dial(s.distantPool())
		wantError(t, s.midway(c, transfer, func() { testutil.Must(t, s.server().Kill()) }), ErrUnreachable, "dropped")
		wantNoFile(t, s.path("target"))
		testutil.Equal(t, "links still lent", lentLinks(c), 0)
		testutil.Must(t, writeChecked(s, c, func() { s.awaitStripes(c) }))
		testutil.Equal(t, "logins", s.accepted.Load(), 4)
	})
}

func TestAFrozenStripeIsAStall(t *testing.T) {
	testutil.Slow(t)
	bothWays(t, []string{transportSFTP}, func(t *testing.T, s *site, transfer copier) {
		c := s.dial(s.stallAfter(longStall).distantPool())
		wantError(t, s.midway(c, transfer, func() { s.freeze(s.processes()) }), ErrUnreachable, "stalled")
	})
}

func TestStripesEndWithACancelledCopy(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	c := s.dial(s.distantPool())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream := &hookedStream{&endless{midway: cancel}, func() { testutil.Equal(t, "stripes", len(s.awaitStripes(c)), maxCopyLinks-1) }}
	wantError(t, c.Read(ctx, s.sparse("a", endlessSize), 0, endlessSize, stream), context.Canceled)
	testutil.Until(t, "all connections close", func() bool { return s.open.Load() == 0 })
}

func TestAStripeThatDiedWhileIdleFailsNoCopy(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	s := stockNode(t).stallAfter(4 * longStall)
	p := s.distantPool()
	c := s.dial(p)
	s.dial(p).Close()
	s.freeze(s.processes())
	testutil.Must(t, readChecked(s, c, func() { s.awaitStripes(c) }))
}

// limitConnections makes the node turn away each connection beyond limit, as sshd does under MaxStartups.
func (s *site) limitConnections(limit int32) (refused *atomic.Int32) {
	var open atomic.Int32
	sshd, refused := s.node.Address, new(atomic.Int32)
	s.listen(func(c *net.TCPConn) {
		defer open.Add(-1)
		if open.Add(1) > limit {
			refused.Add(1)
			io.WriteString(c, "Exceeded MaxStartups\r\n")
			return
		}
		s.join(c, sshd, passing(64<<10, func([]byte, int) bool { return true }))
	})
	return refused
}

func TestACopyGoesOnWithTheLinksThatTheNodeAllows(t *testing.T) {
	readingAndWriting(t, func(t *testing.T, s *site, transfer checkedCopier) {
		refused := s.limitConnections(2)
		c := s.dial(s.distantPool())
		for range 2 { // the second copy does not ask again
			testutil.Must(t, transfer(s, c, func() { testutil.Equal(t, "stripes", len(s.awaitStripes(c)), 1) }))
			testutil.Equal(t, "refused logins", refused.Load(), loginTries)
		}
	})
}

func TestAJobThatTheNodeRefusesGetsTheLinkOfAStripe(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	s.limitConnections(3)
	p := s.distantPool()
	c, dialled := s.dial(p), make(chan error, 1)
	testutil.Must(t, readChecked(s, c, func() {
		s.awaitStripes(c)
		go func() {
			other, err := p.Dial(t.Context(), s.node.Name)
			if err == nil {
				_, err = other.Stat(t.Context(), s.path("a"))
			}
			dialled <- err
		}()
		testutil.Until(t, "the job's login has failed", func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return !c.host.loginFailed.IsZero()
		})
	}))
	testutil.Must(t, testutil.Receive(t, dialled))
}

func TestAJobThatADistantNodeRefusesGetsTheLinkOfAnotherJob(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	s.limitConnections(1)
	p := s.distantPool()
	first, dialled := s.dial(p), make(chan error, 1)
	go func() {
		_, err := p.Dial(t.Context(), s.node.Name)
		dialled <- err
	}()
	testutil.Until(t, "the second job's login has failed", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return !first.host.loginFailed.IsZero()
	})
	first.Close()
	testutil.Must(t, testutil.Receive(t, dialled))
}

func TestOneStreamMeansNoStripes(t *testing.T) {
	readingAndWriting(t, func(t *testing.T, s *site, transfer checkedCopier) {
		s.node.Streams = 1
		c := s.dial(s.distantPool())
		testutil.Must(t, transfer(s, c, func() { testutil.Equal(t, "stripes", len(s.awaitStripes(c)), 0) }))
	})
}

func TestStripesKeepToTheLimitsOfTheNodeAndOfTheDM(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	p := s.distantPool()
	c := s.dial(p)
	withRoomForOne := func(limit int, hostOf func() *host) {
		for range limit - 1 {
			h := hostOf()
			testutil.Equal(t, "reserved", p.reserveStripe(h), true)
			defer p.releaseStripe(h)
		}
		others := lentLinks(c)
		testutil.Must(t, readChecked(s, c, func() { testutil.Equal(t, "stripes", lentLinks(c)-others, 1) }))
		testutil.Until(t, "the stripe is given back", func() bool { return lentLinks(c) == others })
	}
	withRoomForOne(maxNodeStripes, func() *host { return c.host })
	withRoomForOne(maxDMStripes, func() *host { return new(host) })
}

func TestDirectOpensMoreStreamsOnlyForALargeFileFarAway(t *testing.T) {
	t.Parallel()
	s := realNode(t, transportDirectClear)
	streamsFor := func(c *Conn, size int64) int32 {
		before := s.dialled.Load()
		testutil.Must(t, directions["read"](s, c, size, &endless{}))
		return s.dialled.Load() - before
	}
	const large = 64 << 20
	testutil.Equal(t, "streams as configured", streamsFor(s.dial(s.distantPool()), large), 3)
	s.node.Streams = 0
	testutil.Equal(t, "streams to a near node", streamsFor(s.conn(), large), defaultStreams)
	c := s.dial(s.distantPool())
	testutil.Equal(t, "streams for a smaller file", streamsFor(c, large-1), defaultStreams)
	testutil.Equal(t, "further streams for a large one", streamsFor(c, large), direct.MaxStreams-defaultStreams)
	testutil.Equal(t, "further streams for the next", streamsFor(c, large), 0)
}
