package queue

import "time"

// Now returns the time to compare the ledger's times with.
func (q *Queue) Now() time.Time { return q.wall() }

// ExpiryTime returns the present for whoever destroys what is older than keep.
func (q *Queue) ExpiryTime(time.Duration) time.Time { return q.Now() }

// Overdue reports whether limit has passed since a time in the ledger.
func (q *Queue) Overdue(since time.Time, limit time.Duration) bool { return q.Now().Sub(since) > limit }
