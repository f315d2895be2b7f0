package batch

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"gridms/checksum"
	"gridms/queue/job"
)

func show(l *List) string {
	var lines []string
	for e := range l.All() {
		s := e.Source
		if e.Destination != "" {
			s += " > " + e.Destination
		}
		if e.Sum != nil {
			s += " sum " + e.Sum.String()
		}
		if e.Size != nil {
			s += fmt.Sprint(" size ", *e.Size)
		}
		lines = append(lines, s)
	}
	return strings.Join(lines, " | ")
}

func utf16(s string) string {
	s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
	return s
}

const printed = `{"id":17,"kind":"store","state":"failed","user":"u","fes":"p1","fes_path":"/p/a","path":"/x/a","size":5,` +
	`"bytes_done":0,"adler32":"062c0215","key":"SHA256:k","from_address":"192.0.2.7","tree_id":3,` +
	`"attempts":1,"error":{"code":"failed","message":"m"},"submitted_at":"2026-01-01T00:00:00Z"}`

var goodLists = []struct {
	name       string
	kind       job.Kind
	text, want string
}{
	{"tabs", job.Store, "/p/a b,c\t/x/a;b\t0A6862D0\t5\n", "/p/a b,c > /x/a;b sum 0a6862d0 size 5"},
	{"aligned by spaces", job.Store, "  p1:/p/a   a  9600001\n/p/b b - 0", "p1:/p/a > a sum 09600001 | /p/b > b size 0"},
	{"empty cells", job.Store, "/p/a,a,,5\n,,,\n/p/b,b,,,,\n", "/p/a > a size 5 | /p/b > b"},
	{"padded", job.Store, "/p/a, /x/a, 1\n/p/b , /x/b\n", "/p/a > /x/a sum 00000001 | /p/b > /x/b"},
	{"spaces in names", job.Store, "/p/my file;/x/my file\n", "/p/my file > /x/my file"},
	{"commas in names", job.Store, "/p/a,b /x/a,b\n", "/p/a,b > /x/a,b"},
	{"quotes", job.Store, `"/p/a, ""b"" " , 'it''s'`, `/p/a, "b"  > it's`},
	{"quote inside a name", job.Store, `/p/5"disk /x/it's`, `/p/5"disk > /x/it's`},
	{"header in any order", job.Store, "Size (bytes);Adler-32;DEST;Source Path;Comment\n5;1;my a;/p/a;x\n", "/p/a > my a sum 00000001 size 5"},
	{"titles", job.Store, "From pool to tape,,\nMade 01/02/2026\n\nsrc,dst\n/p/a,a\n", "/p/a > a"},
	{"lists joined by cat", job.Store, "\ufeffsrc,dst\n/p/a,a\n\ufeffsrc,dst\n/p/b,b\n", "/p/a > a | /p/b > b"},
	{"comments, CRLF and CR", job.Store, "# one\r\n/p/a a\r\n  # two\r/p/b b\r", "/p/a > a | /p/b > b"},
	{"UTF-16", job.Store, utf16("from\tto\r\n/p/é\té\r\n"), "/p/é > é"},
	{"a column of nodes", job.Restore, "path,fes,fes_path\na,p1,/p/a\nb,,/p/b", "a > p1:/p/a | b > /p/b"},
	{"JSON", job.Store, `{"Source":"/p/a","dest":"a","adler32":null,"size":"5"}`, "/p/a > a size 5"},
	{"printed jobs, stored", job.Store, printed, "p1:/p/a > /x/a sum 062c0215 size 5"},
	{"printed jobs, restored", job.Restore, printed, "/x/a > p1:/p/a sum 062c0215 size 5"},
	{"printed jobs, verified", job.Verify, printed, "/x/a sum 062c0215 size 5"},
	{"one path a line", job.Remove, "./a\nmy file, new\n/x/b\n\"/x/c /d\"\n\"#1\"", "./a | my file, new | /x/b | /x/c /d | #1"},
	{"relative paths", job.Stage, "a\nmy file\nrun7/b\n", "a | my file | run7/b"},
	{"one name with a space", job.Stage, "my file\n", "my file"},
	{"one column with a header", job.Stage, "Files of run 7\nPath\n/x/a b\n", "/x/a b"},
	{"from a spreadsheet", job.Verify, "sep=,\npath,\n/x/a,\n", "/x/a"},
	{"from a data frame", job.Verify, "path,size\n/x/a,5.0\n/x/b,\n", "/x/a size 5 | /x/b"},
	{"a catalogue", Record, "my file,1,5\n/x/b,2,0\n", "my file sum 00000001 size 5 | /x/b sum 00000002 size 0"},
	{"sums to verify", job.Verify, "/x/a\t1\t5\n/x/b\n", "/x/a sum 00000001 size 5 | /x/b"},
}

