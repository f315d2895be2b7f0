package ledger

import (
	"bytes"
	"path/filepath"
	"testing"
)

func TestFormat2IsOpenedAndRaisedOnlyByACommandOfLevel2(t *testing.T) {
	for _, c := range commands {
		if name, level := c.kind(); level == 2 {
			t.Run(name, func(t *testing.T) { testRaise(t, c) })
		}
	}
}

func testRaise(t *testing.T, c Command) {
	wantFormat := func(b *bench, want int) {
		t.Helper()
		if got := read(b, func(v *View) int { return one[int](v, "PRAGMA user_version") }); got != want {
			t.Fatalf("the file has format %d, want %d", got, want)
		}
	}
	old := openBench(t, filepath.Join(t.TempDir(), "queue.db"))
	id := old.submit(store("/a", 5))
	old.must(transact(old.writer, "BEGIN", func(v *View) { v.script("DROP TABLE damage") })) // format 2 began without it
	old.must(old.Close())

	b := openBench(t, old.path)
	defer b.Close()
	b.log = old.log
	b.complete(id)
	wantFormat(b, 2)
	b.do(c, nil)
	wantFormat(b, 3)
	b.do(&NoteDamage{Found: []Damage{{Path: "/a"}}}, nil)

	replica := newBench(t)
	replica.must(replica.Restore(bytes.NewReader(b.snapshot())))
	wantFormat(replica, 3)
	replica.expect(id, "done")
}
