package bench

import (
	"flag"
	"testing"

	"gridms/test/namespace"
	"gridms/test/site"
)

var rounds = flag.Int("rounds", 5, "how often each side is timed")

const (
	miB = 1 << 20
	giB = 1 << 30

	// memory is the folder for what is measured on tmpfs.
	memory = "/dev/shm"
)

func TestMain(m *testing.M) {
	namespace.Network.Enter() // Globus's server listens on every address
	site.Main(m)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