func TestListsAsPeopleWriteThem(t *testing.T) {
	for _, tt := range goodLists {
		t.Run(tt.name, func(t *testing.T) {
			l, err := Read(iotest.OneByteReader(strings.NewReader(tt.text)), tt.kind)
			if err != nil {
				t.Fatal(err)
			}
			if got := show(l); got != tt.want {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

func TestBadOrAmbiguousLinesAreNamed(t *testing.T) {
	for _, tt := range []struct {
		kind       job.Kind
		text, want string
	}{
		{job.Store, "", "holds no job"},
		{job.Store, "src,dst\n# nothing\n", "holds no job"},
		{job.Store, "/p/a a\r\n\r\n/p/b\r\n", "line 3: it needs a source and a destination"},
		{job.Store, "/p/a\ta\n/p/b b\n", "line 2: it needs a source and a destination, separated by tabs"},
		{job.Store, "/p/my file,new\n", "line 1: commas or spaces may separate"},
		{job.Store, "/p/a,a\n/p/b,,1\n", "line 2: the destination is missing"},
		{job.Store, "/p/a\ta\t062c0215\t5\n/p/b\tbe", "line 2: it has no line end"},
		{job.Store, "source,destination,adler32\n/p/b,be", "line 2: it has no line end"},
		{job.Store, "/p/a\ta\t-\t5\n/p/b\tbe", "line 2: it has no line end"},
		{job.Store, "source,size,destination,adler32\n/p/a,5,alpha,062c0215\n/p/b,7,be", "line 3: it has no line end"},
		{job.Store, "/p/a a xyz\n", "line 1: "},
		{job.Store, "/p/a;a;1;1.234\n", `line 1: the size "1.234"`},
		{job.Store, "/p/a;a;1;1.000\n", `line 1: the size "1.000"`},
		{job.Store, "Run 121\n/p/a a\n", "line 1: it holds no absolute path"},
		{job.Store, "/p/a a 1 -5\n", `line 1: the size "-5"`},
		{job.Store, "/p/a,a,1,1,234\n", "line 1: cell 5"},
		{job.Store, "\"/p/a,a\n", "line 1: the quote"},
		{job.Store, "/p/a,a\nsrc,dst\n/p/b,b,x\n", "line 3: "},
		{job.Store, "src,dst,cheksum\n", `line 1: "cheksum" is not a known column`},
		{job.Store, "src,dst,to\n", "line 1: \"to\" gives the destination a second time"},
		{job.Store, "/p/a a\n/p/caf\xe9 b\n", "line 2: it is not UTF-8"},
		{job.Store, "/p/a a\n" + strings.Repeat("x", maxLine+1), "line 2: it is longer"},
		{job.Store, "fes,src,dst\np1,p2:/p/a,a", `line 2: "p2:/p/a" is not an absolute path on "p1"`},
		{job.Store, `[{"src":"/p/a","dst":"a"}]`, "line 1: a JSON array"},
		{job.Store, `{"src":"/p/a","dst":"a"} {}`, "line 1: it is not one JSON object"},
		{job.Store, `{"src":"/p/a","src":"/p/b","dst":"a"}`, "a second time"},
		{job.Store, `{"src":"/p/a","dst":"a","adler32":12345678}`, "must be a string"},
		{job.Store, `{"src":"/p/a","dst":"a","replace":true}`, "not a known column"},
		{job.Store, `{"src":"/p/a","dst":"\udce9"}`, "surrogate"},
		{job.Remove, "/x/a\n/p/a,/x/a\n", "line 2: it may be one path or several cells"},
		{job.Remove, "/x/a\t/x/b\n", "line 1: cell 2"},
		{job.Remove, `{"path":"/x/a"}` + "\n" + `{"error":{"code":"unavailable"}}`, "line 2: it is an error message"},
		{job.Remove, `{"asked":"b","error":{"code":"failed"}}` + "\n" + `{"asked":"a","path":"/x/a"}`, "line 1: it is an error message"},
		{job.Remove, "DUL 5 - /x/a\n/x/b\n", "line 2: the list began as the output of locate"},
		{job.Restore, "DUL 5 - /x/a\n", "no paths on a FES node"},
		{job.Remove, "a\npath\nb\n", `line 2: "path" may be a file or a header`},
		{job.Stage, "Files of run 7\n/x/a\n", `line 1: "Files of run 7" may be a file or a title`},
		{job.Verify, "# made today\nRun7\n\n/x/a\t1\t5\n", `line 2: "Run7" may be a file or a title`},
		{job.Remove, "\"Run 7, raw\"\nrun7/a\n", "line 1: "},
		{job.Stage, "Wanted:\nrun7/a\n", "may be a file or a title"},
		{job.Stage, "Run7\n" + `{"path":"/x/a"}`, "line 1: JSON Lines follow it"},
		{job.Remove, "src,dst\n/p/a,/x/a\n", "line 2: remove takes one path"},
		{job.Verify, "/x/a 0a6862d0\n", "line 1: it may be one path or several cells"},
	} {
		l, err := Read(strings.NewReader(tt.text), tt.kind)
		if l != nil || !errors.Is(err, job.ErrUsage) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s %.60q: got %v, want an error with %q", tt.kind, tt.text, err, tt.want)
		}
	}
}

func TestAListThatBreaksOffIsRefused(t *testing.T) {
	cut := errors.New("connection lost")
	l, err := Read(io.MultiReader(strings.NewReader("/x/run1\n/x/run"), iotest.ErrReader(cut)), job.Remove)
	if l != nil || !errors.Is(err, cut) {
		t.Fatalf("got %v, %v", l, err)
	}
}

func entries(t *rapid.T, name *rapid.Generator[string]) []Entry {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Entry {
		return Entry{
			Source:      rapid.SampledFrom([]string{"/", "p1:/"}).Draw(t, "node") + name.Draw(t, "source"),
			Destination: rapid.SampledFrom([]string{"/", "x"}).Draw(t, "root") + name.Draw(t, "destination"),
			Sum:         (*checksum.Adler32)(rapid.Ptr(rapid.Uint32(), true).Draw(t, "sum")),
			Size:        rapid.Ptr(rapid.Int64Min(0), true).Draw(t, "size"),
		}
	}), 1, 8).Draw(t, "entries")
}

func cells(e Entry) []string {
	c := []string{e.Source, e.Destination, "", ""}
	if e.Sum != nil {
		c[2] = e.Sum.String()
	}
	if e.Size != nil {
		c[3] = fmt.Sprint(*e.Size)
	}
	return c
}

func expect(t *rapid.T, text string, l *List, want []Entry, firstLine int) {
	for i := range want {
		want[i].Line = firstLine + i
	}
	if got := slices.Collect(l.All()); !reflect.DeepEqual(got, want) {
		t.Fatalf("%q was read as %s", text, show(l))
	}
}

func TestWhatIsWrittenWithAHeaderOrAsJSONIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := entries(t, rapid.StringMatching(`[ab1 ,;"'#:/é😀]{0,8}[a,;"]`))
		order := rapid.Permutation([]int{0, 1, 2, 3}).Draw(t, "order")
		shuffled := func(c []string) []string { return []string{c[order[0]], c[order[1]], c[order[2]], c[order[3]]} }
		var table, objects strings.Builder
		w := csv.NewWriter(&table)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune("\t,;")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		records := [][]string{shuffled([]string{"Source", "DEST", "checksum", "bytes"})}
		for _, e := range want {
			records = append(records, shuffled(cells(e)))
			b, _ := json.Marshal(map[string]any{"src": e.Source, "dst": e.Destination, "adler32": e.Sum, "size": e.Size})
			fmt.Fprintf(&objects, "%s\n", b)
		}
		if err := w.WriteAll(records); err != nil {
			t.Fatal(err)
		}
		for text, firstLine := range map[string]int{table.String(): 2, utf16(table.String()): 2, objects.String(): 1} {
			l, err := Read(strings.NewReader(text), job.Store)
			if err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			expect(t, text, l, want, firstLine)
		}
	})
}

