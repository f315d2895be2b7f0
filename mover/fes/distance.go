package fes

import (
	"time"

	"gridms/mover/fes/internal/sftp3"
)

const (
	// Below nearRoundTrip, a processor limits one connection before its window does.
	nearRoundTrip = 5 * time.Millisecond

	// lineRate is the speed, in bytes a second, that the windows of one copy should allow: 10 Gbit/s.
	lineRate = 1.25e9
)

// windows returns how many connections it takes to keep the way to the node full. A connection carries one
// window in each round trip. SSH's is 2 MiB, and TCP's is little more with Linux's default buffers.
func (l *link) windows() int {
	roundTrip := l.pool.roundTrip(l.socket)
	if roundTrip < nearRoundTrip {
		return 1
	}
	return 1 + int(roundTrip.Seconds()*lineRate/sftp3.Window)
}
