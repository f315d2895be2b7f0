package tool

import (
	"context"
	"io"
)

// cat sends files as any download does: each is a restore job, and one that does
// not match its checksum loses its last piece and fails the command.
func cat(args []string) (action, error) {
	f, err := getopt("u", args) // the output is never held back, which is all that -u asks
	return func(ctx context.Context, c *call) {
		c.download = true
		c.inputs(ctx, f.or("-"), func(_ string, r io.Reader) error {
			return c.pieces(ctx, r, func(piece []byte) bool {
				_, _ = c.out.Write(piece)
				return c.out.Flush() == nil
			})
		})
	}, err
}
