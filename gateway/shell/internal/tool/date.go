package tool

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

func date(args []string) (action, error) {
	// The value of -I is optional, which getopt does not know.
	args = slices.Clone(args)
	for i, word := range args {
		if word == "-I" || word == "--iso-8601" {
			args[i] = "-Idate"
		}
	}
	f, err := getopt("u,utc,universal d,date= r,reference= R,rfc-email I,iso-8601=", 0, args)
	if err != nil {
		return nil, err
	}
	format, err := dateFormat(f)
	if err != nil {
		return nil, err
	}
	when := time.Now
	if f.has("d") {
		seconds, err := strconv.ParseInt(strings.TrimPrefix(f.value("d", ""), "@"), 10, 40)
		if err != nil || !strings.HasPrefix(f.value("d", ""), "@") {
			return nil, &Unsupported{f.value("d", ""), "-d takes only @SECONDS here"}
		}
		when = func() time.Time { return time.Unix(seconds, 0) }
	}
	return func(_ context.Context, c *call) {
		t := when()
		if f.has("r") {
			reference, err := c.statOperand(f.value("r", ""))
			if err != nil {
				c.fail(err, "%s", reference.shown)
				return
			}
			t = reference.ModTime
		}
		if f.has("u") {
			t = t.UTC()
		}
		c.print(format(t) + "\n")
	}, nil
}

func dateFormat(f flags) (func(time.Time) string, error) {
	switch {
	case len(f.operands) == 1 && strings.HasPrefix(f.operands[0], "+") && !f.has("R", "I"):
		return strftime(f.operands[0][1:])
	case len(f.operands) > 0:
		return nil, &Unsupported{f.operands[len(f.operands)-1], "give one +FORMAT"}
	case f.has("R"):
		return strftime("%a, %d %b %Y %T %z")
	case f.has("I"):
		format, ok := map[string]string{"date": "%F", "hours": "%FT%H%:z", "minutes": "%FT%R%:z", "seconds": "%FT%T%:z"}[f.value("I", "")]
		if !ok {
			return nil, &Unsupported{f.value("I", ""), "-I takes date, hours, minutes or seconds"}
		}
		return strftime(format)
	}
	return strftime("%a %b %e %T %Z %Y")
}

// strftime turns a format of the date command, such as "%F %T", into a function that formats a time.
func strftime(format string) (func(time.Time) string, error) {
	return timeFields.compile(format, noWidth)
}

var timeFields = directives[time.Time]{
	"a": layout("Mon"), "A": layout("Monday"), "b": layout("Jan"), "h": layout("Jan"), "B": layout("January"),
	"d": layout("02"), "e": layout("_2"), "j": layout("002"), "m": layout("01"), "y": layout("06"), "Y": layout("2006"),
	"H": layout("15"), "I": layout("03"), "M": layout("04"), "S": layout("05"), "p": layout("PM"),
	"c": layout(time.ANSIC), "D": layout("01/02/06"), "F": layout(time.DateOnly), "R": layout("15:04"), "T": layout(time.TimeOnly),
	"z": layout("-0700"), ":z": layout("-07:00"), "Z": layout("MST"), "n": layout("\n"), "t": layout("\t"), "%": layout("%"),

	"s":  func(t time.Time) any { return t.Unix() },
	"u":  func(t time.Time) any { return int(t.Weekday()+6)%7 + 1 },
	"N":  func(t time.Time) any { return fmt.Sprintf("%09d", t.Nanosecond()) },
	"3N": func(t time.Time) any { return fmt.Sprintf("%03d", t.Nanosecond()/1e6) },
}

func layout(text string) func(time.Time) any { return func(t time.Time) any { return t.Format(text) } }
