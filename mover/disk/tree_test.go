package disk

import (
	"context"
	"fmt"
	"os"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"gridms/checksum"
	"gridms/etc/bytejson"
	"gridms/queue/job"
	"gridms/test/testutil"
)

// plantAll makes files of five bytes, and their directories.
func (s *site) plantAll(names ...string) {
	s.t.Helper()
	for _, name := range names {
		testutil.Must(s.t, os.MkdirAll(path.Dir(s.path(name)), 0o755))
		testutil.Must(s.t, os.WriteFile(s.path(name), []byte("12345"), 0o644))
	}
}

func TestATreeListsEachNameOnceAndADirectoryAfterItsContents(t *testing.T) {
	s := newSite(t)
	s.plantAll("top/a", "top/sub/deep/b", "top/.gridms-temp", "top/.nfs0123", "outside/c")
	testutil.Must(t, os.Mkdir(s.path("top/empty"), 0o700))
	testutil.Must(t, os.Symlink(s.path("outside"), s.path("top/link")))
	testutil.Must(t, unix.Mkfifo(s.path("top/fifo"), 0o600))
	_, err := s.ImportRecord(s.path("top/a"), checksum.Set{Size: 5, Adler32: 7}, func() error { return nil })
	testutil.Must(t, err)

	var seen []string
	for e, err := range s.Tree(t.Context(), s.path("top")+"/") {
		testutil.Must(t, err)
		testutil.Must(t, e.Err)
		name := strings.TrimPrefix(e.Path, s.root+"/")
		if slices.Contains(seen, path.Dir(name)) {
			t.Errorf("%s came after its directory", name)
		}
		if (e.Record != nil) != (name == "top/a") {
			t.Errorf("%s has the record %v", name, e.Record)
		}
		seen = append(seen, name)
	}
	slices.Sort(seen)
	testutil.Equal(t, "the names", strings.Join(seen, " "), "top top/a top/empty top/fifo top/link top/sub top/sub/deep top/sub/deep/b")

	for name, code := range map[string]job.Code{"none": job.ErrNotFound, "top/a": job.ErrConflict, "top/link": job.ErrDenied} {
		var last error
		for _, last = range s.Tree(t.Context(), s.path(name)) {
		}
		wantCode(t, name, last, code)
	}
}

func TestATreeReportsADirectoryThatIsMovedBeforeItIsReached(t *testing.T) {
	s := newSite(t)
	s.plantAll("top/a", "top/sub/b")
	var missed []string
	for e, err := range s.Tree(t.Context(), s.path("top")) {
		testutil.Must(t, err)
		if e.Path == s.path("top/a") {
			testutil.Must(t, os.Rename(s.path("top/sub"), s.path("top/moved")))
		} else if e.Err != nil {
			missed = append(missed, path.Base(e.Path))
		}
	}
	testutil.Equal(t, "what is reported as missed", fmt.Sprint(missed), "[sub]")
}

func TestATreeReportsANameThatVanishesBeforeItsStat(t *testing.T) {
	s := newSite(t)
	s.plantAll("top/moved/a")
	dir := testutil.Value(s.openDirectory(s.path("top")))
	defer dir.close()
	var got error
	l := treeListing{disk: s.Disk, yield: func(e TreeEntry, _ error) bool {
		got = e.Err
		return true
	}}
	testutil.Must(t, l.listNames(t.Context(), dir, s.path("top"), []string{"sub"}))
	wantCode(t, "the entry of the old name", got, job.ErrNotFound)
}

func TestATreeOfOneLargeDirectoryTakesFlatMemoryAndCanBeCancelled(t *testing.T) {
	const files, mostBytes = 20_000, 1 << 20 // the names alone take 4 MB
	s := newSite(t)
	s.plantAll("big/first")
	for i := range files - 1 {
		testutil.Must(t, os.Link(s.path("big/first"), s.path(fmt.Sprintf("big/%0200d", i))))
	}
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, n := heap(), 0
	for _, err := range s.Tree(t.Context(), s.path("big")) {
		testutil.Must(t, err)
		if n++; n%5000 == 1 && heap()-before > mostBytes {
			t.Fatalf("the listing holds %d bytes at file %d", heap()-before, n)
		}
	}
	testutil.Equal(t, "the entries", n, files+1)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range s.Tree(ctx, s.path("big")) {
		cancel()
	}
	testutil.Equal(t, "the last error is the cancellation", strings.Contains(fmt.Sprint(last), "canceled"), true)
}

func TestTheFastParserOfRecordsAgreesWithJSON(t *testing.T) {
	moment := rapid.Custom(func(t *rapid.T) time.Time {
		return time.Unix(rapid.Int64Range(0, 1<<33).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanoseconds")).UTC()
	})
	optional := rapid.OneOf(rapid.Just(time.Time{}), moment)
	rapid.Check(t, func(t *rapid.T) {
		s := storedRecord{
			Format: format, Adler32: new(checksum.Adler32(rapid.Uint32().Draw(t, "adler32"))), Size: new(rapid.Int64Min(0).Draw(t, "size")),
			CRC32C: rapid.Ptr(rapid.Uint32(), true).Draw(t, "crc32c"), MD5: rapid.Ptr(rapid.Make[checksum.MD5](), true).Draw(t, "md5"),
			ModTime: optional.Draw(t, "mtime"), Archived: optional.Draw(t, "archived"), Checked: optional.Draw(t, "checked"),
		}
		if rapid.Bool().Draw(t, "has a source") {
			s.Source = job.Source{
				FES: "pool01", Path: rapid.StringMatching(`/[a é/]{0,9}`).Draw(t, "path"), ModTime: moment.Draw(t, "source's mtime"),
				CRC32C: rapid.Uint32().Draw(t, "source's crc32c"), Fresh: rapid.Bool().Draw(t, "fresh"),
			}
		}
		data := testutil.Value(bytejson.Marshal(s))
		if fast, ok := parseUsual(data); !ok || !reflect.DeepEqual(fast, s) {
			t.Fatalf("%s was read as %+v, %v", data, fast, ok)
		}
		for at := range data { // whatever a changed or missing byte makes of the record, the two parsers agree
			changed := slices.Clone(data)
			changed[at] = rapid.SampledFrom([]byte("019af\"\\,:} -+_\n\xff")).Draw(t, "byte")
			for _, damaged := range [][]byte{changed, slices.Delete(slices.Clone(data), at, at+1), data[:at]} {
				var slow storedRecord
				if fast, ok := parseUsual(damaged); ok && (decode(damaged, &slow) != nil || !reflect.DeepEqual(fast, slow)) {
					t.Fatalf("%s was read as %+v, but as %+v by encoding/json", damaged, fast, slow)
				}
			}
		}
	})
}
