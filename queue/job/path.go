package job

import (
	"path"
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

// Within reports whether p is dir or lies below it. Both must be clean.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
