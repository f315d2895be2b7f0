package tool

import (
	"context"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
)

func cksum(args []string) (action, error) {
	f, err := getopt("", args)
	return func(ctx context.Context, c *call) {
		c.inputs(ctx, f.or("-"), func(name string, r io.Reader) error {
			crc := posixCRC{state: math.MaxUint32}
			size, err := io.Copy(&crc, r)
			if err != nil {
				return err
			}
			c.printf("%d %d", crc.finish(size), size)
			if len(f.operands) > 0 {
				c.print(" " + name)
			}
			c.print("\n")
			return nil
		})
	}, err
}

// A posixCRC is the CRC of cksum. It has the polynomial of hash/crc32, but takes
// bits in the opposite order, so that package is given the mirror image of each byte.
type posixCRC struct {
	state    uint32 // all ones at the start, since crc32.Update inverts it
	mirrored []byte
}

func (c *posixCRC) Write(p []byte) (int, error) {
	c.mirrored = append(c.mirrored[:0], p...)
	for i, b := range p {
		c.mirrored[i] = bits.Reverse8(b)
	}
	c.state = crc32.Update(c.state, crc32.IEEETable, c.mirrored)
	return len(p), nil
}

// finish takes in the size of the data, as POSIX asks, and returns the CRC.
func (c *posixCRC) finish(size int64) uint32 {
	for ; size > 0; size >>= 8 {
		_, _ = c.Write([]byte{byte(size)})
	}
	return bits.Reverse32(c.state)
}
