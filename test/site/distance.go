package site

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gridms/test/namespace"
	"gridms/test/testutil"
)

const (
	distantMTU = 9000

	// packetsInFlight is how many packets may be on their way in one direction, and bounds the memory for them.
	packetsInFlight = 16_000
)

// distantNetwork makes a network namespace for FES node number n, roundTrip away from the site. It returns the
// site's address, the node's address, and the words that run a command there. Two TUN devices join the namespaces,
// and this process delays the packets between them, since many kernels lack netem.
func (s *Site) distantNetwork(n int, roundTrip time.Duration) (here, ip string, enter []string) {
	s.t.Helper()
	if _, err := os.Stat("/dev/net/tun"); err != nil || !namespace.Network.Inside() {
		Skip(s.t, "a distant FES node needs /dev/net/tun and a network namespace, which takes root")
	}
	Need(s.t, "ip")
	holder := Spawn(s.t, exec.Command("unshare", "--net", "sh", "-c", "echo ready >&2 && exec sleep infinity"))
	testutil.Until(s.t, "the namespace exists", func() bool { return strings.Contains(holder.Stderr(), "ready") })
	enter = []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", holder.PID())}

	near, nearName := s.newTUN()
	far, farName := s.newTUN()
	var carriers sync.WaitGroup
	carriers.Go(func() { delayPackets(far, near, roundTrip/2) })
	carriers.Go(func() { delayPackets(near, far, roundTrip/2) })
	s.t.Cleanup(func() {
		_, _ = near.Close(), far.Close()
		carriers.Wait()
	})

	offLoopback := func(ip string) string { return "10" + strings.TrimPrefix(ip, "127") }
	here, ip = offLoopback(s.IP(n)), offLoopback(s.IP(100+n))
	raise := func(device, own, peer string) string {
		return fmt.Sprintf("ip address add %s peer %s dev %s && ip link set %[3]s mtu %d txqueuelen %d up", own, peer, device, distantMTU, packetsInFlight)
	}
	script := fmt.Sprintf("%s && ip link set %s netns %d && %s sh -c 'ip link set lo up && %s'",
		raise(nearName, here, ip), farName, holder.PID(), strings.Join(enter, " "), raise(farName, ip, here))
	Spawn(s.t, exec.Command("sh", "-c", script)).Wait().Want(0)
	return here, ip, enter
}

// newTUN makes a TUN device, which lasts until the file is closed.
func (s *Site) newTUN() (_ *os.File, name string) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	testutil.Must(s.t, err)
	device, err := unix.NewIfreq("distant%d")
	testutil.Must(s.t, err)
	device.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	testutil.Must(s.t, unix.IoctlIfreq(fd, unix.TUNSETIFF, device))
	return os.NewFile(uintptr(fd), device.Name()), device.Name()
}

// delayPackets writes each packet of from to to, after delay. It returns when from is closed.
func delayPackets(to, from *os.File, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, packetsInFlight)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, distantMTU)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // a device that is down loses the packet, as a network would
	}
}
