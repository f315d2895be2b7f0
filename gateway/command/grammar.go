package command

import (
	"cmp"
	"io"
	"strings"

	"github.com/alecthomas/kong"

	"gridms/gateway/archive"
)

// Grammar describes every command, in the order in which help lists them, for
// manual pages and completion. Of a node, Name, Help, Positional and Flags are
// of use. A value's tag "complete" says what it holds: path, command, dm, fes,
// user, group, class, or else the words that it may be, between commas.
func Grammar() (commands []*kong.Node, err error) {
	for _, e := range table() {
		parser, err := e.parser(&common{}, io.Discard)
		if err != nil {
			return nil, err
		}
		commands = append(commands, parser.Model.Node)
	}
	return commands, nil
}

// Complete says what may follow args in the command name, for a word that has been
// begun. The choices replace the end of that word that is returned. They are not
// given if it is a path in the archive.
func Complete(c *archive.Caller, name string, args []string, word string) (choices []string, end string, isPath bool) {
	e, err := lookup(name)
	if err != nil {
		return nil, word, false
	}
	parser, err := e.parser(&common{}, io.Discard)
	if err != nil {
		return nil, word, false
	}
	node := parser.Model.Node
	value, flagsOver := nextValue(node, args)
	if flag, rest, ok := strings.Cut(word, "="); ok && !flagsOver && valueOf(node, flag) != nil {
		value, word = valueOf(node, flag), rest
	} else if !flagsOver && (value == nil || value.Flag == nil && strings.HasPrefix(word, "-")) {
		for _, f := range node.Flags {
			choices = append(choices, "--"+f.Name)
		}
		return choices, word, false
	}
	if value == nil {
		return nil, word, false
	}
	switch holds := cmp.Or(value.Tag.Get("complete"), value.Enum); {
	case holds == "path":
		return nil, word, true
	case holds == "command":
		choices = Names()
	case strings.Contains(holds, ","):
		choices = strings.Split(holds, ",")
	default:
		for _, name := range c.Files().Names(holds) {
			if holds == "fes" && value.Flag == nil {
				name += ":" // a path on that node follows
			}
			choices = append(choices, name)
		}
	}
	return choices, word[strings.LastIndexByte(word, ',')+1:], false
}

// nextValue returns the flag or argument that the word after args belongs to.
func nextValue(node *kong.Node, args []string) (value *kong.Value, flagsOver bool) {
	position := 0
	for _, arg := range args {
		switch {
		case value != nil:
			value = nil
		case flagsOver || !strings.HasPrefix(arg, "-"):
			position++
		case arg == "--":
			flagsOver = true
		default:
			value = valueOf(node, arg)
		}
	}
	if last := len(node.Positional) - 1; value == nil && last >= 0 && (position <= last || node.Positional[last].IsSlice()) {
		value = node.Positional[min(position, last)]
	}
	return value, flagsOver
}

// valueOf returns the value of a flag, or nil if it takes none.
func valueOf(node *kong.Node, flag string) *kong.Value {
	for _, f := range node.Flags {
		if "--"+f.Name == flag && !f.IsBool() {
			return f.Value
		}
	}
	return nil
}