// The names hold the other separators, unquoted, and nothing says which is meant.
func TestAListWithoutAHeaderIsReadRightOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		separator := rapid.SampledFrom([]string{"\t", ",", ";", " "}).Draw(t, "separator")
		others := strings.ReplaceAll(",; ", separator, "")
		want := entries(t, rapid.StringMatching(`[ab1]([/`+others+`]?[ab1]){0,4}`))
		text := ""
		for _, e := range want {
			c := cells(e)
			if c[2] == "" {
				c[2] = "-"
			}
			text += strings.Join(c, separator) + "\n"
		}
		if l, err := Read(strings.NewReader(text), job.Store); err == nil {
			expect(t, text, l, want, 1)
		} else if !strings.Contains(err.Error(), "line 1: ") || !strings.Contains(err.Error(), "may separate") {
			t.Fatalf("%q: %v", text, err)
		}
	})
}

// dCacheList writes n lines with names as random as dCache's.
func dCacheList(n int) string {
	var b strings.Builder
	for i := range uint64(n) {
		id := fmt.Sprintf("0000%016X%016X", i*0x9e3779b97f4a7c15, i*0xc2b2ae3d27d4eb4f)
		fmt.Fprintf(&b, "pool07:/pool/data/%s\t/archive/lofar/raw/%s\t%08x\t%d\n", id, id, uint32(i*40503), i<<12)
	}
	return b.String()
}

