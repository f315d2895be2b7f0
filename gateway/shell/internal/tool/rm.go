package tool

import (
	"context"
	"fmt"
	"syscall"
)

// removeBatch is how many removals wait in the queue at once.
const removeBatch = 5000

var rm = withFlags("f,force r,R,recursive d,dir v,verbose", 0, func(f flags) (action, error) {
	if len(f.operands) == 0 && !f.has("f") {
		return nil, errNoOperand
	}
	return func(ctx context.Context, c *call) {
		r := &removal{call: c, flags: f, idOf: map[string]string{}}
		var id string // of the operand that is being walked
		w := walker{call: c, enter: func(file, int) bool { return f.has("r") }, leave: func(at file, _ int) {
			r.pending = append(r.pending, at)
			r.idOf[at.Path] = id
			if len(r.pending) == removeBatch {
				r.flush(ctx)
			}
		}}
		for _, name := range f.operands {
			top, err := c.statToChange(name)
			switch {
			case err != nil:
			case top.IsDir() && !f.has("r", "d"):
				err = syscall.EISDIR
			case isDot(name):
				err = errDot
			case f.has("r"):
				id, err = c.Files.BeginRemoval(top.Path, top.IsDir())
			}
			if err == nil {
				w.walk(ctx, top, 0)
			}
			r.report(top, err)
		}
		r.flush(ctx)
	}, nil
})

// A removal gathers files, so that many share one submission to the queue.
type removal struct {
	*call
	flags   flags
	pending []file // a directory comes after its contents

	// idOf has, for the path of each pending file, the id of the recursive removal that the file is part of, or "".
	idOf map[string]string
}

func (r *removal) flush(ctx context.Context) {
	var paths []string
	for _, f := range r.pending {
		if !f.IsDir() {
			paths = append(paths, f.Path)
		}
	}
	errs := r.Files.RemoveEach(ctx, paths, r.idOf)
	for _, f := range r.pending {
		var err error
		what := fmt.Sprintf("'%s'", f.shown)
		if f.IsDir() {
			err, what = ctx.Err(), "directory "+what
			if err == nil {
				err = r.Files.Rmdir(f.Path, r.idOf[f.Path])
			}
		} else {
			err, errs = errs[0], errs[1:]
		}
		r.report(f, err)
		if err == nil && r.flags.has("v") {
			r.printf("removed %s\n", what)
		}
	}
	r.pending = nil
	clear(r.idOf)
}

func (r *removal) report(f file, err error) {
	if err != nil && (!isAbsent(err) || !r.flags.has("f")) {
		r.fail(err, "cannot remove '%s'", f.shown)
	}
}
