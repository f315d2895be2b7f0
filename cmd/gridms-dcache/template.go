package main

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A template is text with fields in braces. {name} stands for one name in a
// path, {name*} for several, and {name[2:4]} for some characters of a value.
type template struct {
	text  string
	parts []part
}

// A part is literal text, or a field if it has a name.
type part struct {
	literal, name string
	deep, sliced  bool
	from, to      string // of a slice; empty for the end, negative to count from it
}

var fieldForm = regexp.MustCompile(`^\{(\w+)(?:(\*)|(\[(-?\d\d?)?:(-?\d\d?)?\]))?\}`)

func parseTemplate(text string) (template, error) {
	t := template{text: text}
	for rest := text; rest != ""; {
		at := strings.IndexAny(rest, "{}")
		if at != 0 {
			if at < 0 {
				at = len(rest)
			}
			t.parts, rest = append(t.parts, part{literal: rest[:at]}), rest[at:]
			continue
		}
		m := fieldForm.FindStringSubmatch(rest)
		if m == nil {
			return t, fmt.Errorf("%q has a brace that is not part of {name}, {name*} or {name[FROM:TO]}", text)
		}
		t.parts, rest = append(t.parts, part{name: m[1], deep: m[2] != "", sliced: m[3] != "", from: m[4], to: m[5]}), rest[len(m[0]):]
	}
	return t, nil
}

// holds reports whether all of a value appears in t.
func (t template) holds(name string) bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.name == name && !p.sliced })
}

// fill returns t with values in its fields. No value can lead out of the directory
// in which its field stands.
func (t template) fill(values map[string]string) (string, error) {
	var b strings.Builder
	for _, p := range t.parts {
		if p.name == "" {
			b.WriteString(p.literal)
			continue
		}
		value := p.slice(values[p.name])
		names := []string{value}
		if p.deep {
			names = strings.Split(value, "/")
		}
		for _, name := range names {
			if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
				return "", fmt.Errorf("{%s} in %s cannot be %.200q", p.name, t.text, value)
			}
		}
		b.WriteString(value)
	}
	return b.String(), nil
}

// slice gives "" if the value is too short.
func (p part) slice(value string) string {
	index := func(text string, end int) int {
		n, err := strconv.Atoi(text)
		if err != nil {
			return end
		}
		if n < 0 {
			n += len(value)
		}
		return n
	}
	from, to := index(p.from, 0), index(p.to, len(value))
	if from < 0 || from > to || to > len(value) {
		return ""
	}
	return value[from:to]
}

// match returns the values that make t spell uri, with percent escapes undone.
// A field that is in fixed matches only that value.
func (t template) match(uri string, fixed map[string]string) (map[string]string, bool) {
	var pattern strings.Builder
	var fields []part
	for _, p := range t.parts {
		switch {
		case p.name == "":
			pattern.WriteString(regexp.QuoteMeta(p.literal))
			continue
		case p.deep:
			pattern.WriteString(`([^?&#\s]+)`)
		default:
			pattern.WriteString(`([^?&#\s/]+)`)
		}
		fields = append(fields, p)
	}
	form, err := regexp.Compile("^" + pattern.String() + "$")
	if err != nil {
		return nil, false
	}
	found := form.FindStringSubmatch(uri)
	if found == nil {
		return nil, false
	}
	values := map[string]string{}
	for i, p := range fields {
		if found[i+1], err = url.PathUnescape(found[i+1]); err != nil {
			return nil, false
		}
		if !p.sliced {
			values[p.name] = found[i+1]
		}
	}
	// A field that appears twice must agree with itself.
	for i, p := range fields {
		if want := fixed[p.name]; p.slice(values[p.name]) != found[i+1] || want != "" && values[p.name] != want {
			return nil, false
		}
	}
	return values, true
}
