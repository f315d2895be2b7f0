package command

import (
	"cmp"
	"context"
	"sync/atomic"

	"gridms/gateway/client"
)

// maxSide bounds the rows and the columns of a screen.
const maxSide = 1000

// A Screen is the caller's terminal. It is safe for concurrent use.
type Screen struct {
	Colour, Dumb, Raw bool // as in a client.Terminal

	size    atomic.Pointer[[2]int]
	resized chan struct{}
}

// NewScreen returns the screen that t describes.
func NewScreen(t client.Terminal) *Screen {
	s := &Screen{Colour: t.Colour, Dumb: t.Dumb, Raw: t.Raw, resized: make(chan struct{}, 1)}
	s.Resize(t.Width, t.Height)
	<-s.resized
	return s
}

// Resize takes a new size, in which 0 stands for the usual.
func (s *Screen) Resize(width, height int) {
	side := func(n, usual int) int { return min(cmp.Or(max(n, 0), usual), maxSide) }
	s.size.Store(&[2]int{side(width, screenWidth), side(height, screenHeight)})
	select {
	case s.resized <- struct{}{}:
	default:
	}
}

// Size returns the columns and rows. A nil Screen has the usual ones.
func (s *Screen) Size() (width, height int) {
	if s == nil {
		return screenWidth, screenHeight
	}
	size := s.size.Load()
	return size[0], size[1]
}

// Resized wakes whoever draws on the screen after a Resize.
func (s *Screen) Resized() <-chan struct{} { return s.resized }

// A KeyReader gives keys one by one, without echo. While
// it waits for one, Ctrl-C is a key like any other.
type KeyReader interface {
	ReadKey(ctx context.Context) (byte, error)
}
