package fes

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestOneAgentAndItsStreamsServeManyFiles(t *testing.T) {
	onEach(t, agentTransports, func(t *testing.T, transport string) {
		s := realNode(t, transport)
		var large atomic.Int32 // directions of streams that carried a part of the large file
		s.relay = passing(64<<10, func(p []byte, offset int) bool {
			if offset < 1<<20 && offset+len(p) >= 1<<20 {
				large.Add(1)
			}
			return true
		})
		p := s.pool()
		for i, size := range []int{1, 6 << 20, 0, 100} {
			c := s.dial(p)
			s.roundTrip(c, fmt.Sprint(i), testutil.Data("noise", size))
			c.Close()
		}
		if s.accepted.Load() != 1 || s.dialled.Load() != 3 || large.Load() != 6 {
			t.Fatalf("%d logins and %d streams, which were busy in %d directions", s.accepted.Load(), s.dialled.Load(), large.Load())
		}
	})
}

func TestAgentsShareOnePortAndThenLeaveIt(t *testing.T) {
	t.Parallel()
	s := realNode(t, transportDirect)
	const port = 24999 // below those that the kernel hands out
	testutil.Must(t, s.node.PortRange.UnmarshalText(fmt.Appendf(nil, "%d-%[1]d", port)))
	p := s.pool()
	p.dataAddress = func(a netip.AddrPort) string {
		if a.Port() != port {
			t.Errorf("the agent listens on %v", a)
		}
		return a.String()
	}
	conns := []*Conn{s.dial(p), s.dial(p), s.dial(p)}
	errs := make(chan error, len(conns))
	for i, c := range conns {
		go func() { errs <- s.write(c, fmt.Sprint(i), testutil.Data("noise", 10)) }()
	}
	for range conns {
		testutil.Must(t, <-errs)
	}
	free, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	testutil.Must(t, err)
	free.Close()
}

func TestClosedDataPortsSayHowToMend(t *testing.T) {
	onEach(t, dataTransports, func(t *testing.T, transport string) {
		s := realNode(t, transport)
		p := s.pool()
		testutil.Must(t, p.Check(t.Context(), "pool01"))

		s.relay = passing(1, func([]byte, int) bool { return false })
		if transport != transportGridFTP { // whose server proves nothing
			wantError(t, s.pool().Check(t.Context(), "pool01"), ErrUnreachable, "port_range", "NAT")
		}
		p = s.pool()
		p.dataAddress = func(netip.AddrPort) string { return "127.0.0.1:0" } // where nobody can listen
		wantError(t, p.Check(t.Context(), "pool01"), ErrUnreachable, "refused", "open to this DM")
		wantError(t, s.write(s.dial(p), "a", testutil.Data("noise", 10)), ErrUnreachable, "open to this DM")
	})
}

func TestAgentThatDoesNotStartSaysWhy(t *testing.T) {
	t.Parallel()
	s := realNode(t, transportDirect)
	working := s.node.Agent
	for agent, words := range map[string]string{
		"/nowhere/gridms": "/nowhere/gridms: ",
		s.script("newer", "echo gridms agent, protocol 2; cat"): `version "2"`,
		s.script("mute", ""):       "without a word",
		s.script("babbler", "yes"): "none was its greeting",
	} {
		s.node.Agent = agent
		wantError(t, s.dialError(s.pool()), ErrUnreachable, "install this version of gridms", words)
	}

	s.node.Agent = s.script("chatty", "echo Welcome; printf 'No mail.'; exec "+working+" agent")
	s.roundTrip(s.conn(), "a", testutil.Data("noise", 10))
}

// oldAgent returns a program that greets like the first release's agent.
func (s *site) oldAgent() string {
	return s.script("old", s.node.Agent+` agent | sed -u 's/"modes":true//'`)
}

func TestSFTPTakesThePlaceOfAnOldAgentAtEachLogin(t *testing.T) {
	t.Parallel()
	s := realNode(t, transportDirect).sshd("internal-sftp")
	old, current := s.oldAgent(), s.node.Agent
	s.node.Agent = s.script("installed", "exec "+current+" agent")
	c := s.conn()
	for i, agent := range []string{old, current, old} {
		s.script("installed", "exec "+agent+" agent")
		c.link.end(errDropped)
		before := s.dialled.Load()
		s.roundTrip(c, fmt.Sprint(i), testutil.Data("noise", 10))
		if usedAgent := s.dialled.Load() > before; usedAgent != (agent == current) {
			t.Fatalf("login %d, to %s: the agent carried the data: %v", i, agent, usedAgent)
		}
	}
}

