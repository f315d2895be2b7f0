package accounts

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestANameIsLookedUpOnceAMinute(t *testing.T) {
	var lookups atomic.Int32
	cache := nameCache{lookup: func(id string) (string, error) {
		if lookups.Add(1) == 1 {
			return "", ErrUnknown
		}
		return "user" + id, nil
	}}
	now := time.Now()
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() { cache.get(7, now) })
	}
	callers.Wait()
	if name := cache.get(7, now.Add(nameLifetime-time.Second)); name != "" || lookups.Load() != 1 {
		t.Errorf("within the minute the name is %q, after %d lookups", name, lookups.Load())
	}
	if name := cache.get(7, now.Add(nameLifetime)); name != "user7" {
		t.Errorf("after the minute the name is %q", name)
	}
	if UserName(0) != "root" || GroupName(0) != "root" {
		t.Error("root has no name")
	}
}
