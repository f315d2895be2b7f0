// Package stack spares a short-lived goroutine the cost of growing its stack.
package stack

// Grow gives a goroutine that has just begun the 16 KiB that it will need. The
// runtime would get there in three steps, and copy and adjust every frame at each.
//
//go:noinline
func Grow() {
	var frame [12 << 10]byte
	keep(&frame[0])
}

//go:noinline
func keep(*byte) {}
