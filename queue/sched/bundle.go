package sched

import (
	"cmp"
	"math"
	"slices"

	"gridms/queue/job"
)

// A bundleKey is what the lanes of a bundle have in common.
type bundleKey struct {
	shared   job.Lane // without the FES node and the size bucket, unless the weights make them matter
	rank     float64
	standing float64
	located  bool // the lanes wait for recalls, and their heads have tape keys
}

// A bundle is the lanes of one user that have the same priority but for their waiting time. So the lane with
// the oldest head is the best, and a race needs the others only if that one is blocked or used up. With the
// default weights, a user's stores are one bundle, whatever their FES nodes and sizes.
type bundle struct {
	bundleKey
	account *account
	index   int // in layout.bundles

	lanes []*entry // by the ID of the head
	jobs  int

	fes        fesSet
	lanesOfFES map[int]int

	sizes *sizes // nil until it is asked for, and after a change
}

func (b *bundle) find(e *entry) int {
	i, _ := slices.BinarySearchFunc(b.lanes, e.Head.ID, func(other *entry, id job.ID) int { return cmp.Compare(other.Head.ID, id) })
	return i
}

func (b *bundle) add(e *entry) {
	if b.lanesOfFES == nil {
		b.lanesOfFES = map[int]int{}
	}
	b.lanes, b.jobs, b.sizes = slices.Insert(b.lanes, b.find(e), e), b.jobs+e.Jobs, nil
	b.lanesOfFES[e.fes]++
	b.fes.add(e.fes)
}

func (b *bundle) remove(e *entry) {
	// While a job's move between two lanes is being reported, both may have it as their head.
	i := b.find(e)
	i += slices.Index(b.lanes[i:], e)
	b.lanes, b.jobs, b.sizes = slices.Delete(b.lanes, i, i+1), b.jobs-e.Jobs, nil
	if b.lanesOfFES[e.fes]--; b.lanesOfFES[e.fes] == 0 {
		delete(b.lanesOfFES, e.fes)
		b.fes.remove(e.fes)
	}
}

// sizes are the least and the most disk space that the heads of some lanes want, in bytes.
type sizes struct{ smallest, largest int64 }

// sizesOf returns the sizes of the lanes whose FES nodes are not in closed.
func sizesOf(lanes []*entry, closed fesSet) sizes {
	s := sizes{smallest: math.MaxInt64}
	for _, e := range lanes {
		if !closed.has(e.fes) {
			s = sizes{min(s.smallest, e.Head.Size), max(s.largest, e.Head.Size)}
		}
	}
	return s
}

// sizesBut is like sizesOf for all lanes of b. It remembers the answer for the case that none is closed.
func (b *bundle) sizesBut(closed fesSet) sizes {
	if b.fes.meets(closed) {
		return sizesOf(b.lanes, closed)
	}
	if b.sizes == nil {
		b.sizes = new(sizesOf(b.lanes, nil))
	}
	return *b.sizes
}

// A fesSet is a set of FES nodes, with one bit for each number in layout.fes.
type fesSet []uint64

func (s fesSet) word(i int) uint64 {
	if i < len(s) {
		return s[i]
	}
	return 0
}

func (s fesSet) has(n int) bool { return s.word(n/64)&(1<<(n%64)) != 0 }

func (s *fesSet) add(n int) {
	for len(*s) <= n/64 {
		*s = append(*s, 0)
	}
	(*s)[n/64] |= 1 << (n % 64)
}

func (s *fesSet) remove(n int) { (*s)[n/64] &^= 1 << (n % 64) }

// within reports whether every node of s is in other.
func (s fesSet) within(other fesSet) bool {
	for i, word := range s {
		if word&^other.word(i) != 0 {
			return false
		}
	}
	return true
}

// meets reports whether some node of s is in other.
func (s fesSet) meets(other fesSet) bool {
	for i, word := range s {
		if word&other.word(i) != 0 {
			return true
		}
	}
	return false
}
