package mover

import (
	"sync"
	"sync/atomic"
	"time"
)

// rateInterval is how often fesRates takes a sample. Each sample counts for half of the rate, as in the site's rate.
const rateInterval = time.Second

// fesRates measures how fast this DM moves data to and from each FES node. Its zero value is ready to use.
type fesRates struct {
	mu      sync.Mutex
	moved   map[string]*atomic.Int64 // bytes since the last sample
	sampled time.Time
	rates   map[string]int64 // replaced, never changed
}

// counter returns the counter to which a node's transfers add their bytes. It returns nil for a job without a node.
func (r *fesRates) counter(fes string) *atomic.Int64 {
	if fes == "" {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moved == nil {
		r.moved = map[string]*atomic.Int64{}
	}
	if r.moved[fes] == nil {
		r.moved[fes] = new(atomic.Int64)
	}
	return r.moved[fes]
}

// at returns the bytes a second of each node that has lately moved data. Call it regularly.
func (r *fesRates) at(now time.Time) map[string]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	elapsed := now.Sub(r.sampled)
	if elapsed < rateInterval {
		return r.rates
	}
	rates := map[string]int64{}
	for fes, moved := range r.moved {
		if rate := (r.rates[fes] + int64(float64(moved.Swap(0))/elapsed.Seconds())) / 2; rate > 0 {
			rates[fes] = rate
		}
	}
	r.sampled, r.rates = now, rates
	return rates
}
