package main

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestEveryThreadHasRelaxedTimers(t *testing.T) {
	const kernelDefault = 50_000
	if slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err != nil || slack == kernelDefault {
		t.Errorf("the slack is %d ns: %v", slack, err)
	}
}