func TestOldAgentServesWhereThereIsNoSFTP(t *testing.T) {
	t.Parallel()
	s := realNode(t, transportDirect)
	s.node.Agent = s.oldAgent()
	s.roundTrip(s.conn(), "no subsystem", testutil.Data("noise", 10))
	s.roundTrip(s.sshd("internal-sftp", "ForceCommand "+s.node.Agent).conn(), "forced command", testutil.Data("noise", 10))
}

// tracedNode runs the agent, or the SFTP server, under strace.
func tracedNode(t *testing.T, transport, options string) *site {
	need(t, "strace")
	s := newSite(t)
	return wrappedNode(s, transport, "strace -f --seccomp-bpf -qq -y -e signal=none -o "+s.file("trace")+" "+options)
}

func TestFilesAndDirectoriesAreFsynced(t *testing.T) {
	onEach(t, transports, func(t *testing.T, transport string) {
		s := tracedNode(t, transport, "-e trace=fsync")
		c, seen := s.conn(), 0
		wantSynced := func(want ...string) {
			t.Helper()
			trace, err := os.ReadFile(s.file("trace"))
			testutil.Must(t, err)
			var got []string
			for _, match := range regexp.MustCompile(`fsync\(\d+<(.*?)>`).FindAllSubmatch(trace[seen:], -1) {
				got = append(got, strings.TrimPrefix(string(match[1]), s.root))
			}
			if seen = len(trace); !slices.Equal(got, want) {
				t.Fatalf("fsynced %q, want %q", got, want)
			}
		}
		testutil.Must(t, os.Mkdir(s.path("old"), 0o755))
		testutil.Must(t, s.write(c, "old/a/b/temp", testutil.Data("noise", 10)))
		wantSynced("/old/a/b/temp", "/old", "/old/a", "/old/a/b")
		testutil.Must(t, c.Write(t.Context(), s.path("old/a/b/temp"), 10, 20, 0o666, &endless{}))
		wantSynced("/old/a/b/temp")
		testutil.Must(t, c.Rename(t.Context(), s.path("old/a/b/temp"), s.path("old/a/b/file"), false))
		wantSynced("", "/old", "/old/a", "/old/a/b")
		testutil.Must(t, c.Sync(t.Context(), s.path("old/a/b/file")))
		wantSynced("/old/a/b/file", "", "/old", "/old/a", "/old/a/b")
		testutil.Must(t, c.SetAttrs(t.Context(), s.path("old/a/b/file"), 0o444, longAgo))
		wantSynced("/old/a/b/file")
		testutil.Must(t, c.SetDirAttrs(t.Context(), s.path("old/a"), 0o755, longAgo))
		wantSynced("", "/old", "/old/a")
	})
}

func TestAgentHeedsItsKernel(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	failing := func(call, how string) *site {
		return tracedNode(t, transportDirectClear, "-e trace="+call+" -e inject="+call+":"+how)
	}
	for _, test := range []struct {
		call, errno string
		want        job.Code
	}{
		{"fsync", "EIO", job.ErrFailed},
		{"fsync", "EDQUOT", job.ErrUnavailable},
		{"sync_file_range", "EIO", job.ErrFailed},
	} {
		s := failing(test.call, "error="+test.errno)
		wantError(t, s.conn().Write(t.Context(), s.path("a"), 0, 9<<20, 0o666, &endless{}), test.want)
		wantNoFile(t, s.path("a"))
	}

	s := failing("renameat2", "error=EINVAL") // as on NFS and some others
	c := s.conn()
	s.roundTrip(c, "a", testutil.Data("noise", 1<<20))
	put(t, s.path("taken"), nil)
	wantError(t, c.Rename(t.Context(), s.path("a"), s.path("taken"), false), job.ErrConflict)
	testutil.Must(t, c.Rename(t.Context(), s.path("a"), s.path("b"), false))
	wantNoFile(t, s.path("a"))
	wantFile(t, s.path("b"), testutil.Data("noise", 1<<20))

	s = failing("fsync", "delay_enter=1500ms").stallAfter(longStall)
	testutil.Must(t, s.write(s.conn(), "slow", testutil.Data("noise", 10)))
	s.cfg.SyncTimeout = etc.Duration(shortStall)
	wantError(t, s.write(s.conn(), "hung", testutil.Data("noise", 10)), ErrUnreachable, "sync_timeout")
}
