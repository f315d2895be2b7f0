package scp

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var badRecords = []string{
	"", "X", "Ex", "C", "C0644", "C0644 5", "C0644 5 ", "C644 5 a", "C00644 5 a", "C0648 5 a", "C+644 5 a",
	"C0644 -5 a", "C0644 +5 a", "C0644 5x a", "C0644  5 a", "C0644 9223372036854775808 a",
	"C0644 5 .", "C0644 5 ..", "C0644 5 ../a", "C0644 5 /a", "D0755 0 ..", "D0755 0 a/b",
	"T", "T1 0 1", "T1 0 1 0 0", "T-1 0 1 0", "T1 1000000 1 0", "T4294967296 0 1 0",
}

func TestBadRecordsAreRefused(t *testing.T) {
	for _, line := range badRecords {
		if r, err := parseRecord(line); err == nil {
			t.Errorf("%q was read as %#v", line, r)
		}
	}
}

func TestSetuidIsDropped(t *testing.T) {
	if r, err := parseRecord("C6755 0 a"); err != nil || r.mode != 0o755 {
		t.Errorf("got mode %v, %v", r.mode, err)
	}
}

func TestRecordsSurviveTheWire(t *testing.T) {
	name := rapid.StringMatching(`[^/\n]{1,40}`).Filter(func(s string) bool { return s != "." && s != ".." })
	one := rapid.Custom(func(t *rapid.T) record {
		r := record{kind: rapid.SampledFrom([]kind{ready, warning, file, directory, endOfDir, times}).Draw(t, "kind")}
		switch r.kind {
		case file, directory:
			r.mode = fs.FileMode(rapid.IntRange(0, 0o777).Draw(t, "mode"))
			r.size, r.text = rapid.Int64Min(0).Draw(t, "size"), name.Draw(t, "name")
		case warning:
			r.text = name.Draw(t, "message")
		case times:
			r.modTime = time.UnixMicro(rapid.Int64Range(0, 1<<32*1e6-1).Draw(t, "time"))
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOf(one).Draw(t, "records")
		var wire strings.Builder
		for _, r := range sent {
			wire.WriteString(r.String())
		}
		p := newPeer(strings.NewReader(wire.String()), io.Discard, nil, nil)
		for _, want := range sent {
			if got, err := p.next(); err != nil || got != want {
				t.Fatalf("got %#v, %v; want %#v", got, err, want)
			}
		}
		if _, err := p.next(); !errors.Is(err, errEnded) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

// Whatever is accepted names one entry of a directory, and means the same when sent on.
func FuzzRecords(f *testing.F) {
	f.Add("T1700000000 0 1700000000 0\nD0755 0 d\nC0644 5 a b\n\x00\x01oops\nE\n")
	for _, line := range badRecords {
		f.Add(line + "\n")
	}
	f.Fuzz(func(t *testing.T, input string) {
		p := newPeer(strings.NewReader(input), io.Discard, nil, nil)
		for {
			r, err := p.next()
			if err != nil {
				return
			}
			named := r.kind == file || r.kind == directory
			if named && (r.size < 0 || r.mode != r.mode.Perm() || strings.ContainsAny(r.text, "/\n") || r.text == "" || r.text == "." || r.text == "..") {
				t.Fatalf("accepted %#v", r)
			}
			if again, err := newPeer(strings.NewReader(r.String()), io.Discard, nil, nil).next(); err != nil || again != r {
				t.Fatalf("%#v came back as %#v, %v", r, again, err)
			}
		}
	})
}
