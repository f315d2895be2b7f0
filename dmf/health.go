package dmf

import (
	"log/slog"
	"sync"
	"time"
)

// health remembers whether one command works, and logs when that changes.
type health struct {
	log *slog.Logger
	// forget is how long trouble outlasts the last call; zero is for ever.
	// dmget and dmput cannot be probed, so with no work they would never clear.
	forget time.Duration

	mu       sync.Mutex
	err      error
	since    time.Time
	running  int
	lastGood time.Time
	lastUsed time.Time
}

// Answers reports whether DMF's daemon answers. Only dmattr tells: dmget and dmput
// can fail for reasons of their own, such as a full library.
func (c *Client) Answers() bool {
	_, err := c.dmattr.health.trouble()
	return err == nil
}

func (h *health) begin() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire()
	h.running++
}

func (h *health) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running--
	h.lastUsed = time.Now()
}

func (h *health) worked() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastGood = time.Now()
	h.clear("DMF command works again")
}

// failed records the failure of a call that began at started.
func (h *health) failed(started time.Time, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err == nil {
		h.since = started
		if h.lastGood.After(started) {
			h.since = h.lastGood
		}
		h.log.Error("DMF command is in trouble", "error", err)
	}
	h.err, h.lastUsed = err, time.Now()
}

func (h *health) trouble() (since time.Time, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire()
	return h.since, h.err
}

func (h *health) expire() {
	if h.forget > 0 && h.running == 0 && time.Since(h.lastUsed) > h.forget {
		h.clear("DMF command has no more work; its trouble is forgotten")
	}
}

func (h *health) clear(message string) {
	if h.err != nil {
		h.log.Info(message, "lasted", time.Since(h.since).Round(time.Second))
		h.err, h.since = nil, time.Time{}
	}
}
