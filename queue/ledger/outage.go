package ledger

import "time"

// An Outage is a time in which no DM has been able to log in to a FES node. The zero Outage stands for none.
type Outage struct {
	Since   time.Time `json:"since"`
	LastTry time.Time `json:"last_try"`
}

// Down reports whether the node has an Outage.
func (f FES) Down() bool { return !f.Outage.Since.IsZero() }
