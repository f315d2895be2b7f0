package ledger

import (
	"encoding/hex"
	"unicode/utf8"

	"gridms/queue/job"
)

// foresee decodes the first entries, as many as hold a chunk of requests. It looks
// up all their paths and tokens at once, so that a request that is new needs no
// statement of its own. What it finds saves work, and changes no outcome.
func (t *tx) foresee(entries []Entry) []decoded {
	var (
		all           []decoded
		paths, hashes []string
		tokens        []token
	)
	for i := 0; i < len(entries) && len(paths) < Chunk; i++ {
		d, err := decode(entries[i].Data)
		if err != nil {
			t.fail(err)
			return nil
		}
		all = append(all, d)
		if c, ok := d.Command.(*Submit); ok {
			c.identify()
			tokens, hashes = append(tokens, c.token), append(hashes, hex.EncodeToString(c.token[:]))
			for _, r := range c.Requests {
				for _, claim := range claims(&job.Job{Request: r}) {
					if utf8.ValidString(claim.path) { // JSON would ask about another
						paths = append(paths, claim.path)
					}
				}
			}
		}
	}
	t.unused = absent(t.View, paths, paths, "EXISTS (SELECT 1 FROM job WHERE job.path = value) OR EXISTS (SELECT 1 FROM turn WHERE turn.path = value)")
	t.newTokens = absent(t.View, tokens, hashes, "EXISTS (SELECT 1 FROM token WHERE hash = unhex(value))")
	return all
}

// absent returns the keys for whose values the SQL condition present is false.
func absent[K comparable](v *View, keys []K, values []string, present string) map[K]bool {
	if len(keys) == 0 {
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
