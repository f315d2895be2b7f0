package etc

import (
	"container/heap"
	"iter"
)

// A Heap is a priority queue. It is container/heap for any type of item.
type Heap[T any] struct{ inner heapItems[T] }

// NewHeap returns an empty Heap in which a comes out before b if before(a, b). If moved is not nil,
// the Heap calls it with each new index of an item, so that the caller can Fix or Remove that item.
func NewHeap[T any](before func(a, b T) bool, moved func(item T, index int)) *Heap[T] {
	if moved == nil {
		moved = func(T, int) {}
	}
	return &Heap[T]{heapItems[T]{before: before, moved: moved}}
}

// Items returns the items by index. The first in order has index 0.
func (h *Heap[T]) Items() []T { return h.inner.items }

// Push adds an item.
func (h *Heap[T]) Push(item T) { heap.Push(&h.inner, item) }

// Remove takes out the item at index.
func (h *Heap[T]) Remove(index int) { heap.Remove(&h.inner, index) }

// Fix restores the order after the item at index has changed.
func (h *Heap[T]) Fix(index int) { heap.Fix(&h.inner, index) }

// Reset replaces all items, or restores the order after many have changed. The Heap keeps the slice.
func (h *Heap[T]) Reset(items []T) {
	h.inner.items = items
	for i, item := range items {
		h.inner.moved(item, i)
	}
	heap.Init(&h.inner)
}

// InOrder yields the items in order and leaves the Heap as it is. Its cost depends only on how many it yields.
func (h *Heap[T]) InOrder() iter.Seq[T] {
	return func(yield func(T) bool) {
		items := h.inner.items
		next := NewHeap(func(i, j int) bool { return h.inner.Less(i, j) }, nil)
		if len(items) > 0 {
			next.Push(0)
		}
		for len(next.Items()) > 0 {
			i := next.Items()[0]
			if !yield(items[i]) {
				return
			}
			next.Remove(0)
			for child := 2*i + 1; child <= 2*i+2 && child < len(items); child++ {
				next.Push(child)
			}
		}
	}
}

// heapItems implements heap.Interface.
type heapItems[T any] struct {
	items  []T
	before func(a, b T) bool
	moved  func(T, int)
}

func (h *heapItems[T]) Len() int           { return len(h.items) }
func (h *heapItems[T]) Less(i, j int) bool { return h.before(h.items[i], h.items[j]) }

func (h *heapItems[T]) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.moved(h.items[i], i)
	h.moved(h.items[j], j)
}

func (h *heapItems[T]) Push(item any) {
	added, _ := item.(T)
	h.items = append(h.items, added)
	h.moved(added, len(h.items)-1)
}

func (h *heapItems[T]) Pop() any {
	last := len(h.items) - 1
	clear(h.items[last:])
	h.items = h.items[:last]
	return nil
}
