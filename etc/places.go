package etc

import "sync"

// AdminPlaces is how many places a Places keeps for admins, beyond its limit.
const AdminPlaces = 64

// Places shares a limited number of places, such as sessions, among users. One user may hold nine
// tenths of the places that the other users leave, so no user can lock the others out.
// The zero value is ready, and safe for concurrent use.
type Places struct {
	mu               sync.Mutex
	common, reserved placeCounts
}

type placeCounts struct {
	used   int
	byUser map[string]int
}

// Take gives user one of limit places, or returns false. An admin who gets none of those is given one
// of the AdminPlaces, which admins share by the same rule. Call release once, to free the place.
// The limit is an argument because a reload may change it.
func (p *Places) Take(user string, admin bool, limit int) (release func(), ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var counts *placeCounts
	switch {
	case p.common.hasRoom(user, limit):
		counts = &p.common
	case admin && p.reserved.hasRoom(user, AdminPlaces):
		counts = &p.reserved
	default:
		return nil, false
	}
	counts.add(user, 1)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		counts.add(user, -1)
	}, true
}

// Used returns the number of places that are taken.
func (p *Places) Used() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.common.used + p.reserved.used
}

func (c *placeCounts) hasRoom(user string, limit int) bool {
	held := c.byUser[user]
	leftByOthers := limit - (c.used - held)
	share := max(1, leftByOthers-1-(leftByOthers-1)/10) // nine tenths, rounded down
	return c.used < limit && held < share
}

func (c *placeCounts) add(user string, n int) {
	if c.byUser == nil {
		c.byUser = map[string]int{}
	}
	c.used += n
	c.byUser[user] += n
	if c.byUser[user] == 0 {
		delete(c.byUser, user)
	}
}
