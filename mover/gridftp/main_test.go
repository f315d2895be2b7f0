package gridftp

import (
	"flag"
	"testing"
)

func TestMain(m *testing.M) {
	flag.Set("rapid.seed", "1")
	m.Run()
}
