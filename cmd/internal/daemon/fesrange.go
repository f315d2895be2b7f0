package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gridms/etc"
)

const (
	maxFESNodes = 10_000

	// namePlaceholder stands for a node's name in the address and paths of a [[fes]].
	namePlaceholder = "{name}"
)

// expand returns a table for each name that f's name stands for, and at most limit of them.
func (f fesTable) expand(limit int) ([]fesTable, error) {
	names, err := etc.ExpandRanges(f.Name, limit)
	if errors.Is(err, etc.ErrTooManyNames) {
		return nil, fmt.Errorf("the site would have more than %d FES nodes, the limit", maxFESNodes)
	} else if err != nil {
		return nil, fmt.Errorf("name: %w", err)
	}
	if strings.ContainsAny(strings.ReplaceAll(f.Address, namePlaceholder, ""), "{}") {
		return nil, fmt.Errorf("address is %.80q; only %s may stand in braces", f.Address, namePlaceholder)
	}
	usesName := func(text string) bool { return strings.Contains(text, namePlaceholder) }
	if len(names) > 1 && !usesName(f.Address) && !slices.ContainsFunc(f.Paths, usesName) {
		return nil, fmt.Errorf(`all its nodes would be the same directories on one host; put %s in address or paths, as in address = "%[1]s:22"`, namePlaceholder)
	}
	return each(names, func(name string) fesTable {
		fill := func(text string) string { return strings.ReplaceAll(text, namePlaceholder, name) }
		node := f
		node.Name, node.Address, node.Paths = name, fill(f.Address), each(f.Paths, fill)
		return node
	}), nil
}
