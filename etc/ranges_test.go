package etc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRangesReadAsInSlurm(t *testing.T) {
	for text, want := range map[string]string{
		"pool":                  "pool",
		"pool[01-03]":           "pool01 pool02 pool03",
		"pool[8-11]":            "pool8 pool9 pool10 pool11",
		"pool[99-100]":          "pool99 pool100",
		"pool[098-100]":         "pool098 pool099 pool100",
		"pool[01-02,07,9]-a":    "pool01-a pool02-a pool07-a pool9-a",
		"r[1-2]n[0-1]":          "r1n0 r1n1 r2n0 r2n1",
		"pool[1,2],spare,x[05]": "pool1 pool2 spare x05",
	} {
		if got, err := ExpandRanges(text, 4); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, %v", text, got, err)
		}
	}
}

func TestBadRangesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"pool[01-48":                   "do not pair up",
		"pool01-48]":                   "do not pair up",
		"pool[[1-2]]":                  "do not pair up",
		"pool[]":                       "not a number",
		"pool[a-c]":                    "not a number",
		"pool[01..48]":                 "a range such as 01-48",
		"pool[1-2,]":                   "not a number",
		"pool[1-99999999999999999999]": "up to 9 digits",
		"pool[48-01]":                  "backwards",
		"pool[001-48]":                 "did you mean 001-048?",
		"pool[1-048]":                  "did you mean 1-48?",
		"pool[0-999999999]":            "too many",
		strings.Repeat("[0-9]", 800):   "too many",
		strings.Repeat("x", 4097):      "longer than 4096",
	} {
		_, err := ExpandRanges(text, 100)
		wantError(t, text, err, want)
	}
}

// drawBrackets returns a pair of brackets, and the numbers that it stands for.
func drawBrackets(r *rapid.T) (text string, numbers []string) {
	var items []string
	for range rapid.IntRange(1, 3).Draw(r, "items") {
		format := rapid.SampledFrom([]string{"%d", "%02d", "%04d"}).Draw(r, "format")
		first := rapid.IntRange(0, 120).Draw(r, "first")
		last := first + rapid.IntRange(0, 4).Draw(r, "more")
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf(format, n))
		}
		item := fmt.Sprintf(format, first)
		if last > first {
			item += "-" + fmt.Sprintf(format, last)
		}
		items = append(items, item)
	}
	return "[" + strings.Join(items, ",") + "]", numbers
}

func TestRangesGiveEveryNameInOrderUpToTheLimit(t *testing.T) {
	word := rapid.StringMatching(`[a-z0-9._-]{0,4}`)
	rapid.Check(t, func(r *rapid.T) {
		var texts, want []string
		for range rapid.IntRange(1, 3).Draw(r, "names") {
			head, middle, tail := word.Draw(r, "head"), word.Draw(r, "middle"), word.Draw(r, "tail")
			outer, outerNumbers := drawBrackets(r)
			inner, innerNumbers := "", []string{""}
			if rapid.Bool().Draw(r, "two pairs") {
				inner, innerNumbers = drawBrackets(r)
			}
			texts = append(texts, head+outer+middle+inner+tail)
			for _, a := range outerNumbers {
				for _, b := range innerNumbers {
					want = append(want, head+a+middle+b+tail)
				}
			}
		}
		text := strings.Join(texts, ",")
		if got, err := ExpandRanges(text, len(want)); err != nil || !slices.Equal(got, want) {
			r.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
		if _, err := ExpandRanges(text, len(want)-1); !errors.Is(err, ErrTooManyNames) {
			r.Errorf("%s, with room for one name less: %v", text, err)
		}
	})
}

func TestNoTextGivesBracketsOrTooManyNames(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.StringMatching(`([p\[\],019-]|\[[019]-[019]{1,3}\]){0,12}`).Draw(r, "text")
		names, err := ExpandRanges(text, 50)
		if len(names) > 50 || (len(names) == 0) != (err != nil) || strings.ContainsAny(strings.Join(names, ""), "[],") {
			r.Errorf("%s gives %q, %v", text, names, err)
		}
	})
}
