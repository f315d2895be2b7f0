package etc

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxRangesText limits the text that ExpandRanges takes, in bytes, and so the length of each name.
const maxRangesText = 4096

// ErrTooManyNames means that the ranges stand for more names than ExpandRanges was allowed to return.
var ErrTooManyNames = errors.New("too many names")

var (
	// rangesToken matches a comma, a pair of brackets with its content, a run of plain text, or a stray bracket.
	rangesToken = regexp.MustCompile(`,|\[[^\[\]]*\]|[^,\[\]]+|[\[\]]`)
	numberRange = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)
)

// ExpandRanges returns the names that text stands for, in the notation of Slurm's host lists:
// "pool[01-03,07],spare" is pool01, pool02, pool03, pool07 and spare. A name may have several pairs
// of brackets, and the last varies fastest. It returns at most limit names.
func ExpandRanges(text string, limit int) ([]string, error) {
	if len(text) > maxRangesText {
		return nil, fmt.Errorf("it is longer than %d bytes", maxRangesText)
	}
	var names []string
	prefixes := []string{""} // of the names since the last comma
	for _, token := range rangesToken.FindAllString(text, -1) {
		parts := []string{token}
		switch {
		case token == ",":
			names, prefixes = append(names, prefixes...), []string{""}
			continue
		case token == "[" || token == "]":
			return nil, errors.New("its brackets do not pair up")
		case token[0] == '[':
			var err error
			if parts, err = expandNumbers(strings.Trim(token, "[]"), limit); err != nil {
				return nil, err
			}
		}
		if len(names)+len(prefixes)*len(parts) > limit {
			return nil, ErrTooManyNames
		}
		prefixes = appendToEach(prefixes, parts)
	}
	if names = append(names, prefixes...); len(names) > limit {
		return nil, ErrTooManyNames
	}
	return names, nil
}

// expandNumbers expands a list such as "01-03,07". Each number of a range is padded to the width of the first.
func expandNumbers(list string, limit int) (numbers []string, err error) {
	for item := range strings.SplitSeq(list, ",") {
		match := numberRange.FindStringSubmatch(item)
		if match == nil {
			return nil, fmt.Errorf("%.40q is not a number of up to 9 digits, or a range such as 01-48", item)
		}
		from, to := match[1], match[2]
		if to == "" {
			to = from
		}
		first, _ := strconv.Atoi(from) // numberRange admits only numbers that fit
		last, _ := strconv.Atoi(to)
		padded := func(n int) string { return fmt.Sprintf("%0*d", len(from), n) }
		switch {
		case last < first:
			return nil, fmt.Errorf("the range %s runs backwards", item)
		case padded(last) != to:
			return nil, fmt.Errorf("the ends of the range %s are padded differently; did you mean %s-%s?", item, from, padded(last))
		case len(numbers)+last-first+1 > limit:
			return nil, ErrTooManyNames
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, padded(n))
		}
	}
	return numbers, nil
}

// appendToEach returns every prefix with every suffix.
func appendToEach(prefixes, suffixes []string) (joined []string) {
	for _, prefix := range prefixes {
		for _, suffix := range suffixes {
			joined = append(joined, prefix+suffix)
		}
	}
	return joined
}
