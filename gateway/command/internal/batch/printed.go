package batch

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"gridms/etc"
)

// This file reads the text that locate and trash print, so that their output is a list without --json too.

var (
	locateLine  = regexp.MustCompile(`^[A-Z][A-Z/]{2} +(\d+) ([0-9a-f]{8}|-) +("?/.*)$`)
	trashHeader = regexp.MustCompile(`^ENTRY +WAS +AT +EXPIRES +SIZE +PATH$`)
	trashLine   = regexp.MustCompile(`^([0-9a-z-]+) +(?:removed|replaced)(?: +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d){2} +[\d.]+ \w+ +("?/.*)$`)
)

func isPrinted(text string) bool {
	return locateLine.MatchString(text) || trashHeader.MatchString(text) || trashLine.MatchString(text)
}

// readPrinted parses one line of the text of locate or trash.
func readPrinted(text string) (r row, _ error) {
	if cells := locateLine.FindStringSubmatch(text); cells != nil {
		r[size], r[sum], r[source] = cells[1], cells[2], unquote(cells[3])
	} else if cells := trashLine.FindStringSubmatch(text); cells != nil {
		r[trashEntry], r[source] = cells[1], unquote(cells[2])
	} else if trashHeader.MatchString(text) {
		return r, errNoFile
	}
	if !strings.HasPrefix(r[source], "/") {
		return r, errors.New("the list began as the output of locate or trash, and this line is not in that form")
	}
	return r, nil
}

// Quote returns the absolute path p in the form for a listing that may become a list. A path that is safe on
// a terminal and does not end in a space stays as it is. Any other is put in double quotes, with Go's escapes.
func Quote(p string) string {
	if isSimple(p) || etc.Printable(p) == p && strings.TrimSpace(p) == p {
		return p
	}
	return strconv.QuoteToGraphic(p)
}

// isSimple reports whether p is all printable ASCII, without a space. It is a shortcut for most paths.
func isSimple(p string) bool {
	for i := range len(p) {
		if p[i] <= ' ' || p[i] > '~' {
			return false
		}
	}
	return true
}

// unquote undoes Quote. Text that Quote cannot have made is returned as it is.
func unquote(text string) string {
	if !strings.HasPrefix(text, `"/`) {
		return text
	}
	if p, err := strconv.Unquote(text); err == nil && Quote(p) == text {
		return p
	}
	return text
}
