package shell

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"gridms/gateway/archive"
)

// A shell evaluates commands that parse has admitted. A subshell is a copy.
type shell struct {
	*session
	streams
	dir    string
	status int  // $?
	exited bool // nothing more is to run
	ran    bool // there was a command
}

type streams struct {
	stdin          io.Reader
	stdout, stderr io.Writer
}

func (sh *shell) fork() *shell { return new(*sh) }

// line runs one command line, or says why it will not.
func (sh *shell) line(ctx context.Context, text string) error {
	sh.caller = sh.caller.Running(strings.TrimSpace(text))
	stmts, err := sh.cfg.parse(text)
	if err != nil {
		return fmt.Errorf("%w; nothing was run", err)
	}
	sh.ran = sh.ran || len(stmts) > 0
	sh.list(ctx, stmts)
	return nil
}

func (sh *shell) over(ctx context.Context) bool {
	return sh.exited || sh.doorExit.Load() != nil || ctx.Err() != nil
}

func (sh *shell) list(ctx context.Context, stmts []*syntax.Stmt) {
	for _, stmt := range stmts {
		sh.statement(ctx, stmt)
	}
}

func (sh *shell) statement(ctx context.Context, stmt *syntax.Stmt) {
	if sh.over(ctx) {
		return
	}
	sh.command(ctx, stmt)
	if stmt.Negated && !sh.exited {
		sh.status = 1 - min(sh.status, 1)
	}
}

func (sh *shell) command(ctx context.Context, stmt *syntax.Stmt) {
	room := sh.caller.Room()
	defer room.Free()
	// A command's words are expanded before its streams are redirected.
	var args []string
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok {
		var err error
		if args, err = sh.expand(ctx, room, call.Args[1:]...); err != nil {
			sh.abort(err)
			return
		}
	}
	defer func(before streams) { sh.streams = before }(sh.streams)
	for _, r := range stmt.Redirs {
		opened, err := sh.redirect(ctx, room, r)
		if err != nil {
			sh.complain(err)
			sh.status = exitFailed
			return
		}
		if opened != nil {
			defer opened.Close()
		}
	}

	switch cmd := stmt.Cmd.(type) {
	case nil:
		sh.status = 0
	case *syntax.CallExpr:
		p, _ := sh.cfg.lookup(foresee(cmd.Args[0]))
		sh.status = p.run(ctx, sh, args)
	case *syntax.Subshell:
		sub := sh.fork()
		sub.list(ctx, cmd.Stmts)
		sh.status = sub.status
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.Pipe {
			sh.pipe(ctx, cmd.X, cmd.Y)
		} else if sh.statement(ctx, cmd.X); (sh.status == 0) == (cmd.Op == syntax.AndStmt) {
			sh.statement(ctx, cmd.Y)
		}
	}
}

// redirect changes one stream, and returns the file that it opened, if any.
func (sh *shell) redirect(ctx context.Context, room *archive.Room, r *syntax.Redirect) (io.Closer, error) {
	how := redirectionOf(r)
	target := map[string]io.Writer{"1": sh.stdout, "2": sh.stderr, devNull: io.Discard}[how.to]
	switch {
	case how.stream == "1":
		sh.stdout = target
	case how.stream == "2":
		sh.stderr = target
	case how.to == devNull:
		sh.stdin = strings.NewReader("")
	default:
		names, err := sh.expand(ctx, room, r.Word)
		if err != nil {
			return nil, err
		}
		if len(names) != 1 {
			return nil, fmt.Errorf("< needs one file, and has %d", len(names))
		}
		file, err := sh.env().Open(ctx, names[0])
		if err != nil {
			return nil, wordedError{names[0], err}
		}
		sh.stdin = file
		return file, nil
	}
	return nil, nil
}

// pipe runs two subshells at once, and takes the status of the second.
func (sh *shell) pipe(ctx context.Context, first, second *syntax.Stmt) {
	select {
	case sh.running <- struct{}{}:
		defer func() { <-sh.running }()
	default:
		sh.abort(refuse(exitUsage, "a line may have %d pipes open at once", maxPipeline))
		return
	}
	r, w := io.Pipe()
	left, right := sh.fork(), sh.fork()
	left.stdout, right.stdin = w, r

	var crash any
	var writer sync.WaitGroup
	writer.Go(func() {
		defer func() {
			// The caller recovers from panics, but only in its own goroutine.
			if p := recover(); p != nil {
				crash = fmt.Sprintf("%v\n%s", p, debug.Stack())
				sh.abort(refuse(exitFailed, "internal error"))
			}
			w.CloseWithError(context.Cause(ctx))
		}()
		left.statement(ctx, first)
	})
	defer func() {
		_ = r.Close()
		if writer.Wait(); crash != nil {
			panic(crash)
		}
	}()
	right.statement(ctx, second)
	sh.status = right.status
}
