package steward

import (
	"os"
	"path/filepath"
	"testing"

	"gridms/test/testutil"
)

func TestTheScrubOrdersPathsAsTheWalkDoes(t *testing.T) {
	d := loneLeader(t).cfg.Disk
	names := []string{"a/b", "a/b-c/d", "a/c", "a b", "a-b/c", "a.b", "a0", "z", "é"}
	for _, name := range names {
		path := filepath.Join(d.Root(), name)
		testutil.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testutil.Must(t, os.WriteFile(path, nil, 0o644))
	}
	files := testutil.Value(d.Walk("").Next(t.Context(), 100)).Files
	testutil.Equal(t, "files walked", len(files), len(names))
	for i, a := range files {
		testutil.Equal(t, a.Path+" comes after the start", walkedAfter(a.Path, ""), true)
		for k, b := range files {
			testutil.Equal(t, a.Path+" comes after "+b.Path, walkedAfter(a.Path, b.Path), i > k)
		}
	}
}
