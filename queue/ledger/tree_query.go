package ledger

import (
	"path"
	"slices"
	"time"

	"gridms/queue/job"
)

// TreesAt returns the tree jobs whose top directory is dir, by rising ID.
func (v *View) TreesAt(dir string) []job.Job {
	ids := append(column[job.ID](v, "SELECT job FROM path WHERE path = ?", dir), v.inRun(dir, dir+"\x00")...)
	return slices.DeleteFunc(v.Jobs(ids), func(j job.Job) bool { return !j.Recursive })
}

// TreesAbove returns the tree jobs whose top directory is above f.Path, and which match the rest of f.
// The jobs of one directory come by rising ID.
func (v *View) TreesAbove(f job.Filter) (trees []job.Job) {
	for dir := path.Clean(f.Path); dir != path.Dir(dir); {
		dir = path.Dir(dir)
		for _, tree := range v.TreesAt(dir) {
			if matches(f, tree.Lane()) && f.StillMatches(&tree) && (f.Name == "" || f.Name == tree.Name) {
				trees = append(trees, tree)
			}
		}
	}
	return trees
}

// TreeHasListed reports whether tree has listed everything at and below p, a path in the archive.
func (v *View) TreeHasListed(tree *job.Job, p string) bool {
	if v.TreeHasFile(tree.ID, tree.Below(p)) {
		return true
	}
	problems := column[string](v, "SELECT path FROM tree_entry WHERE tree = ? AND kind = ?", int64(tree.ID), int(ProblemEntry))
	return tree.Tree.Listed && !slices.ContainsFunc(problems, func(rel string) bool {
		at := path.Join(tree.Path, rel)
		return job.Within(at, p) || job.Within(p, at)
	})
}

// ListedModTime returns the mtime with which a tree job has listed the directory at rel, or false if it has not.
func (v *View) ListedModTime(tree job.ID, rel string) (time.Time, bool) {
	e := v.LastEntry(tree, TreeEntry{Kind: DirectoryEntry, Path: rel})
	return e.ModTime.Time(), e.Kind == DirectoryEntry
}
