package job

import (
	"crypto/rand"
	"strconv"
	"time"
)

// TokenTime is how many of a token's first bytes give the millisecond of its making.
const TokenTime = 8

// NewToken returns a request id that no other request has. Any text would serve,
// but ids that begin with the time are cheaper to store.
func NewToken() string { return strconv.FormatInt(time.Now().UnixMilli(), 36) + rand.Text() }
