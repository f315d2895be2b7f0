package etc

import (
	"strings"

	"github.com/BurntSushi/toml"
)

// A Document is a TOML file as it was written, without any defaults.
type Document struct {
	Path   string
	Values map[string]any

	text string
}

// Lines returns the numbers of the lines that begin the top-level key name. For [[name]] there is one
// for each table, unless the tables are written as an inline array. It parses the file again.
func (d *Document) Lines(name string) (lines []int) {
	firstUse, text := 0, strings.Split(d.text, "\n")
	for line, statement := range statements(d.text) {
		meta, _ := toml.Decode(statement, new(any)) // cannot fail: statements has parsed it already
		keys := meta.Keys()
		if len(keys) == 0 || !strings.EqualFold(keys[0][0], name) {
			continue
		}
		if firstUse == 0 {
			firstUse = line
		}
		// The blank lines and comments below a header give the same statement as the header itself.
		if len(keys) == 1 && strings.HasPrefix(strings.TrimSpace(text[line-1]), "[[") {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 && firstUse > 0 {
		return []int{firstUse}
	}
	return lines
}

// A TableError is a fault in the [[Table]] that has this Name. It lets the reader of the config say
// in which file and line that table is.
type TableError struct {
	Table, Name string
	Err         error
}

func (e *TableError) Error() string { return e.Err.Error() }
func (e *TableError) Unwrap() error { return e.Err }

// InTable returns err as a TableError, with the same text. It returns nil if err is nil.
func InTable(table, name string, err error) error {
	if err == nil {
		return nil
	}
	return &TableError{table, name, err}
}
