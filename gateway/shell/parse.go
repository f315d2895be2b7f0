package shell

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// words returns the words of line, which must be one simple command, or none.
func words(line string) ([]string, error) {
	// The parser drops NUL bytes, and a carriage return before a newline.
	if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r") {
		return nil, errors.New("the command line holds a NUL, a carriage return or invalid UTF-8; nothing was run")
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(shallow{strings.NewReader(line)}, "")
	if errors.Is(err, errTooDeep) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the command line at %w; nothing was run", err)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if err == nil {
			if what := unsupported(node); what != "" {
				err = fmt.Errorf("%s is not supported, in %.80q; nothing was run (quote it if it is part of a name)",
					what, line[node.Pos().Offset():min(int(node.End().Offset()), len(line))])
			}
		}
		return err == nil
	})
	if err != nil || len(file.Stmts) == 0 {
		return nil, err
	}
	call := file.Stmts[0].Cmd.(*syntax.CallExpr)
	// With no environment and no ReadDir2, this only removes quotes.
	return expand.Fields(&expand.Config{Env: expand.ListEnviron()}, call.Args...)
}

var errTooDeep = errors.New("the command line is nested too deeply; nothing was run")

// A shallow reader stops a parser that has recursed too far. The parser has no
// limit of its own, and a line of nothing but "$(" would fill a vast stack.
type shallow struct{ io.Reader }

func (s shallow) Read(p []byte) (int, error) {
	const maxFrames = 1000
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	return s.Reader.Read(p)
}

// unsupported names the syntax of node, unless a simple command may hold it.
func unsupported(node syntax.Node) string {
	switch n := node.(type) {
	case nil, *syntax.CallExpr, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		return ""
	case *syntax.File:
		if len(n.Stmts) > 1 {
			return "a second command (after ; or a newline)"
		}
		return ""
	case *syntax.Stmt:
		switch {
		case n.Background:
			return "running in the background (&)"
		case n.Negated:
			return "negation (!)"
		}
		return ""
	case *syntax.Word:
		if first, ok := n.Parts[0].(*syntax.Lit); ok && strings.HasPrefix(first.Value, "~") {
			return "a home folder (~)"
		}
		// Shells disagree on braces, and the expander would follow Bash.
		split := syntax.Word{Parts: slices.Clone(n.Parts)}
		syntax.SplitBraces(&split)
		for _, part := range split.Parts {
			if _, ok := part.(*syntax.BraceExp); ok {
				return "brace expansion"
			}
		}
		return ""
	case *syntax.BinaryCmd:
		return "the operator " + n.Op.String()
	case *syntax.Redirect:
		return "redirection (" + n.Op.String() + ")"
	case *syntax.Assign:
		return "setting a variable"
	case *syntax.ParamExp:
		return "a variable ($)"
	case *syntax.CmdSubst:
		return "command substitution"
	case *syntax.ArithmExp:
		return "arithmetic"
	case *syntax.Subshell:
		return "a subshell"
	case *syntax.FuncDecl:
		return "a function"
	default:
		return "a compound command"
	}
}
