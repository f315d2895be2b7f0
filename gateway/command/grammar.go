package command

import (
	"io"

	"github.com/alecthomas/kong"
)

// Grammar describes every command, in the order in which help lists them, for
// manual pages and completion. Of a node, Name, Help, Positional and Flags are
// of use. A value's tag "complete" says what it holds: path, command, dm, fes,
// or else the words that it may be, between commas.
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
