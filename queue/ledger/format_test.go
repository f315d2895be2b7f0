package ledger

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"gridms/queue/job"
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
	old.entryLevel = BaseLevel
	id := old.submit(store("/a", 5))
	old.must(transact(old.writer, "BEGIN", func(v *View) { v.script("DROP TABLE damage") })) // format 2 began without it
	old.must(old.Close())

	b := openBench(t, old.path)
	defer b.Close()
	b.log, b.entryLevel = old.log, BaseLevel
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

func TestTheUpgradeRewritesOnlyTheJobsThatChange(t *testing.T) {
	b := newBench(t)
	b.entryLevel = BaseLevel
	changed, untouched := b.submit(store("/a", 5)), b.submit(store("/b", 5))
	b.entryLevel = Level
	b.complete(changed)
	for id, want := range map[job.ID]bool{changed: true, untouched: false} {
		doc := read(b, func(v *View) []byte { return one[[]byte](v, "SELECT doc FROM job WHERE id = ?", int64(id)) })
		if got := bytes.HasPrefix(doc, []byte(taggedPrefix)); got != want {
			t.Errorf("job %d is tagged: %v", id, got)
		}
	}
	b.complete(untouched)
	b.expect(untouched, "done")
}

func TestAFileOfAHigherLevelIsRefused(t *testing.T) {
	b := openBench(t, filepath.Join(t.TempDir(), "queue.db"))
	b.must(transact(b.writer, "BEGIN", func(v *View) {
		v.exec("UPDATE site SET doc = CAST(json_object('level', ?) AS BLOB)", Level+1)
	}))
	restoring := newBench(t).Restore(bytes.NewReader(b.snapshot()))
	b.must(b.Close())
	_, opening := Open(b.path, slog.Default(), nil)
	for _, err := range []error{restoring, opening} {
		if err == nil || !strings.Contains(err.Error(), "upgrade it") {
			t.Errorf("got %v", err)
		}
	}
}

func TestReplicasAgreeWhereverTheirBatchesEndAroundTheUpgrade(t *testing.T) {
	b := newBench(t)
	b.entryLevel = BaseLevel
	first := b.submit(store("/a", 5))
	b.entryLevel = Level
	b.act(job.Cancel, first) // its lane is now empty, and the next job fills it again
	b.submit(store("/b", 5))

	replica := newBench(t)
	_, err := replica.Apply(b.log)
	b.must(err)
	if got, want := replica.dump(), b.dump(); got != want {
		t.Errorf("in one batch:\n%s\nentry by entry:\n%s", got, want)
	}
}
