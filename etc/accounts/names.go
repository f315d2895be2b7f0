package accounts

import (
	"strconv"
	"sync"
	"time"
)

const (
	// nameLifetime is how long a name, or the lack of one, is remembered.
	nameLifetime = time.Minute

	// maxNames is how many names of users, and of groups, are remembered.
	maxNames = 10000
)

var (
	userNames = nameCache{lookup: func(id string) (string, error) {
		u, err := LookupUser(id)
		return u.Name, err
	}}
	groupNames = nameCache{lookup: func(id string) (string, error) {
		g, err := LookupGroup(id)
		return g.Name, err
	}}
)

// UserName returns the name of a user, or "" if none can be found. The answer may be a minute old.
func UserName(uid uint32) string { return userNames.get(uid, time.Now()) }

// GroupName returns the name of a group, or "" if none can be found. The answer may be a minute old.
func GroupName(gid uint32) string { return groupNames.get(gid, time.Now()) }

// A nameCache saves a run of getent for each connection, and for each line of a
// listing. Callers that ask for one id at the same time share one lookup.
type nameCache struct {
	lookup func(id string) (string, error)

	mu    sync.Mutex
	names map[uint32]cachedName
}

type cachedName struct {
	get     func() string
	expires time.Time
}

func (c *nameCache) get(id uint32, now time.Time) string {
	c.mu.Lock()
	name := c.names[id]
	if !now.Before(name.expires) {
		if c.names == nil || len(c.names) >= maxNames {
			c.names = map[uint32]cachedName{}
		}
		name = cachedName{sync.OnceValue(func() string { return c.find(id) }), now.Add(nameLifetime)}
		c.names[id] = name
	}
	c.mu.Unlock()
	return name.get()
}

func (c *nameCache) find(id uint32) string {
	name, err := c.lookup(strconv.FormatUint(uint64(id), 10))
	if err != nil {
		return ""
	}
	return name
}
