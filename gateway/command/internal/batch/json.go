package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"gridms/etc/bytejson"
	"gridms/queue/job"
)

// readJSON parses one line of JSON Lines. It decodes field by field to catch a column that is given
// twice, of which json.Unmarshal would silently keep the last.
func readJSON(text string, kind job.Kind) (r row, err error) {
	if err := json.Unmarshal([]byte(text), &struct{}{}); err != nil {
		return r, fmt.Errorf("it is not one JSON object: %w", err)
	}
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	if open, _ := d.Token(); open != json.Delim('{') {
		return r, errors.New("it is not a JSON object")
	}
	var (
		have   []column
		failed bool
	)
	for d.More() {
		key, _ := d.Token() // cannot fail: Unmarshal checked the syntax above
		name, _ := key.(string)
		if have, err = appendColumn(have, name, kind); err != nil {
			return r, err
		}
		var value any
		if err := d.Decode(&value); err != nil {
			return r, err
		}
		failed = failed || name == "error" && value != nil
		c := have[len(have)-1]
		cell, isText := value.(string)
		number, isNumber := value.(json.Number)
		switch {
		case value == nil || c == ignored:
		case c == unnamed:
			return r, errors.New("a field has no name")
		case isNumber && c == size:
			r[c] = number.String()
		case !isText:
			return r, fmt.Errorf("%q must be a string in quotes", name)
		case strings.ContainsRune(cell, utf8.RuneError) && strings.Contains(strings.ToLower(text), `\ud`):
			return r, fmt.Errorf("%q holds half of a surrogate pair, which is not text", name)
		default:
			r[c] = bytejson.Unescape(cell)
		}
	}
	if failed && r[source] == "" { // a failed job names its file, and may be submitted again
		return r, errors.New("it is an error message, so the command that printed the list has failed")
	}
	return r, nil
}
