package direct

import (
	"os"
	"sync"
)

// stripeFrom is the size from which a transfer uses all streams. A smaller one uses only
// the first, in the caller's goroutine.
const stripeFrom = 4 << 20

// A bundle is the set of streams between a DM and its agent. The blocks of a transfer go
// over them round-robin. Each stream has its own goroutine, so they encrypt in parallel
// while the file is read and written in order.
type bundle []*stream

func (b bundle) close() {
	for _, s := range b {
		_ = s.tcp.Close() // it may be closed already
	}
}

// workers are the goroutines of one transfer. The first failure closes the bundle.
type workers struct {
	sync.WaitGroup
	bundle bundle
	queues []chan *block // one for each stream
	failed chan struct{}
	once   sync.Once
	err    error
}

// oneByOne moves bytes [from, size) one block after another. A failure closes the bundle.
func (b bundle) oneByOne(from, size int64, move func(*block) error) (err error) {
	for offset := from; offset < size && err == nil; offset += blockSize {
		next := newBlock(offset, size)
		err = move(next)
		blocks.Put(next)
	}
	if err != nil {
		b.close()
	}
	return err
}

// start runs work for each stream.
func (b bundle) start(work func(w *workers, index int) error) *workers {
	w := &workers{bundle: b, failed: make(chan struct{})}
	for range b {
		w.queues = append(w.queues, make(chan *block))
	}
	for index := range w.queues {
		w.Go(func() { w.check(work(w, index)) })
	}
	return w
}

// check reports whether err is nil. If it is not, the transfer fails with it.
func (w *workers) check(err error) bool {
	if err != nil {
		w.once.Do(func() {
			w.err = err
			close(w.failed)
			w.bundle.close()
		})
	}
	return err == nil
}

func (w *workers) put(index int, b *block) bool {
	select {
	case w.queues[index] <- b:
		return true
	case <-w.failed:
		return false
	}
}

// send sends bytes [from, size), which fill provides in order. It runs fill in the
// caller's goroutine. file, unless nil, is where fill reads them, and allows sendfile.
func (b bundle) send(from, size int64, file *os.File, fill func(p []byte, offset int64) error) error {
	if size-from < stripeFrom {
		return b.oneByOne(from, size, func(next *block) error {
			if err := fill(next.data(), next.offset); err != nil {
				return err
			}
			return b[0].send(next, file)
		})
	}
	w := b.start(func(w *workers, index int) error {
		for next := range w.queues[index] {
			if err := b[index].send(next, file); err != nil {
				return err
			}
			blocks.Put(next)
		}
		return nil
	})
	for offset, index := from, 0; offset < size; offset, index = offset+blockSize, (index+1)%len(w.queues) {
		next := newBlock(offset, size)
		if !w.check(fill(next.data(), offset)) || !w.put(index, next) {
			break
		}
	}
	for _, queue := range w.queues {
		close(queue)
	}
	w.Wait()
	return w.err
}

// receive gives bytes [from, size) to drain, in order and only once they have
// passed their check. It runs drain in the caller's goroutine.
func (b bundle) receive(from, size int64, drain func(p []byte, offset int64) error) error {
	if size-from < stripeFrom {
		return b.oneByOne(from, size, func(next *block) error {
			if err := b[0].receive(next); err != nil {
				return err
			}
			return drain(next.data(), next.offset)
		})
	}
	w := b.start(func(w *workers, index int) error {
		for offset := from + int64(index)*blockSize; offset < size; offset += int64(len(w.queues)) * blockSize {
			next := newBlock(offset, size)
			if err := b[index].receive(next); err != nil || !w.put(index, next) {
				return err
			}
		}
		return nil
	})
	for offset, index, ok := from, 0, true; offset < size && ok; offset, index = offset+blockSize, (index+1)%len(w.queues) {
		select {
		case next := <-w.queues[index]:
			ok = w.check(drain(next.data(), offset))
			blocks.Put(next)
		case <-w.failed:
			ok = false
		}
	}
	w.Wait()
	return w.err
}
