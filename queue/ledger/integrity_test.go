package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"gridms/test/testutil"
)

// largeFile returns the path of a closed ledger with one job. Its file is padded with a hole,
// which SQLite ignores, and the root page of each of the broken tables is overwritten.
func largeFile(t *testing.T, broken ...string) string {
	const pageSize = 4096
	path := filepath.Join(t.TempDir(), "queue.db")
	b := openBench(t, path)
	b.submit(store("/a", 5))
	var pages []int64
	b.must(b.Read(func(v *View) {
		pages = column[int64](v, "SELECT rootpage FROM sqlite_schema WHERE name IN (SELECT value FROM json_each(?))", v.array(broken))
	}))
	b.must(b.Close())
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	b.must(err)
	for _, page := range pages {
		_, err := f.WriteAt(bytes.Repeat([]byte{0xff}, pageSize), (page-1)*pageSize)
		b.must(err)
	}
	b.must(errors.Join(f.Truncate(maxCheckedFirst+pageSize), f.Close()))
	return path
}

func openQuickly(t *testing.T, path string) *Ledger {
	l, err := OpenQuickly(path, slog.New(slog.DiscardHandler), nil)
	testutil.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestALargeFileIsCheckedWhileItIsInUse(t *testing.T) {
	path := largeFile(t, "usage") // nothing but the check reads that table
	l := openQuickly(t, path)
	if l.Applied() == 0 {
		t.Fatal("the whole file was checked before it was used")
	}
	if _, err := l.Snapshot(); err == nil {
		t.Error("a snapshot was taken of a file that had not passed its check")
	}
	testutil.Receive(t, l.IntegrityContext().Done())
	if _, err := l.Apply(nil); !errors.Is(err, errDamaged) {
		t.Errorf("Apply gave %v after the check found %v", err, context.Cause(l.IntegrityContext()))
	}
	testutil.Must(t, l.Close())

	b := &bench{Ledger: openQuickly(t, path), t: t, entryLevel: Level}
	testutil.Equal(t, "the index of the file that replaces the damaged one", b.Applied(), 0)
	b.submit(store("/a", 5))
	b.must(b.Close())
	if openQuickly(t, path).Applied() == 0 {
		t.Error("the new file was replaced too")
	}
}

func TestALargeFileThatPassesItsCheckGivesSnapshots(t *testing.T) {
	l := openQuickly(t, largeFile(t))
	testutil.Until(t, "a snapshot can be taken", func() bool {
		s, err := l.Snapshot()
		return err == nil && s.Close() == nil
	})
	testutil.Must(t, context.Cause(l.IntegrityContext()))
}

func TestOpenChecksALargeFileFirst(t *testing.T) {
	b := openBench(t, largeFile(t, "usage"))
	defer b.Close()
	testutil.Equal(t, "the index of the damaged file", b.Applied(), 0)
}

func TestTheWriteAheadLogShrinksAfterALongRead(t *testing.T) {
	const limit = 128 << 20
	b := newBench(t)
	frozen, err := b.Snapshot()
	b.must(err)
	b.must(transact(b.writer, "BEGIN", func(v *View) { v.exec(fmt.Sprintf("CREATE TABLE filler AS SELECT zeroblob(%d)", limit)) }))
	b.must(frozen.Close())
	b.submit(store("/checkpoint", 5))
	b.submit(store("/restart", 5))
	info, err := os.Stat(b.path + "-wal")
	b.must(err)
	if info.Size() > limit {
		t.Errorf("it has %d bytes", info.Size())
	}
}
