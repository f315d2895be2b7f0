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
	maxPath = 4095
	maxName = 255
)

// CleanPath returns the shortest spelling of the absolute path p. It gives
// ErrUsage for what cannot be a path here, and ErrDenied for ".." and for our
// hidden names. It looks at no disk.
func CleanPath(p string) (string, error) {
	switch {
	case len(p) > maxPath:
		return "", Errorf(ErrUsage, "the path %.60q… is longer than %d bytes", p, maxPath)
	case !utf8.ValidString(p):
		return "", Errorf(ErrUsage, "the path %q is not valid UTF-8", p)
	case hasControl(p):
		return "", Errorf(ErrUsage, "the path %q holds a control character", p)
	case !path.IsAbs(p):
		return "", Errorf(ErrUsage, "the path %q must begin with /", p)
	}
	for name := range strings.SplitSeq(p, "/") {
		switch {
		case name == "..":
			return "", Errorf(ErrDenied, "%s: a path may not hold ..", p)
		case strings.HasPrefix(name, HiddenPrefix):
			return "", Errorf(ErrDenied, "%s: names that begin with %s are reserved", p, HiddenPrefix)
		case len(name) > maxName:
			return "", Errorf(ErrUsage, "%s: a name is longer than %d bytes", p, maxName)
		}
	}
	return path.Clean(p), nil
}

func hasControl(p string) bool {
	for i := range len(p) {
		if p[i] < ' ' || p[i] > '~' {
			return strings.ContainsFunc(p[i:], unicode.IsControl)
		}
	}
	return false
}

// Within reports whether p is dir or lies below it. Both must be clean.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
