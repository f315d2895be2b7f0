package etc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxText = 16 << 20

// Text returns a reader of r that drops a leading byte order mark, and converts to UTF-8 if the
// mark says UTF-16. Invalid UTF-8 passes through unchanged, so that the caller can refuse it.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadText reads a file of at most 16 MiB through Text, and converts its line ends to LF. It also
// drops byte order marks inside the text, which appear when files are concatenated.
func ReadText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(Text(f), maxText+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxText {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a text file", path, maxText>>20)
	}
	if bytes.ContainsRune(text, 0) {
		err = fmt.Errorf("%s is %w; save it as UTF-8, or as UTF-16 with a byte order mark", path, ErrNotText)
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text))), err
}

// ErrNotText means that a file holds a NUL byte. ReadText wraps it, and returns the file's text as well.
var ErrNotText = errors.New("not plain text")

// Printable makes s safe to print on a terminal or in a log. It replaces control characters,
// formatting characters and invalid UTF-8 with Go escapes such as \n and \x1b.
func Printable(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			quoted := strconv.Quote(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return b.String()
}

// EscapeJSON makes encoded JSON safe for a terminal: it writes unprintable characters, except LF, as \uXXXX.
func EscapeJSON(line string) string {
	if !strings.ContainsFunc(line, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) {
		return line
	}
	var b strings.Builder
	for _, r := range line {
		if r == '\n' || strconv.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// UpperASCII changes case as the C locale does.
func UpperASCII(text string) string {
	upper := []byte(text)
	for i, char := range upper {
		if 'a' <= char && char <= 'z' {
			upper[i] -= 'a' - 'A'
		}
	}
	return string(upper)
}
