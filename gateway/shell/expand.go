package shell

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gridms/gateway/archive"
)

// A piece is a part of a word.
type piece struct {
	text   string
	quoted bool // so that it is no pattern
	splits bool // the result of an expansion outside quotes
}

func plain(pieces []piece) string {
	var b strings.Builder
	for _, p := range pieces {
		b.WriteString(p.text)
	}
	return b.String()
}

// spell removes the quotes from the parts of a word, and has value expand $? and $( ).
func spell(parts []syntax.WordPart, quoted bool, value func(syntax.WordPart) string) (pieces []piece) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			pieces = append(pieces, unescape(part.Value, quoted)...)
		case *syntax.SglQuoted:
			pieces = append(pieces, piece{text: part.Value, quoted: true})
		case *syntax.DblQuoted:
			pieces = append(append(pieces, piece{quoted: true}), spell(part.Parts, true, value)...)
		default:
			pieces = append(pieces, piece{text: value(part), quoted: quoted, splits: !quoted})
		}
	}
	return pieces
}

// unescape removes backslashes. Between double quotes, only a few characters can be escaped.
func unescape(text string, quoted bool) (pieces []piece) {
	for text != "" {
		before, after, found := strings.Cut(text, `\`)
		if before != "" {
			pieces = append(pieces, piece{text: before, quoted: quoted})
		}
		switch text = after; {
		case !found:
		case text == "" || quoted && !strings.Contains("$`\"\\\n", text[:1]):
			pieces = append(pieces, piece{text: `\`, quoted: true})
		case text[0] == '\n':
			text = text[1:]
		default:
			pieces, text = append(pieces, piece{text: text[:1], quoted: true}), text[1:]
		}
	}
	return pieces
}

// wordRoom is the memory that an argument takes beside its text.
const wordRoom = 32

var errTooMany = refuse(exitUsage, "a command may have %d words and %d bytes after expansion; use find and a pipe", maxWords, maxWordBytes)

// expand turns the words of a command into its arguments.
func (sh *shell) expand(ctx context.Context, room *archive.Room, words ...*syntax.Word) (args []string, _ error) {
	left := maxWordBytes
	value := func(part syntax.WordPart) string {
		substitution, ok := part.(*syntax.CmdSubst)
		if !ok {
			return strconv.Itoa(sh.status)
		}
		text := sh.capture(ctx, room, substitution.Stmts)
		if left -= len(text); left < 0 {
			sh.abort(errTooMany)
		}
		return text
	}
	size := 0
	for _, word := range words {
		pieces := spell(word.Parts, false, value)
		if startsAtHome(word) {
			pieces[0].text = pieces[0].text[len("~"):]
			pieces = slices.Insert(pieces, 0, piece{text: sh.caller.Home(), quoted: true})
		}
		for field := range split(pieces) {
			names, err := sh.glob(ctx, room, field)
			if err == nil {
				err = room.Take(len(names) * wordRoom)
			}
			if err != nil {
				return nil, err
			}
			for _, name := range names {
				size += len(name)
			}
			if args = append(args, names...); len(args) > maxWords || size > maxWordBytes {
				return nil, errTooMany
			}
		}
	}
	return args, context.Cause(ctx)
}

// split cuts a word into fields at the blanks that expansions have put in it.
func split(pieces []piece) func(yield func([]piece) bool) {
	return func(yield func([]piece) bool) {
		var field []piece
		for _, p := range pieces {
			for p.splits {
				blank := strings.IndexAny(p.text, " \t\n")
				if blank < 0 {
					break
				}
				if field = append(field, piece{text: p.text[:blank]}); !isVoid(field) && !yield(field) {
					return
				}
				field, p.text = nil, p.text[blank+1:]
			}
			field = append(field, p)
		}
		if !isVoid(field) {
			yield(field)
		}
	}
}

// isVoid reports whether a field makes no argument, not even an empty one.
func isVoid(field []piece) bool {
	return !slices.ContainsFunc(field, func(p piece) bool { return p.quoted || p.text != "" })
}

// capture runs the commands of a $( ), and returns what they print.
func (sh *shell) capture(ctx context.Context, room *archive.Room, stmts []*syntax.Stmt) string {
	out := &captured{room: room, abort: sh.abort}
	sub := sh.fork()
	sub.stdout = lock(out)
	sub.list(ctx, stmts)
	sh.status = sub.status // as in Bash, for a $? later in the command
	return strings.TrimRight(strings.ReplaceAll(out.text.String(), "\x00", ""), "\n")
}

type captured struct {
	text  strings.Builder
	room  *archive.Room
	abort context.CancelCauseFunc
}

func (c *captured) Write(p []byte) (int, error) {
	err := c.room.Take(len(p))
	if c.text.Len()+len(p) > maxCaptured {
		err = refuse(exitUsage, "the output of $( ) is longer than %d bytes; use a pipe", maxCaptured)
	}
	if err != nil {
		c.abort(err)
		return 0, err
	}
	return c.text.Write(p)
}
