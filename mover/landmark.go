package mover

import (
	"bytes"
	"context"
	"slices"

	"gridms/queue/job"
)

// minLandmarked is the size above which a restore checks its landmark. A smaller file is written in one go.
const minLandmarked = 1 << 20

// A landmark is the first byte written to it that is not zero. If another program empties a file during
// a copy, as somebody who needs space on a pool may, the later writes give the file its full size again.
// Its start then reads as zeros, which the landmark shows.
type landmark struct {
	offset int64
	value  byte // 0 until it is found
}

func (l *landmark) Write(p []byte) (int, error) {
	if l.value != 0 {
		return len(p), nil
	}
	if i := slices.IndexFunc(p, func(b byte) bool { return b != 0 }); i >= 0 {
		l.offset, l.value = l.offset+int64(i), p[i]
	} else {
		l.offset += int64(len(p))
	}
	return len(p), nil
}

// check fails unless r has the landmark.
func (l *landmark) check(ctx context.Context, r *remote) error {
	if l.value == 0 {
		return nil
	}
	var got bytes.Buffer
	if err := r.reread(ctx, l.offset, l.offset+1, &got); err != nil {
		return err
	}
	if !bytes.Equal(got.Bytes(), []byte{l.value}) {
		return job.Errorf(job.ErrFailed, "another program has emptied or changed %s during the copy", r)
	}
	return nil
}
