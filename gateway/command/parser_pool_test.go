package command

import (
	"fmt"
	"io"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestAUsedParserReadsALineAsANewOneDoes(t *testing.T) {
	words := rapid.SampledFrom([]string{
		"a", "b", "7", "add", "--json", "--no-wait", "--poll", "--replace", "--until=tape", "--size=5", "--adler32=1f",
		"--after=3", "--name=n", "--state=done", "--limit=2", "--fes=p", "--wait", "--bogus",
	})
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(append(Names(), "store", "store", "store")).Draw(t, "command")
		for _, args := range rapid.SliceOfN(rapid.SliceOfN(words, 0, 4), 4, 4).Draw(t, "lines") {
			used, _ := lookup(name)
			flags, err := used.parse(args)

			fresh, _ := lookup(name)
			var wantFlags common
			parser, wantErr := fresh.parser(&wantFlags, io.Discard)
			if wantErr != nil {
				t.Fatal(wantErr)
			}
			if _, wantErr = parser.Parse(args); wantErr != nil {
				wantErr = usage(`%v; see "%s --help"`, wantErr, name)
			}
			if fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && (flags != wantFlags || !reflect.DeepEqual(used.command, fresh.command)) {
				t.Fatalf("%s %q gave %+v, %v; want %+v, %v", name, args, used.command, err, fresh.command, wantErr)
			}
		}
	})
}
