package ledger

import (
	"encoding/hex"
	"slices"
	"unicode/utf8"

	"gridms/queue/job"
)

// few is the number of rows below which it is quicker to look up each.
const few = 4

// foresee decodes the first entries, as many as name a chunk of jobs. It looks up
// all their jobs, paths and tokens at once, so that most need no statement of
// their own. What it finds saves work, and changes no outcome.
func (t *tx) foresee(entries []Entry) []decoded {
	var (
		all           []decoded
		ids           []job.ID
		paths, hashes []string
		tokens        []token
	)
	for i := 0; i < len(entries) && len(paths)+len(ids) < Chunk; i++ {
		d, err := decode(entries[i].Data)
		if err != nil {
			t.fail(err)
			return nil
		}
		all, ids = append(all, d), append(ids, named(d.Command)...)
		if c, ok := d.Command.(*Submit); ok {
			c.identify()
			tokens, hashes = append(tokens, c.token), append(hashes, hex.EncodeToString(c.token[:]))
			for _, r := range c.Requests {
				for _, claim := range claims(&job.Job{Request: r}) {
					paths = append(paths, claim.path)
				}
			}
		}
	}
	clear(t.files)
	t.jobs, t.bare = t.stored(ids)
	t.unused = t.unusedPaths(paths)
	t.newTokens = absent(t.View, tokens, hashes, "EXISTS (SELECT 1 FROM token WHERE hash = unhex(value))")
	return all
}

// named returns the jobs that a command is about, if it is one that comes in numbers.
func named(c Command) (ids []job.ID) {
	switch c := c.(type) {
	case *Act:
		return c.IDs
	case *Publish:
		return []job.ID{c.Attempt.Job}
	case *Report:
		return []job.ID{c.Attempt.Job}
	case *Plan:
		for _, s := range c.Starts {
			ids = append(ids, s.ID)
		}
	case *Survey:
		for _, f := range c.Findings {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// stored returns the docs of jobs, and those of their paths that have no line and
// no file row, unless the jobs are few.
func (v *View) stored(ids []job.ID) (all map[job.ID][]byte, bare map[string]bool) {
	if len(ids) < few {
		return nil, nil
	}
	type found struct {
		id   job.ID
		doc  []byte
		path string
		bare bool
	}
	all, bare = make(map[job.ID][]byte, len(ids)), make(map[string]bool, len(ids))
	for _, f := range scan(v, func(f *found) []any { return []any{&f.id, &f.doc, &f.path, &f.bare} },
		`SELECT job.id, doc, job.path, NOT EXISTS (SELECT 1 FROM turn WHERE path = job.path) AND NOT EXISTS (SELECT 1 FROM file WHERE path = job.path)
		FROM json_each(?) CROSS JOIN job ON job.id = value`, v.array(ids)) {
		all[f.id], bare[f.path] = f.doc, f.bare
	}
	return all, bare
}

// pathsWithout is absent for paths.
func (v *View) pathsWithout(paths []string, present string) map[string]bool {
	if slices.ContainsFunc(paths, func(p string) bool { return !utf8.ValidString(p) }) {
		return nil // JSON would ask about another
	}
	return absent(v, paths, paths, present)
}

// absent returns the keys for whose values the SQL condition present is false, or
// none if they are few.
func absent[K comparable](v *View, keys []K, values []string, present string) map[K]bool {
	if len(keys) < few {
		return nil
	}
	set := make(map[K]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	for _, i := range column[int](v, "SELECT key FROM json_each(?) WHERE "+present, v.array(values)) {
		delete(set, keys[i])
	}
	return set
}
