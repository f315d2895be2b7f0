package command

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"gridms/etc"
	"gridms/queue/job"
)

// common holds the flags that every command takes. Help is an ordinary flag
// here, because kong's own would exit the daemon.
type common struct {
	JSON bool `help:"Print JSON, one object a line."`
	Help bool `short:"h" help:"Show this help."`
}

// parser returns a new parser that fills in e.command and flags. A kong parser keeps state, so it
// must not be shared between concurrent commands.
func (e entry) parser(flags *common, help io.Writer) *kong.Kong {
	return kong.Must(e.command, kong.Name(e.name), kong.Description(e.summary), kong.Embed(flags),
		kong.NoDefaultHelp(), kong.Exit(func(int) {}), kong.Writers(help, io.Discard),
		kong.HelpOptions{WrapUpperBound: screenWidth}, kong.KindMapper(reflect.String, kong.MapperFunc(readString)))
}

// readString replaces kong's mapper for strings, which passes values through JSON and so would
// corrupt a file name that is not UTF-8.
func readString(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	target.SetString(token.String())
	return err
}

func (e entry) execute(ctx context.Context, s *session, args []string) error {
	if words := flagWords(args); slices.Contains(words, "--help") || slices.Contains(words, "-h") {
		return e.explain(s)
	}
	if err := checkWords(args); err != nil {
		return err
	}
	var flags common
	if _, err := e.parser(&flags, io.Discard).Parse(args); err != nil {
		return usage(`%v; see "%s --help"`, err, e.name)
	}
	s.json = flags.JSON
	if flags.Help {
		return e.explain(s)
	}
	return e.command.run(ctx, s)
}

// flagWords returns the words of args before "--", which are the only ones that can be flags.
func flagWords(args []string) []string {
	if i := slices.Index(args, "--"); i >= 0 {
		return args[:i]
	}
	return args
}

// checkWords refuses empty arguments and flag values. Kong treats an empty value as an absent flag,
// so a script's unset variable would silently drop a checksum or a dependency, or widen a filter.
func checkWords(args []string) error {
	flags := len(flagWords(args))
	for i, word := range args {
		name, value, assigns := strings.Cut(word, "=")
		switch {
		case word == "" && i > 0 && i < flags && strings.HasPrefix(args[i-1], "--"):
			return usage("the word after %s is empty", args[i-1])
		case word == "":
			return usage("argument %d is empty", i+1)
		case i < flags && strings.HasPrefix(word, "--") && assigns && value == "":
			return usage("the value of %s is empty", name)
		}
	}
	return nil
}

func usage(format string, args ...any) error { return job.Errorf(job.ErrUsage, format, args...) }

// A number is an integer flag that is always decimal. With a plain int, kong would read 010 as octal.
type number int

func (n *number) UnmarshalText(text []byte) error {
	v, err := strconv.ParseInt(string(text), 10, 32)
	if err != nil {
		return fmt.Errorf("%.40q is not a whole number below two billion", text)
	}
	*n = number(v)
	return nil
}

// A byteCount is a size such as 4096 or 600GB.
type byteCount int64

func (b *byteCount) UnmarshalText(text []byte) error {
	n, err := etc.ParseBytes(string(text))
	*b = byteCount(n)
	return err
}

// A period is a positive duration, such as 10m or 7d.
type period time.Duration

func (p *period) UnmarshalText(text []byte) error {
	d, err := etc.ParseDuration(string(text))
	*p = period(d)
	if err == nil && d <= 0 {
		return fmt.Errorf("%q must be more than zero", text)
	}
	return err
}

// A pastTime is a point in the past, as etc.ParsePastTime reads it. Like the times that commands print, it is in the DM's zone.
type pastTime struct{ time.Time }

func (m *pastTime) UnmarshalText(text []byte) error {
	t, err := etc.ParsePastTime(string(text), time.Now())
	m.Time = t.UTC()
	return err
}

// parseIDs parses job ids. Each word may be a comma-separated list.
func parseIDs(words []string) (ids []job.ID, err error) {
	for _, word := range words {
		for text := range strings.SplitSeq(word, ",") {
			id, err := strconv.ParseUint(text, 10, 63)
			if err != nil {
				return nil, usage("%.40q is not a job id", text)
			}
			ids = append(ids, job.ID(id))
		}
	}
	return ids, nil
}

// parseNames parses the comma-separated values of flag, each of which must be in known.
func parseNames[T ~string](flag string, words []string, known []T) (names []T, err error) {
	for _, word := range words {
		for name := range strings.SplitSeq(word, ",") {
			if !slices.Contains(known, T(name)) {
				return nil, usage("%s: %.40q is none of %s", flag, name, join(known))
			}
			names = append(names, T(name))
		}
	}
	return names, nil
}

func join[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return strings.Join(words, ", ")
}
