package bench

import (
	"errors"
	"flag"
	"os"
	"testing"

	"gridms/test/namespace"
	"gridms/test/site"
)

var (
	rounds    = flag.Int("rounds", 5, "how often each side is timed")
	warmUp    = flag.Bool("warm-up", true, "begin with a round that is timed apart, and watched for memory")
	slotCount = flag.String("slots", "auto", "schedule.slots for the benchmarks of transfers")
)

func init() {
	flag.Func("congestion", "TCP's congestion control for all sides, in place of the machine's", func(name string) error {
		if !namespace.Network.Inside() {
			return errors.New("it needs a network namespace, and so root")
		}
		return os.WriteFile("/proc/sys/net/ipv4/tcp_congestion_control", []byte(name), 0)
	})
}

const (
	kiB = 1 << 10
	miB = 1 << 20
	giB = 1 << 30

	// memory is the directory for what is measured on tmpfs.
	memory = "/dev/shm"
)

func TestMain(m *testing.M) {
	namespace.Network.Enter() // Globus's server listens on every address
	site.Main(m)
}
