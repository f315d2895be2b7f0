package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
)

// A list is a Machine that keeps the first bytes of every entry, and replies
// with the entry's position.
type list struct {
	mu       sync.Mutex
	state    listState
	path     string // where it is saved, if it must outlive the process
	fail     error
	gate     chan struct{} // if set, reading a snapshot waits for it to close
	restores int
	resets   int

	largestBatch int // bytes in one call of Apply
}

type listState struct {
	Applied uint64
	Items   []string
}

func openList(path string) *list {
	l := &list{path: path}
	if data, err := os.ReadFile(path); err == nil {
		if err := json.Unmarshal(data, &l.state); err != nil {
			panic(err)
		}
	}
	return l
}

func (l *list) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *list) set(s listState) error {
	if l.path != "" {
		data, _ := json.Marshal(s)
		if err := os.WriteFile(l.path+".new", data, 0o600); err != nil {
			return err
		}
		if err := os.Rename(l.path+".new", l.path); err != nil {
			return err
		}
	}
	l.state = s
	return nil
}

func (l *list) Apply(entries []Entry) (replies [][]byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fail != nil {
		return nil, l.fail
	}
	s, size := l.state, 0
	for _, e := range entries {
		size += len(e.Data)
		l.largestBatch = max(l.largestBatch, size)
		if e.Index <= s.Applied {
			panic(fmt.Sprintf("entry %d is applied after %d", e.Index, s.Applied))
		}
		s.Applied, s.Items = e.Index, append(s.Items, string(e.Data[:min(len(e.Data), 24)]))
		replies = append(replies, []byte(strconv.Itoa(len(s.Items))))
	}
	return replies, l.set(s)
}

func (l *list) Applied() uint64 { return l.copy().Applied }

func (l *list) copy() listState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return listState{l.state.Applied, slices.Clip(l.state.Items)}
}

func (l *list) has(item string) bool { return slices.Contains(l.copy().Items, item) }

func (l *list) Snapshot() (io.ReadCloser, error) {
	data, err := json.Marshal(l.copy())
	l.mu.Lock()
	defer l.mu.Unlock()
	return io.NopCloser(gated{l.gate, bytes.NewReader(data)}), err
}

type gated struct {
	gate chan struct{}
	r    io.Reader
}

func (g gated) Read(p []byte) (int, error) {
	if g.gate != nil {
		<-g.gate
	}
	return g.r.Read(p)
}

func (l *list) Restore(r io.Reader) error {
	var s listState
	if err := json.NewDecoder(r).Decode(&s); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restores++
	return l.set(s)
}

func (l *list) Reset() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resets++
	return l.set(listState{})
}