func TestAListTakesUnder100BytesALine(t *testing.T) {
	const n = 20_000
	text := dCacheList(n)
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := heap()
	l, err := Read(strings.NewReader(text), job.Store)
	if err != nil {
		t.Fatal(err)
	}
	if each := (heap() - before) / n; each > 100 {
		t.Errorf("%d bytes a line", each)
	}
	var again strings.Builder
	for e := range l.All() {
		again.WriteString(strings.Join(cells(e), "\t") + "\n")
	}
	if again.String() != text {
		t.Error("the entries changed between blocks")
	}
}

func BenchmarkRead(b *testing.B) {
	text := dCacheList(100_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := Read(strings.NewReader(text), job.Store); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for i, tt := range goodLists {
		f.Add(tt.text, uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, k uint8) {
		kind := job.Kinds()[k%5]
		l, err := Read(strings.NewReader(text), kind)
		if err != nil {
			if !errors.Is(err, job.ErrUsage) {
				t.Fatalf("not a usage error: %v", err)
			}
			return
		}
		n, last := 0, 0
		for e := range l.All() {
			if e.Line <= last || e.Source == "" || (e.Destination != "") != kind.Remote() || e.Size != nil && *e.Size < 0 {
				t.Fatalf("%+v after line %d", e, last)
			}
			n, last = n+1, e.Line
		}
		if n == 0 || n != l.Len() {
			t.Fatalf("%d entries of %d", n, l.Len())
		}
	})
}

func TestWhatASpreadsheetAddsIsNoJob(t *testing.T) {
	const list = "path;size\na;1.234.567\nb;1\u00a0000\n./Total;5.0\n"
	l, err := Read(strings.NewReader(list), job.Remove)
	if err != nil {
		t.Fatal(err)
	}
	sum := int64(0)
	for e := range l.All() {
		sum += *e.Size
	}
	if sum != 1_235_572 {
		t.Errorf("got %s", show(l))
	}
	for _, last := range []string{"Total;1235572", "```", "c;1.000", "c;1,000", "c;5 kB", "c;1.2E+06"} {
		if _, err := Read(strings.NewReader(list+last), job.Remove); err == nil || !strings.Contains(err.Error(), "line 5") {
			t.Errorf("%s gave %v", last, err)
		}
	}
}

func TestAnyPathInTheTextOfLocateIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"a", "n", " ", "\\", `"`, "'", "\n", "\r", "\t", "\xe9", "é", "\u00a0", "\ufeff", "\ufffd", ",", "/"})
		path := "/" + strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "path"), "")
		text := fmt.Sprintf("DUL             5 -        %s\n", Quote(path))
		l, err := Read(strings.NewReader(text), job.Remove)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		expect(t, text, l, []Entry{{Source: path, Size: new(int64(5))}}, 1)
	})
}
