package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gridms/etc"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// locate sends a batch when it reaches either limit. The command then fits client.MaxLine, even
// after JSON has escaped the paths.
const (
	batchURIs  = client.MaxLocate
	batchBytes = client.MaxLine / 4
)

// An entry is a URI with its archive path, or with the error from layout.find.
type entry struct {
	uri, path string
	err       error
}

// locate prints path, size, state and URI for each URI on stdin. It returns nil
// only if all of them lead to files.
func (s *script) locate(ctx context.Context) error {
	if len(s.uris) > 0 || len(s.operands) > 0 {
		return usage("the URIs come on stdin, one a line")
	}
	var batch []entry
	var size, all, lost int
	flush := func() error {
		n, err := s.report(ctx, batch)
		batch, size, all, lost = nil, 0, all+len(batch), lost+n
		return err
	}
	lines := bufio.NewScanner(etc.Text(s.stdin))
	for lines.Scan() {
		e := entry{uri: strings.TrimSpace(lines.Text())}
		if e.uri == "" {
			continue
		}
		e.path, e.err = s.layout.find(e.uri)
		batch = append(batch, e)
		size += len(e.path)
		if len(batch) == batchURIs || size > batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading URIs, of up to 64 KiB each, after the first %d: %w", all+len(batch), err)
	}
	if all+len(batch) == 0 { // a dump of the name space that failed must not pass as a check
		return usage("stdin holds no URI")
	}
	if err := flush(); err != nil || lost == 0 {
		return err
	}
	return job.Errorf(job.ErrNotFound, "%d of %d URIs lead to no file", lost, all)
}

// report prints a line for each entry, and counts those that lead to no file.
func (s *script) report(ctx context.Context, batch []entry) (lost int, err error) {
	var paths []string
	for _, e := range batch {
		if e.err == nil {
			paths = append(paths, e.path)
		}
	}
	found, err := s.lookUp(ctx, paths)
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriter(s.stdout)
	for _, e := range batch {
		path, size, state := "-", "-", "no_rule"
		if e.err == nil {
			l := found[0]
			found = found[1:]
			if l.Error != nil {
				path, state, e.err = e.path, string(l.Error.Code), l.Error
			} else {
				path, size, state = l.Path, strconv.FormatInt(*l.Size, 10), l.State
			}
		}
		if e.err != nil {
			lost++
			s.warnf("locate: %v", e.err)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", etc.Printable(path), size, etc.Printable(state), etc.Printable(e.uri))
	}
	return lost, out.Flush()
}

// lookUp runs "locate" on a DM, and returns one Location for each of paths, in the same order.
func (s *script) lookUp(ctx context.Context, paths []string) ([]client.Location, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	a, err := runJSON[client.Location](ctx, s.dms, append([]string{"locate", "--json", "--"}, paths...))
	if ctx.Err() != nil {
		return nil, errTerminated
	} else if err != nil {
		return nil, err
	}
	byPath := map[string]client.Location{}
	for _, l := range a.lines {
		byPath[l.Asked] = l
	}
	if refusal := byPath[""].Error; refusal != nil {
		return nil, refusal
	}
	hasState := func(l client.Location) bool { return l.OnTape != nil }
	if a.exit == job.ErrUnavailable.Exit() && !slices.ContainsFunc(a.lines, hasState) {
		return nil, job.Errorf(job.ErrUnavailable, "the HSM does not answer; try again later")
	}
	found := make([]client.Location, len(paths))
	for i, path := range paths {
		if found[i] = byPath[path]; found[i].Size == nil && found[i].Error == nil {
			return nil, a.unclear()
		}
	}
	return found, nil
}
