package tool

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"gridms/gateway/archive"
)

var mkdir = withFlags("p,parents m,mode= v,verbose", 1, func(f flags) (_ action, err error) {
	var change modeChange
	if f.has("m") {
		change, err = parseMode(f.value("m", ""))
	}
	return func(_ context.Context, c *call) {
		var mode *fs.FileMode
		if change != nil {
			mode = new(change(fs.ModeDir|fs.ModePerm, c.Files.Umask()))
		}
		for _, name := range f.operands {
			if err := c.makeDir(f, name, mode); err != nil {
				c.fail(err, "cannot create directory '%s'", name)
			}
		}
	}, err
})

func (c *call) makeDir(f flags, name string, mode *fs.FileMode) error {
	p, err := c.Files.Resolve(name)
	if err != nil {
		return err
	}
	err = c.Files.Mkdir(p, mode)
	parent := parentOf(name)
	if parent == "" && !path.IsAbs(name) {
		parent = c.Dir // a user's own top directory may not have been made yet
	}
	if f.has("p") && parent != "" && errors.Is(err, fs.ErrNotExist) {
		if err = c.makeDir(f, parent, nil); err == nil {
			err = c.Files.Mkdir(p, mode)
		}
	}
	if f.has("p") && errors.Is(err, fs.ErrExist) {
		if _, notDir := c.ResolveDir(p); notDir == nil {
			return nil
		}
	}
	if err == nil && f.has("v") {
		c.printf("mkdir: created directory '%s'\n", name)
	}
	return err
}

// parentOf removes the last component of name, without cleaning the rest. It returns "" if there is only one.
func parentOf(name string) string {
	dir, _ := path.Split(strings.TrimRight(name, "/"))
	return strings.TrimRight(dir, "/")
}

var errDot = errors.New("the name . cannot be moved or removed")

func isDot(name string) bool { return path.Base(name) == "." && name != "" }

var rmdir = simple("p,parents ignore-fail-on-non-empty", 1, func(_ context.Context, c *call, f flags) {
	for _, name := range f.operands {
		err := c.removeDir(name)
		for err == nil && f.has("p") && parentOf(name) != "" {
			name = parentOf(name)
			err = c.removeDir(name)
		}
		if err != nil && (!errors.Is(err, syscall.ENOTEMPTY) || !f.has("ignore-fail-on-non-empty")) {
			c.fail(err, "failed to remove '%s'", name)
		}
	}
})

func (c *call) removeDir(name string) error {
	if _, err := c.Files.Resolve(name); err == nil && isDot(name) {
		return errDot
	}
	return c.Files.Rmdir(name, "")
}

var mv = withFlags("f,force n,no-clobber v,verbose T,no-target-directory t,target-directory=", 1, func(f flags) (_ action, err error) {
	sources, target := f.operands, f.value("t", "")
	if !f.has("t") {
		sources, target = sources[:len(sources)-1], sources[len(sources)-1]
	}
	switch {
	case len(sources) == 0:
		return nil, errNoOperand
	case f.has("T") && (f.has("t") || len(sources) > 1):
		return nil, errors.New("-T takes one source and one destination")
	}
	return func(ctx context.Context, c *call) {
		_, err := c.ResolveDir(target)
		into := err == nil && !f.has("T")
		if err != nil && (!isAbsent(err) || f.has("t") || len(sources) > 1) {
			c.fail(err, "target '%s'", target)
			return
		}
		for _, from := range sources {
			to := target
			if into {
				to = joinAsTyped(target, path.Base(from))
			}
			c.move(ctx, f, from, to)
		}
	}, nil
})

// isAbsent reports whether err proves that no file has the name.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (c *call) move(ctx context.Context, f flags, from, to string) {
	src, err := c.statOperand(from)
	if err != nil {
		c.fail(err, "cannot stat '%s'", from)
		return
	}
	replace := f.last("f", "n").name != "n"
	dst, err := c.statOperand(to)
	switch {
	case err == nil && !replace:
		return
	case err != nil && (!errors.Is(err, fs.ErrNotExist) || dst.Path == ""):
	case isDot(from):
		err = errDot
	case src.Path == dst.Path:
		err = errors.New("they are the same file")
	case !src.IsDir() && archive.SpellsDir(to):
		err = syscall.ENOTDIR
	default:
		err = c.Session.Move(ctx, src.Path, dst.Path, replace)
	}
	if err != nil {
		c.fail(err, "cannot move '%s' to '%s'", from, to)
	} else if f.has("v") {
		c.printf("renamed '%s' -> '%s'\n", from, to)
	}
}

// modeLikeFlag matches a mode, such as -w, that getopt would take for a flag.
var modeLikeFlag = regexp.MustCompile(`^-[rwxXst]`)

func chmod(args []string) (action, error) {
	var text []string
	if i := slices.IndexFunc(args, func(a string) bool { return a == "--" || modeLikeFlag.MatchString(a) }); i >= 0 && args[i] != "--" {
		text, args = []string{args[i]}, slices.Delete(slices.Clone(args), i, i+1)
	}
	f, err := getopt("R,recursive", 2-len(text), args)
	if err != nil {
		return nil, err
	}
	operands := append(text, f.operands...)
	change, err := parseMode(operands[0])
	return func(ctx context.Context, c *call) {
		w := walker{call: c, enter: func(at file, _ int) bool {
			if at.kind() == "l" {
				return false
			}
			if err := c.Files.Chmod(at.Path, change(at.Mode, c.Files.Umask())); err != nil {
				c.fail(err, "changing permissions of '%s'", at.shown)
			}
			return f.has("R")
		}}
		for top := range c.eachFile(operands[1:], c.statToChange, "cannot access '%s'") {
			w.walk(ctx, top, 0)
		}
	}, err
}

// statToChange is statOperand for a command that changes files. It refuses a directory above
// the caller's paths, because rm -r would descend from there into the caller's files.
func (c *call) statToChange(name string) (file, error) {
	f, err := c.statOperand(name)
	if f.Path != "" {
		err = cmp.Or(c.Files.MayChange(f.Path), err)
	}
	return f, err
}
