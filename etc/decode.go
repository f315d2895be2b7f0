package etc

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// DecodeFile decodes the TOML file at path into v, a pointer to a struct that holds the defaults.
// It also returns the file as it was written. An unknown key is an error. Errors name the file and the line.
func DecodeFile(path string, v any) (*Document, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	document := &Document{Path: path, text: string(text)}
	if _, err := toml.Decode(string(text), &document.Values); err != nil {
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			return nil, fmt.Errorf("%s, line %d: %s", path, syntax.Position.Line, Printable(syntax.Message))
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if key, other := findCaseClash(document.Values); key != "" {
		return nil, fmt.Errorf("%s, line %d: %.80q and %.80q are the same key; keep one spelling", path, lineOf(string(text), key), key, other)
	}
	if err = decode(string(text), v); err == nil {
		return document, nil
	}
	// The TOML library gives no line number for an unknown key, and a wrong one within an array of
	// tables. To find the line, decode each statement alone until one fails.
	for line, statement := range statements(string(text)) {
		if err := decode(statement, reflect.New(reflect.TypeOf(v).Elem()).Interface()); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
		}
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

// findCaseClash finds two keys of one table that differ only in case. The library accepts
// both and keeps just one, so a [[User]] could silently replace every [[user]].
func findCaseClash(value any) (key, other string) {
	var inner []any
	switch value := value.(type) {
	case map[string]any:
		seen := map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if first, ok := seen[strings.ToLower(name)]; ok {
				return first, name
			}
			seen[strings.ToLower(name)] = name
			inner = append(inner, value[name])
		}
	case []map[string]any:
		for _, table := range value {
			inner = append(inner, table)
		}
	case []any:
		inner = value
	}
	for _, v := range inner {
		if key, other = findCaseClash(v); key != "" {
			break
		}
	}
	return key, other
}

// lineOf returns the number of the first line of text that has the key name, in exactly that case, or else 1.
func lineOf(text, name string) int {
	for line, statement := range statements(text) {
		meta, _ := toml.Decode(statement, new(any)) // cannot fail: statements has parsed it already
		if slices.ContainsFunc(meta.Keys(), func(key toml.Key) bool { return slices.Contains(key, name) }) {
			return line
		}
	}
	return 1
}

// libraryPrefix matches the start of the TOML library's error about a value, and captures the key.
var libraryPrefix = regexp.MustCompile(`^toml: (?:line \d+ )?\(last key "(.*?)"\)`)

func decode(text string, v any) error {
	meta, err := toml.Decode(text, v)
	if err != nil {
		if keys := meta.Keys(); len(keys) == 1 && len(keys[0]) == 1 {
			if err := wrongBrackets(reflect.TypeOf(v), keys[0][0]); err != nil {
				return err
			}
		}
		message := libraryPrefix.ReplaceAllString(err.Error(), "$1")
		if key, _, found := strings.Cut(message, ": incompatible types: TOML value has type string; destination has type slice"); found {
			message = fmt.Sprintf("%s: write a list in brackets, like %.200s", key, FormatList(wordsOfValue(text, meta)))
		}
		return errors.New(Printable(message))
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return unknownKey(reflect.TypeOf(v), unknown[0])
	}
	return nil
}

// wordsOfValue returns the words of the last key's value in text, or an example if that is no string.
func wordsOfValue(text string, meta toml.MetaData) []string {
	var value any
	_, _ = toml.Decode(text, &value) // it has been parsed already
	keys := meta.Keys()
	for _, name := range keys[len(keys)-1] {
		table, _ := value.(map[string]any)
		value = table[name]
	}
	if s, ok := value.(string); ok {
		return strings.Fields(s)
	}
	return []string{"a", "b"}
}

// FormatList returns words as a list in the config's syntax.
func FormatList(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// wrongBrackets returns an error that says whether to write [name] or [[name]]. It returns
// nil if t has no such table.
func wrongBrackets(t reflect.Type, name string) error {
	names, types := fields(t)
	at := slices.Index(names, name)
	if at < 0 {
		return nil
	}
	if keys, _ := fields(types[at]); len(keys) == 0 {
		return nil
	}
	if types[at].Kind() == reflect.Slice {
		return fmt.Errorf("%[1]s: write [[%[1]s]], with two brackets, before each", name)
	}
	return fmt.Errorf("%[1]s: write [%[1]s], with one bracket: there is only one", name)
}

// mayClose matches a line that could be the last line of a multi-line value.
var mayClose = regexp.MustCompile(`[]}]|"""|'''`)

// statements splits a well-formed document into its headers and keys. For each it yields
// the line number, and a small document that holds only that statement and the headers
// above it.
func statements(text string) iter.Seq2[int, string] {
	type header struct {
		key  toml.Key
		text string
	}
	return func(yield func(int, string) bool) {
		var headers []header
		lines := strings.SplitAfter(text, "\n")
		for start, end := 0, 1; end <= len(lines); end++ {
			if end > start+1 && !mayClose.MatchString(lines[end-1]) {
				continue // avoids parsing a long array again at each of its lines
			}
			statement := strings.Join(lines[start:end], "")
			meta, err := toml.Decode(statement, new(any))
			if err != nil {
				continue // the value goes on in the next line
			}
			if strings.HasPrefix(strings.TrimSpace(statement), "[") {
				key := meta.Keys()[0]
				headers = slices.DeleteFunc(headers, func(h header) bool {
					return len(h.key) >= len(key) || !slices.Equal(h.key, key[:len(h.key)])
				})
				headers, statement = append(headers, header{key, statement}), ""
			}
			for _, h := range slices.Backward(headers) {
				statement = h.text + statement
			}
			if !yield(start+1, statement) {
				return
			}
			start = end
		}
	}
}

// unknownKey returns an error that names the first part of the dotted key for which the type t has no field.
func unknownKey(t reflect.Type, key toml.Key) error {
	root := t
	for i, name := range key {
		if t = element(t); t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		names, types := fields(t)
		if at := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) }); at >= 0 {
			t = types[at]
			continue
		}
		where := ""
		if i > 0 {
			where = fmt.Sprintf(" in [%s]", key[:i])
		}
		return fmt.Errorf("unknown key %.80q%s%s", name, where, advice(root, name, names))
	}
	return fmt.Errorf("unknown key %.80q", key.String())
}

