package web

import "cmp"

// How many rows a list has at most. Every list begins with its worst rows, and says how many it leaves out.
const (
	shortList = 6    // on the overview
	jobList   = 100  // of jobs, each of which needs an explanation
	fullList  = 1000 // on a page of its own

	problemsElsewhere = 2 // on pages other than the overview
)

// A list is the first rows of a longer one.
type list[T any] struct {
	Rows []T
	More int    // how many are left out
	All  string // the URL of a longer list, or ""
}

// cut returns the first limit of rows. all is the URL of the list with fullList rows.
func cut[T any](rows []T, limit int, all string) list[T] {
	l := list[T]{Rows: rows[:min(len(rows), limit)], More: max(0, len(rows)-limit)}
	if limit < fullList {
		l.All = all
	}
	return l
}

// trueFirst is a comparison for sorting.
func trueFirst(a, b bool) int { return cmp.Compare(oneIf(b), oneIf(a)) }

// Total returns the number of rows with those that are left out.
func (l list[T]) Total() int { return len(l.Rows) + l.More }
