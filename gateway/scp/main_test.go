package scp

import (
	"flag"
	"testing"
)

func TestMain(m *testing.M) {
	flag.Set("rapid.seed", "1")
	flag.Set("rapid.checks", "50")
	m.Run()
}
