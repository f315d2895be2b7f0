package archive

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"gridms/mover/disk"
)

// runLength is how many trash entries a listing sorts in memory.
const runLength = 20_000

// sortedTrash puts trash entries in order of removal, in bounded memory. It sorts them in runs, writes each full run
// to a temporary file, and merges the runs as they are read.
type sortedTrash struct {
	runLength int
	count     int
	latest    []disk.Entry // the run that is not full yet
	file      *os.File     // nil until the first run is full; it has no name
	ends      []int64      // the offset in file at which each run ends
}

func byRemoval(a, b disk.Entry) int {
	return cmp.Or(a.Removed.Compare(b.Removed), cmp.Compare(a.ID, b.ID))
}

func (s *sortedTrash) add(e disk.Entry) error {
	s.latest, s.count = append(s.latest, e), s.count+1
	if len(s.latest) < s.runLength {
		return nil
	}
	if err := s.writeRun(); err != nil {
		return fmt.Errorf("cannot sort the trash in a temporary file: %w", err)
	}
	return nil
}

func (s *sortedTrash) writeRun() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "gridms-trash-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	slices.SortFunc(s.latest, byRemoval)
	out := bufio.NewWriter(s.file)
	encoder := gob.NewEncoder(out)
	for _, e := range s.latest {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.latest, s.ends = s.latest[:0], append(s.ends, end)
	return err
}

func (s *sortedTrash) close() {
	if s.file != nil {
		_ = s.file.Close() // its contents are no longer needed
	}
}

// A run is a sorted sequence of entries that is being merged.
type run struct {
	head disk.Entry
	next func() (disk.Entry, error) // gives io.EOF at the end
}

// runs returns every run, before its first entry is read.
func (s *sortedTrash) runs() []run {
	slices.SortFunc(s.latest, byRemoval)
	rest := s.latest
	runs := []run{{next: func() (e disk.Entry, _ error) {
		if len(rest) == 0 {
			return e, io.EOF
		}
		e, rest = rest[0], rest[1:]
		return e, nil
	}}}
	var start int64
	for _, end := range s.ends {
		decoder := gob.NewDecoder(io.NewSectionReader(s.file, start, end-start))
		runs = append(runs, run{next: func() (e disk.Entry, err error) {
			err = decoder.Decode(&e)
			return e, err
		}})
		start = end
	}
	return runs
}

// all yields the entries, oldest first. An error ends the sequence.
func (s *sortedTrash) all() iter.Seq2[disk.Entry, error] {
	return func(yield func(disk.Entry, error) bool) {
		var merging []run // sorted by their heads
		advance := func(r run) (ok bool) {
			var err error
			if r.head, err = r.next(); err == nil {
				i, _ := slices.BinarySearchFunc(merging, r, func(a, b run) int { return byRemoval(a.head, b.head) })
				merging = slices.Insert(merging, i, r)
			} else if !errors.Is(err, io.EOF) {
				yield(disk.Entry{}, fmt.Errorf("cannot read the sorted trash from its temporary file: %w", err))
				return false
			}
			return true
		}
		for _, r := range s.runs() {
			if !advance(r) {
				return
			}
		}
		for len(merging) > 0 {
			oldest := merging[0]
			merging = slices.Delete(merging, 0, 1)
			if !yield(oldest.head, nil) || !advance(oldest) {
				return
			}
		}
	}
}
