package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gridms/etc"
)

// sources records the files that a config was read from, and where in them each [[…]] table is.
type sources struct {
	documents []*etc.Document // the main file first
	places    map[tableID][]place
	fesNodes  int
}

type tableID struct{ key, name string }

// A place is where a top-level key is written in a file. For [[key]], index says which table.
type place struct {
	document *etc.Document
	key      string
	index    int
}

func (p place) String() string {
	lines := p.document.Lines(p.key)
	return fmt.Sprintf("%s, line %d", p.document.Path, lines[min(p.index, len(lines)-1)])
}

// add records a file and the tables that were decoded from it into part. It replaces each [[fes]]
// of part with the nodes that it stands for.
func (s *sources) add(document *etc.Document, part *Config) error {
	s.documents = append(s.documents, document)
	ranges := part.FES
	part.FES = nil
	for key, names := range part.tableNames() {
		for i, name := range names {
			s.note(name, place{document, key, i})
		}
	}
	for i, table := range ranges {
		nodes, err := table.expand(maxFESNodes - s.fesNodes)
		if err != nil {
			return fmt.Errorf("%s: [[fes]] %.80q: %w", place{document, "fes", i}, table.Name, err)
		}
		for _, n := range nodes {
			s.note(n.Name, place{document, "fes", i})
		}
		part.FES = append(part.FES, nodes...)
		s.fesNodes += len(nodes)
	}
	return nil
}

func (s *sources) note(name string, at place) {
	if s.places == nil {
		s.places = map[tableID][]place{}
	}
	if id := (tableID{at.key, name}); !slices.Contains(s.places[id], at) {
		s.places[id] = append(s.places[id], at)
	}
}

// explain returns a line for each fault in err. It begins with the file and line of the fault's
// table, or else with the main file. The nodes of a range share their faults, so only the first node's are shown.
func (s *sources) explain(err error) string {
	var lines []string
	shownName := map[place]string{}
	for _, fault := range unjoin(err) {
		where := s.documents[0].Path
		if table, ok := errors.AsType[*etc.TableError](fault); ok {
			if places := s.places[tableID{table.Table, table.Name}]; len(places) > 0 {
				last := places[len(places)-1]
				if name, shown := shownName[last]; shown && name != table.Name {
					continue
				}
				shownName[last] = table.Name
				where = strings.Join(each(places, place.String), " and ")
			}
		}
		for line := range strings.SplitSeq(fault.Error(), "\n") {
			lines = append(lines, where+": "+line)
		}
	}
	return strings.Join(lines, "\n")
}

// unjoin undoes errors.Join, at any depth.
func unjoin(err error) (faults []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	for _, inner := range joined.Unwrap() {
		faults = append(faults, unjoin(inner)...)
	}
	return faults
}
