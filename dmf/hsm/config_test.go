package hsm

import (
	"testing"
	"time"

	"gridms/etc"
)

func TestTheTimeoutFollowsThePoll(t *testing.T) {
	for poll, want := range map[time.Duration]time.Duration{10 * time.Second: 5 * time.Minute, time.Millisecond: 10 * time.Second} {
		if got := (Config{Poll: etc.Duration(poll)}).callTimeout(); got != want {
			t.Errorf("poll %v gives a timeout of %v, want %v", poll, got, want)
		}
	}
}
