package direct

import (
	"os"
	"sync"
)

// stripeFrom is the least bytes that are worth goroutines. Fewer take the first
// stream, and are moved by the caller.
const stripeFrom = 4 << 20

// A bundle is the streams between a DM and its agent. The blocks of a transfer
// take them in turn. Each stream has a goroutine and one block at a time, so
// they encrypt side by side while the file is read and written in order.
type bundle []*stream

func (b bundle) close() {
	for _, s := range b {
		_ = s.tcp.Close() // it may be closed already
	}
}

// A crew is the goroutines of one transfer. Its first failure closes the bundle.
type crew struct {
	sync.WaitGroup
	bundle bundle
	queues []chan *block // one for each lane
	failed chan struct{}
	once   sync.Once
	err    error
}

// alone moves bytes [from, size) one block after another. A failure closes the bundle.
func (b bundle) alone(from, size int64, move func(*block) error) (err error) {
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
func (b bundle) start(work func(c *crew, lane int) error) *crew {
	c := &crew{bundle: b, failed: make(chan struct{})}
	for range b {
		c.queues = append(c.queues, make(chan *block))
	}
	for lane := range c.queues {
		c.Go(func() { c.check(work(c, lane)) })
	}
	return c
}

// check fails the transfer unless err is nil, which it reports.
func (c *crew) check(err error) bool {
	if err != nil {
		c.once.Do(func() {
			c.err = err
			close(c.failed)
			c.bundle.close()
		})
	}
	return err == nil
}

func (c *crew) put(lane int, b *block) bool {
	select {
	case c.queues[lane] <- b:
		return true
	case <-c.failed:
		return false
	}
}

// send sends bytes [from, size), which fill provides in order. It runs fill in
// the caller's goroutine. If they are those of a file, that is given too.
func (b bundle) send(from, size int64, file *os.File, fill func(p []byte, offset int64) error) error {
	if size-from < stripeFrom {
		return b.alone(from, size, func(next *block) error {
			if err := fill(next.data(), next.offset); err != nil {
				return err
			}
			return b[0].send(next, file)
		})
	}
	c := b.start(func(c *crew, lane int) error {
		for next := range c.queues[lane] {
			if err := b[lane].send(next, file); err != nil {
				return err
			}
			blocks.Put(next)
		}
		return nil
	})
	for offset, lane := from, 0; offset < size; offset, lane = offset+blockSize, (lane+1)%len(c.queues) {
		next := newBlock(offset, size)
		if !c.check(fill(next.data(), offset)) || !c.put(lane, next) {
			break
		}
	}
	for _, queue := range c.queues {
		close(queue)
	}
	c.Wait()
	return c.err
}

// receive gives bytes [from, size) to drain, in order and only once they have
// passed their check. It runs drain in the caller's goroutine.
func (b bundle) receive(from, size int64, drain func(p []byte, offset int64) error) error {
	if size-from < stripeFrom {
		return b.alone(from, size, func(next *block) error {
			if err := b[0].receive(next); err != nil {
				return err
			}
			return drain(next.data(), next.offset)
		})
	}
	c := b.start(func(c *crew, lane int) error {
		for offset := from + int64(lane)*blockSize; offset < size; offset += int64(len(c.queues)) * blockSize {
			next := newBlock(offset, size)
			if err := b[lane].receive(next); err != nil || !c.put(lane, next) {
				return err
			}
		}
		return nil
	})
	for offset, lane, ok := from, 0, true; offset < size && ok; offset, lane = offset+blockSize, (lane+1)%len(c.queues) {
		select {
		case next := <-c.queues[lane]:
			ok = c.check(drain(next.data(), offset))
			blocks.Put(next)
		case <-c.failed:
			ok = false
		}
	}
	c.Wait()
	return c.err
}
