// Package site runs a GridMS site on loopback for tests, out of real processes:
// the daemon on each DM, OpenSSH's sshd on each FES node, and its ssh as the
// client. Everything ends with the test, and logs are shown if it fails.
//
// A site has four users: the clients lofar and atlas, each confined to a directory
// of its name; the admin ops; and the viewer watch.
package site

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/test/testutil"
)

// Options say how a site differs from one DM with a stand-in DMF and one FES node.
type Options struct {
	DMs, FES int

	Plain bool // a disk without DMF
	Links bool // DMs reach each FES node through its Link

	// HSM is one of HSMs. If empty it is $GRIDMS_TEST_HSM, or else "dmf". The same
	// stand-in is behind each, and keys that a test puts in [dmf] go to its table.
	HSM string

	// Transport is that of every FES node. If empty it is $GRIDMS_TEST_TRANSPORT,
	// or else "sftp". Only SSH goes through a Link; other data goes around it.
	Transport string

	// RoundTrip, if above 0, is the latency of all traffic to the FES nodes. It takes root, and rules out Links.
	RoundTrip time.Duration

	// Config is TOML that is laid over the usual configuration, as by Configure.
	Config string

	// Sizes in bytes of the shared disk, each state directory and each pool. Those
	// that are set become file systems of their own, which takes root.
	DiskSize, StateSize, PoolSize int64

	Parent string // where the site's directory goes, if not in the usual place
}

// A Site is a directory, a range of loopback addresses, and the processes on them.
type Site struct {
	Dir  string // holds everything
	Root string // of the shared disk

	DMs  []*DM
	FES  []*FES
	DM   *DM  // the first
	Pool *FES // the first
	Tape *Tape

	t      testing.TB
	subnet string
	hsm    string
	mixed  bool // see MixHSMs
	config table
}

// Start builds a site and waits until it takes jobs.
func Start(t testing.TB, o Options) *Site {
	t.Helper()
	return New(t, o).start((*DM).Launch)
}

// StartShipped is Start with the Shipped daemon.
func StartShipped(t testing.TB, o Options) *Site {
	t.Helper()
	return New(t, o).start((*DM).LaunchShipped)
}

func (s *Site) start(launch func(*DM)) *Site {
	s.t.Helper()
	for _, dm := range s.DMs {
		launch(dm)
	}
	for _, dm := range s.DMs {
		dm.Ready()
	}
	return s
}

// New builds a site with its FES nodes running and its DMs yet to start.
func New(t testing.TB, o Options) *Site {
	t.Helper()
	Need(t, "ssh")
	Program(t, "gridmsd")
	// Not t.TempDir, whose long names do not fit the address of a socket.
	dir, err := os.MkdirTemp(o.Parent, "gridms")
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, os.RemoveAll(dir)) })
	dir, err = filepath.EvalSymlinks(dir)
	testutil.Must(t, err)

	s := &Site{t: t, Dir: dir, subnet: claimSubnet(t), hsm: cmp.Or(o.HSM, os.Getenv(hsmVariable), "dmf"), config: table{}}
	s.Root = s.volume("archive", o.DiskSize)
	s.writeKeys()
	s.Configure(baseConfig)
	if !o.Plain {
		s.Tape = s.newTape()
	}
	for i := range max(o.FES, 1) {
		s.addFES(i+1, o)
	}
	for range max(o.DMs, 1) {
		s.AddDM(o.StateSize)
	}
	s.DM, s.Pool = s.DMs[0], s.FES[0]
	s.Configure(o.Config)
	return s
}

// Path returns a path within the site's directory.
func (s *Site) Path(name ...string) string {
	return filepath.Join(append([]string{s.Dir}, name...)...)
}

// Archive returns the file of this name on the shared disk.
func (s *Site) Archive(name string) File { return File{s.t, filepath.Join(s.Root, name), ""} }

// IP returns one of the site's own 254 loopback addresses. DMs count from 1 and
// FES nodes from 101.
func (s *Site) IP(host int) string { return fmt.Sprintf("%s.%d", s.subnet, host) }

// Ports lie below those that the kernel hands out, so a stopped server's stays free.
const (
	sshPort = 24022 + iota
	peerPort
	httpPort
	linkPort
)

// claimSubnet finds 127.x.y.0/24 that no other test on this machine uses. The
// claim is a socket, so it ends with the process.
func claimSubnet(t testing.TB) (subnet string) {
	testutil.Until(t, "a loopback subnet is free", func() bool {
		subnet = fmt.Sprintf("127.%d.%d", 1+rand.N(254), rand.N(256))
		claim, err := net.Listen("unix", "@gridms-test-"+subnet)
		if err == nil {
			t.Cleanup(func() { claim.Close() })
		}
		return err == nil
	})
	return subnet
}

func address(ip string, port int) string { return fmt.Sprintf("%s:%d", ip, port) }
