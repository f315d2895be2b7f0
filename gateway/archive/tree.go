package archive

import (
	"cmp"
	"context"
	"iter"
	"reflect"
	"slices"
	"strings"

	"gridms/queue/job"
)

// Outermost yields the jobs that match f, with each tree job standing for its whole tree. It leaves out
// the members of a tree job that matches too. It also leaves out a finished tree job if a later one that
// matches repeats the request, since the repeat has the newer outcome. The tree jobs come last.
func (v *View) Outermost(ctx context.Context, f job.Filter) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		var trees []job.Job
		matched := map[job.ID]bool{} // the tree jobs so far; each has a lower id than its members
		for j, err := range v.Jobs(ctx, f) {
			switch {
			case err == nil && j.Recursive:
				trees = slices.DeleteFunc(trees, func(old job.Job) bool { return old.State.Finished() && sameWork(old.Request, j.Request) })
				trees, matched[j.ID] = append(trees, j), true
			case err == nil && matched[j.Parent]:
			case !yield(j, err) || err != nil:
				return
			}
		}
		for _, tree := range trees {
			if !yield(tree, nil) {
				return
			}
		}
	}
}

// SelectToWait is Select for a wait. If a tree job above f.Path has not listed all of f.Path, its members
// so far are not the whole work. So the set then holds that tree job too, unless a later one repeats it.
// f.Since leaves out only finished jobs: a wait must not succeed while older work goes on.
func (v *View) SelectToWait(ctx context.Context, f job.Filter, budget *MemoryBudget) (Set, error) {
	f.AllUnfinished = true
	s, err := v.Select(ctx, f, budget)
	if err != nil || f.Path == "" {
		return s, err
	}
	if f.Path, err = v.rights.absolute(f.Path); err != nil {
		return Set{}, err
	}
	trees, err := v.archive.queue.TreesAbove(f)
	if err != nil {
		return Set{}, err
	}
	for i, tree := range trees {
		repeated := slices.ContainsFunc(trees[i+1:], func(later job.Job) bool { return sameWork(tree.Request, later.Request) })
		if !v.rights.sees(tree.User) || repeated && tree.State.Finished() {
			continue
		}
		listed, err := v.archive.queue.TreeHasListed(&tree, f.Path)
		if err != nil {
			return Set{}, err
		}
		if !listed {
			s.add(&tree)
		}
	}
	slices.Sort(s.ids)
	return s, nil
}

// sameWork reports whether a and b ask for the same outcome.
func sameWork(a, b job.Request) bool {
	if a.Path != b.Path {
		return false // the usual case, and much cheaper than DeepEqual
	}
	a.Terms, a.After = b.Terms, b.After
	return reflect.DeepEqual(a, b)
}

// Trees returns the tree jobs that have not finished.
func (v *View) Trees() ([]job.Job, error) {
	trees, err := v.archive.queue.Trees()
	return slices.DeleteFunc(trees, func(j job.Job) bool { return !v.rights.sees(j.User) }), err
}

// A TreeFailure is a file or directory for which a tree job has failed.
type TreeFailure struct {
	job.Request        // gives the paths
	Job         job.ID // 0 if no job was submitted, as for a link
	Err         *job.Error
}

// TreeFailures yields what has failed in a tree so far. tree must be a job that the caller may see.
func (c Jobs) TreeFailures(ctx context.Context, tree job.Job) iter.Seq2[TreeFailure, error] {
	return c.archive.treeFailures(ctx, tree)
}

// TreeFailures yields what has failed in a tree so far.
func (m *Monitor) TreeFailures(ctx context.Context, tree job.Job) iter.Seq2[TreeFailure, error] {
	return m.archive.treeFailures(ctx, tree)
}

func (a *Archive) treeFailures(ctx context.Context, tree job.Job) iter.Seq2[TreeFailure, error] {
	return func(yield func(TreeFailure, error) bool) {
		for e, err := range a.queue.TreeFailures(ctx, tree.ID) {
			err = cmp.Or(err, ctx.Err())
			if !yield(TreeFailure{tree.Member(e.Path), e.Job, e.Err}, err) || err != nil {
				return
			}
		}
	}
}

// DamageInTree yields the files that tree has listed and that are now known to be damaged. tree must be a
// job that the caller may see.
func (c Files) DamageInTree(ctx context.Context, tree job.Job) iter.Seq2[Damage, error] {
	return func(yield func(Damage, error) bool) {
		c.archive.yieldDamaged(ctx, tree.Path, func(d Damage, err error) bool {
			listed := false
			if err == nil {
				listed, err = c.archive.queue.TreeHasFile(tree.ID, strings.TrimPrefix(d.Path, tree.Path+"/"))
			}
			if err == nil && !listed {
				return true
			}
			return yield(d, err) && err == nil
		})
	}
}
