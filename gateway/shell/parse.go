package shell

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// parse reads line, and refuses it unless all of it is supported.
func (c Config) parse(line string) ([]*syntax.Stmt, error) {
	file, err := read(line)
	if err != nil {
		return nil, err
	}
	depth, nests := 0, []bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil { // the last one has been walked
			if nests[len(nests)-1] {
				depth--
			}
			nests = nests[:len(nests)-1]
			return true
		}
		if err != nil {
			return false
		}
		what := unsupported(node)
		if nests = append(nests, isNest(node)); isNest(node) {
			if depth++; depth > maxNesting {
				what = fmt.Sprintf("nesting more than %d deep", maxNesting)
			}
		}
		if what != "" {
			err = refuse(exitUsage, "%s is not supported, in %.80q (quote it if it is part of a name)",
				what, line[min(int(node.Pos().Offset()), len(line)):min(int(node.End().Offset()), len(line))])
		}
		return true
	})
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && err == nil {
			err = c.checkCall(call)
		}
		return err == nil
	})
	return file.Stmts, err
}

// read returns the syntax tree of line.
func read(line string) (*syntax.File, error) {
	switch {
	case len(line) > maxLine:
		return nil, refuse(exitUsage, "the command line is longer than %d bytes", maxLine)
	case !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\r"):
		// The parser drops NUL bytes, and a carriage return before a newline.
		return nil, refuse(exitUsage, "the command line holds a NUL, a carriage return or invalid UTF-8")
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(shallow{strings.NewReader(line)}, "")
	if err != nil {
		return nil, fmt.Errorf("%w%w", refuse(exitUsage, "cannot read the command line: "), err)
	}
	return file, nil
}

// shallow feeds the parser, which recurses without limit, for as long as its
// stack stays small.
type shallow struct{ r io.Reader }

func (s shallow) Read(p []byte) (int, error) {
	const maxFrames = 2000
	if runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, fmt.Errorf("it is nested too deeply; the limit is %d", maxNesting)
	}
	return s.r.Read(p[:min(len(p), 1024)])
}

func isNest(node syntax.Node) bool {
	switch node.(type) {
	case *syntax.Subshell, *syntax.CmdSubst:
		return true
	}
	return false
}

// unsupported names the syntax of node, unless the evaluator knows it.
func unsupported(node syntax.Node) string {
	switch n := node.(type) {
	case *syntax.File, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Subshell, *syntax.CmdSubst,
		*syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		return ""
	case *syntax.Stmt:
		if n.Background {
			return "running in the background (&)"
		}
		return ""
	case *syntax.Word:
		return unsupportedWord(n)
	case *syntax.Redirect:
		if redirectionOf(n) == (redirection{}) {
			return "this redirection (" + n.Op.String() + ")"
		}
		return ""
	case *syntax.ParamExp:
		if n.Param != nil && n.Param.Value == "?" && n.Exp == nil && !n.Length {
			return ""
		}
		return "a variable ($)"
	case *syntax.Assign:
		return "setting a variable"
	case *syntax.ArithmExp:
		return "arithmetic"
	case *syntax.FuncDecl:
		return "a function"
	default:
		return "a compound command"
	}
}

// unsupportedWord finds what shells disagree on, or what needs an account.
func unsupportedWord(w *syntax.Word) string {
	for i, part := range w.Parts {
		lit, ok := part.(*syntax.Lit)
		if ok && i == 0 && strings.HasPrefix(lit.Value, "~") && !startsAtHome(w) {
			return "another's home folder (~)"
		}
		if ok && i+1 < len(w.Parts) && strings.HasSuffix(lit.Value, "$") && !strings.HasSuffix(lit.Value, `\$`) {
			return "a $ before a quote"
		}
	}
	// Whatever is quoted or expanded stands between the braces like any letter.
	var bare strings.Builder
	for _, p := range spell(w.Parts, false, func(syntax.WordPart) string { return "" }) {
		if p.quoted {
			p.text = "_"
		}
		bare.WriteString(p.text)
	}
	_, inside, _ := strings.Cut(bare.String(), "{")
	if end := strings.LastIndexByte(inside, '}'); end >= 0 && (strings.Contains(inside[:end], ",") || strings.Contains(inside[:end], "..")) {
		return "brace expansion"
	}
	return ""
}

// startsAtHome reports whether w is ~, or begins with ~/.
func startsAtHome(w *syntax.Word) bool {
	lit, ok := w.Parts[0].(*syntax.Lit)
	return ok && (lit.Value == "~" && len(w.Parts) == 1 || strings.HasPrefix(lit.Value, "~/"))
}

// unknowable stands for what a word will hold only once the line runs. No line holds it.
const unknowable = "\x00"

// foresee returns a word as it will be, as far as that is known. Patterns stay as they are.
func foresee(w *syntax.Word) string {
	return plain(spell(w.Parts, false, func(syntax.WordPart) string { return unknowable }))
}

// checkCall refuses a command that we do not have, or a flag that it does not.
func (c Config) checkCall(call *syntax.CallExpr) error {
	words := make([]string, len(call.Args))
	for i, w := range call.Args {
		words[i] = foresee(w)
	}
	if strings.Contains(words[0], unknowable) {
		return refuse(exitUsage, "a command's name must be literal, not the result of $( ) or $?")
	}
	p, ok := c.lookup(words[0])
	if !ok {
		return c.unknown(words[0])
	}
	return p.check(words[1:])
}

// A redirection points one of the streams 0, 1 and 2 at something.
type redirection struct {
	stream string
	to     string // a stream, devNull, or aFile
}

const (
	devNull = "/dev/null"
	aFile   = "file"
)

// redirectionOf returns the zero value unless r is supported.
func redirectionOf(r *syntax.Redirect) redirection {
	stream, to, outputs := "1", foresee(r.Word), []string{"1", "2"}
	if r.Op == syntax.RdrIn {
		stream = "0"
	}
	if r.N != nil {
		stream = r.N.Value
	}
	switch writes := slices.Contains(outputs, stream); {
	case r.Op == syntax.RdrIn && stream == "0" && to != devNull:
		return redirection{stream, aFile}
	case r.Op == syntax.RdrIn && stream == "0",
		(r.Op == syntax.RdrOut || r.Op == syntax.AppOut) && writes && to == devNull,
		r.Op == syntax.DplOut && writes && slices.Contains(outputs, to):
		return redirection{stream, to}
	}
	return redirection{}
}
