package trees

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// awkwardNames are valid names that a shell, a list or a wire format might misread.
var awkwardNames = []string{
	"plain", "two words", " leading", "trailing ", "-rf", "--json", "*?[a]", "it's", `"quoted"`, `back\slash`, "$(id)`id`",
	"pool01:a", "type=dir;size=1; x", "#comment", "100%25", "a,b", ".hidden", "...", "größe-観測-🔭", strings.Repeat("long", 60),
}

var (
	fileModes = []fs.FileMode{0o644, 0o600, 0o755, 0o400, 0o666, 0o640, 0o444}
	dirModes  = []fs.FileMode{0o755, 0o700, 0o775, 0o750, 0o555}
)

// plant makes a tree of n small files at root, and returns the files' paths below root. The tree has awkward
// names, mixed modes, empty files and empty directories. Each file and directory has its own mtime.
func plant(t *testing.T, root site.File, n int) (files []string) {
	t.Helper()
	const filesPerDir = 7
	awkward := func(i int) string { return awkwardNames[i%len(awkwardNames)] }
	for i := range n {
		dir := i / filesPerDir
		name := filepath.Join(awkward(dir), fmt.Sprint("d", dir), awkward(i))
		files = append(files, name)
		p := filepath.Join(root.Path, name)
		testutil.Must(t, os.MkdirAll(filepath.Dir(p), 0o755))
		testutil.Must(t, os.WriteFile(p, testutil.Data(name, i%10*300), 0o600))
	}
	for _, empty := range []string{"empty", "only directories/a/b", "only directories/ c "} {
		testutil.Must(t, os.MkdirAll(filepath.Join(root.Path, empty), 0o755))
	}

	i := 0
	testutil.Must(t, filepath.WalkDir(root.Path, func(p string, d fs.DirEntry, err error) error {
		testutil.Must(t, err)
		i++
		mode := fileModes[i%len(fileModes)]
		if d.IsDir() {
			mode = dirModes[i%len(dirModes)]
			if os.Geteuid() != 0 {
				mode |= 0o200 // otherwise the test could not remove the tree
			}
		}
		testutil.Must(t, os.Chmod(p, mode))
		return os.Chtimes(p, time.Time{}, time.Date(2012, 3, 4, 5, 6, i, 0, time.UTC))
	}))
	return files
}

// below returns the archived files of these names in the directory dir, leaving out the empty files,
// which never go to tape.
func below(t *testing.T, s *site.Site, dir string, names []string) (files []site.File) {
	t.Helper()
	for _, name := range names {
		f := s.Archive(filepath.Join(dir, name))
		info, err := os.Stat(f.Path)
		testutil.Must(t, err)
		if info.Size() > 0 {
			files = append(files, f)
		}
	}
	return files
}

// A treeSnapshot maps each path below a root, and "." for the root, to its type, mode, mtime and content.
type treeSnapshot map[string]string

func snapshotTree(t *testing.T, root site.File) treeSnapshot {
	t.Helper()
	found := treeSnapshot{}
	testutil.Must(t, filepath.Walk(root.Path, func(p string, info fs.FileInfo, err error) error {
		testutil.Must(t, err)
		text := fmt.Sprint(info.Mode(), " ", info.ModTime().UTC())
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(p)
			testutil.Must(t, err)
			text += fmt.Sprintf(" %d bytes %x", len(data), sha256.Sum256(data))
		}
		found[testutil.Value(filepath.Rel(root.Path, p))] = text
		return nil
	}))
	return found
}

// wantSame ends the test unless the tree at root has just the paths of want, and each is as in want.
func wantSame(t *testing.T, root site.File, want treeSnapshot) {
	t.Helper()
	got := snapshotTree(t, root)
	all := maps.Clone(got)
	maps.Copy(all, want)
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if got[name] != want[name] {
			differences = append(differences, fmt.Sprintf("%q is %q, want %q", name, got[name], want[name]))
		}
	}
	if n := len(differences); n > 0 {
		t.Fatalf("%v differs in %d paths:\n%s", root, n, strings.Join(differences[:min(n, 10)], "\n"))
	}
}

// A treeLine is a job as --json prints it, with the fields that -r adds.
type treeLine struct {
	site.Job
	Recursive bool
	TreeID    int64 `json:"tree_id"`
	Tree      struct {
		Listed       bool
		Files, Bytes int64
		DoneFiles    int64 `json:"done_files"`
		DoneBytes    int64 `json:"done_bytes"`
		FailedFiles  int64 `json:"failed_files"`
	}
}

// treeOf returns the tree job that a command printed last.
func treeOf(t *testing.T, r site.Result) treeLine {
	t.Helper()
	lines := site.JSON[treeLine](r)
	if len(lines) == 0 || !lines[len(lines)-1].Recursive {
		t.Fatalf("want a tree job on the last line of %v", r)
	}
	return lines[len(lines)-1]
}

// wantWhole ends the test unless a command with --json exited 0, and reports that all n files of its tree are done.
func wantWhole(t *testing.T, r site.Result, n int) treeLine {
	t.Helper()
	j := treeOf(t, r.Want(0))
	if p := j.Tree; j.State != "done" || !p.Listed || p.Files != int64(n) || p.DoneFiles != p.Files || p.DoneBytes != p.Bytes || p.FailedFiles != 0 {
		t.Fatalf("want %d files done from %v", n, r)
	}
	return j
}