// advice returns a hint for the unknown key name: a similar key in known, its proper table, or all of known.
func advice(root reflect.Type, name string, known []string) string {
	if near := Nearest(name, known); near != "" {
		return fmt.Sprintf(": did you mean %q?", near)
	}
	var homes []string
	tables, types := fields(root)
	for i, table := range tables {
		if keys, _ := fields(types[i]); slices.Contains(keys, name) {
			homes = append(homes, "["+table+"]")
		}
	}
	if len(homes) > 0 {
		return ": it belongs in " + strings.Join(homes, " or ")
	}
	if at := slices.Index(tables, name); at >= 0 && element(types[at]).Kind() != reflect.Struct {
		return ": it belongs at the top of the file, before any table"
	}
	return ": the keys here are " + strings.Join(known, ", ")
}

// fields lists the keys of the table that t decodes, and the type of each.
func fields(t reflect.Type) (names []string, types []reflect.Type) {
	if t = element(t); t.Kind() != reflect.Struct {
		return nil, nil
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		if field.Anonymous && name == "" {
			innerNames, innerTypes := fields(field.Type)
			names, types = append(names, innerNames...), append(types, innerTypes...)
		} else if field.IsExported() && name != "-" {
			if name == "" {
				name = strings.ToLower(field.Name)
			}
			names, types = append(names, name), append(types, field.Type)
		}
	}
	return names, types
}

func element(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}
