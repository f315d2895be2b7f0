package archive

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

// Strerror words an error about p as OpenSSH's servers do, with the C library's
// text for its errno, which scripts match. Our own reason follows where it says more.
func Strerror(p string, err error) string {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok || p == "" {
		return err.Error()
	}
	text := errno.Error()
	text = strings.ToUpper(text[:1]) + text[1:]
	if errno == syscall.ENOENT || err.Error() == errno.Error() {
		return p + ": " + text
	}
	return fmt.Sprintf("%s: %s (%v)", p, text, err)
}
