package cluster

import (
	"encoding/binary"
	"fmt"
	"maps"
	"sync"

	"github.com/hashicorp/raft"
)

const (
	cachedLogs = 1024     // recent entries that a logCache holds
	largeEntry = 16 << 10 // bytes of data from which a command becomes a stub

	// maxBatch limits the bytes of entries in one message, and in one call of Machine.Apply.
	// Raft limits only their number.
	maxBatch = 4 << 20
)

// A logCache is a log whose use of memory does not depend on the size of its entries.
//
// Raft reads hundreds of entries at once, and after a start it reads all that follow the snapshot.
// It never looks at a command's data. So for a large command GetLog returns a stub: the entry without
// its data, and with the data's size in Extensions. Whoever sends or applies entries must call withData.
type logCache struct {
	raft.LogStore

	mu     sync.Mutex
	recent [cachedLogs]raft.Log // small entries, at their index modulo cachedLogs
	stubs  map[uint64]raft.Log  // by index: every large entry that was written or read
	writes uint64               // tells a reader that what it read may be out of date
}

func newLogCache(log raft.LogStore) *logCache {
	return &logCache{LogStore: log, stubs: map[uint64]raft.Log{}}
}

func isLarge(entry *raft.Log) bool {
	return entry.Type == raft.LogCommand && len(entry.Data) >= largeEntry
}

func isStub(entry *raft.Log) bool { return len(entry.Extensions) > 0 }

func stubOf(entry raft.Log) raft.Log {
	entry.Data, entry.Extensions = nil, binary.BigEndian.AppendUint64(nil, uint64(len(entry.Data)))
	return entry
}

// dataSize returns the size of an entry's data, also if the entry is a stub.
func dataSize(entry *raft.Log) uint64 {
	if isStub(entry) {
		return binary.BigEndian.Uint64(entry.Extensions)
	}
	return uint64(len(entry.Data))
}

// firstBatch returns as many of the first entries as fit in maxBatch bytes, and at least one if there is any.
func firstBatch(entries []*raft.Log) []*raft.Log {
	var size uint64
	for i, entry := range entries {
		size += dataSize(entry)
		if size > maxBatch && i > 0 {
			return entries[:i]
		}
	}
	return entries
}

// withData returns entries with each stub replaced by the whole entry. It fails if the log has lost one of them.
func (c *logCache) withData(entries []*raft.Log) ([]*raft.Log, error) {
	whole := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		if !isStub(entry) {
			whole[i] = entry
			continue
		}
		whole[i] = new(raft.Log)
		if err := c.LogStore.GetLog(entry.Index, whole[i]); err != nil {
			return nil, fmt.Errorf("reading entry %d: %w", entry.Index, err)
		}
		if whole[i].Term != entry.Term {
			return nil, fmt.Errorf("entry %d was replaced by another leader", entry.Index)
		}
	}
	return whole, nil
}

// GetLog returns a small entry, or the stub of a large one.
func (c *logCache) GetLog(index uint64, entry *raft.Log) error {
	c.mu.Lock()
	cached, writes := c.recent[index%cachedLogs], c.writes
	if cached.Index != index {
		cached = c.stubs[index]
	}
	c.mu.Unlock()
	if index != 0 && cached.Index == index {
		*entry = cached
		return nil
	}

	*entry = raft.Log{} // decoding would reuse its slices, which the cache may share
	if err := c.LogStore.GetLog(index, entry); err != nil || !isLarge(entry) {
		return err
	}
	*entry = stubOf(*entry)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writes == writes {
		c.stubs[index] = *entry
	}
	return nil
}

func (c *logCache) StoreLog(entry *raft.Log) error { return c.StoreLogs([]*raft.Log{entry}) }

func (c *logCache) StoreLogs(entries []*raft.Log) error {
	if err := c.LogStore.StoreLogs(entries); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes++
	for _, entry := range entries {
		slot := &c.recent[entry.Index%cachedLogs]
		if isLarge(entry) {
			*slot, c.stubs[entry.Index] = raft.Log{}, stubOf(*entry)
		} else {
			*slot = *entry
			delete(c.stubs, entry.Index)
		}
	}
	return nil
}

func (c *logCache) DeleteRange(from, to uint64) error {
	err := c.LogStore.DeleteRange(from, to)
	deleted := func(index uint64, _ raft.Log) bool { return from <= index && index <= to }
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes++
	maps.DeleteFunc(c.stubs, deleted)
	for i, entry := range c.recent {
		if deleted(entry.Index, entry) {
			c.recent[i] = raft.Log{}
		}
	}
	return err
}
