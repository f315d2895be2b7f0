package job

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// HiddenPrefix begins the names of the files that GridMS keeps for itself.
const HiddenPrefix = ".gridms"

// Linux's limits on a path and on one name in it, in bytes.
const (
	MaxPath = 4095
	MaxName = 255
)

// CleanPath returns the absolute path p in its shortest form, without accessing any disk. It returns ErrUsage
// if p is relative, too long or holds a NUL, and ErrDenied if a name in p is ".." or begins with HiddenPrefix.
func CleanPath(p string) (string, error) {
	switch {
	case len(p) > MaxPath:
		return "", Errorf(ErrUsage, "the path %.60q… is longer than %d bytes", p, MaxPath)
	case strings.Contains(p, "\x00"):
		return "", Errorf(ErrUsage, "the path %q holds a NUL", p)
	case !path.IsAbs(p):
		return "", Errorf(ErrUsage, "the path %q must begin with /", p)
	}
	for name := range strings.SplitSeq(p, "/") {
		switch {
		case name == "..":
			return "", Errorf(ErrDenied, "%s: a path may not hold ..", p)
		case strings.HasPrefix(name, HiddenPrefix):
			return "", Errorf(ErrDenied, "%s: names that begin with %s are reserved", p, HiddenPrefix)
		case len(name) > MaxName:
			return "", Errorf(ErrUsage, "%s: a name is longer than %d bytes", p, MaxName)
		}
	}
	return path.Clean(p), nil
}

// CleanPlainPath is like CleanPath, but also returns ErrUsage unless IsPlain(p).
func CleanPlainPath(p string) (string, error) {
	clean, err := CleanPath(p)
	if err == nil && !IsPlain(p) {
		return "", Errorf(ErrUsage, "the path %q %s", p, Oddity(p))
	}
	return clean, err
}

// IsPlain reports whether a name or path is UTF-8 without control characters.
func IsPlain(name string) bool { return Oddity(name) == "" }

// Oddity says why a name or path is not plain, or is empty if it is.
func Oddity(name string) string {
	switch {
	case !utf8.ValidString(name):
		return "is not valid UTF-8"
	case strings.ContainsFunc(name, unicode.IsControl):
		return "holds a control character"
	}
	return ""
}

// NewOddName returns the first name in the path p that is not plain, does not occur in the path source, and does
// not exist according to stat. It returns "" if there is none. source may be "".
func NewOddName[Info any](p, source string, stat func(string) (Info, error)) (string, error) {
	if IsPlain(p) {
		return "", nil
	}
	names := strings.Split(p, "/")
	for i, name := range names {
		if IsPlainOrFrom(name, source) {
			continue
		}
		if _, err := stat(strings.Join(names[:i+1], "/")); errors.Is(err, ErrNotFound) {
			return name, nil
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}

// OddNameError returns the error that refuses the path p for the name that NewOddName found in it.
func OddNameError(p, name string) error {
	return Errorf(ErrUsage, "the path %q %s, and no such name is in the archive", p, Oddity(name))
}

// IsPlainOrFrom reports whether name is plain, or is one of the names in the path source.
func IsPlainOrFrom(name, source string) bool {
	return IsPlain(name) || slices.Contains(strings.Split(source, "/"), name)
}

// Within reports whether p is dir or lies below it. Both must be clean.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
