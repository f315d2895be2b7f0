package queue

import "gridms/queue/ledger"

type (
	// Amount is a number of files and the sum of their sizes.
	Amount = ledger.Amount
	// Group is a group's paths and quota.
	Group = ledger.Group
	// Groups are the groups that have paths.
	Groups = ledger.Groups
	// Holding is what a group has in the archive.
	Holding = ledger.Holding
)

// Holdings returns what each group holds, and last the files of no group, from this DM's replica.
func (q *Queue) Holdings() (all []Holding, err error) {
	err = q.Read(func(v *ledger.View) { all = q.holdings(v) })
	return all, err
}

// holdings is View.Holdings. Until a leader has put groups in force, which takes a level that every DM
// must know, holdings returns the groups of this DM's config, as not counted.
func (q *Queue) holdings(v *ledger.View) []Holding {
	all := v.Holdings()
	if configured := q.Settings().Groups; len(all) == 1 && len(configured) > 0 {
		all = nil
		for _, g := range configured {
			all = append(all, Holding{Group: g})
		}
		all = append(all, Holding{})
	}
	return all
}

// HoldingAt returns the holding of the group that owns path.
func (q *Queue) HoldingAt(path string) (h Holding, err error) {
	err = q.Read(func(v *ledger.View) { h = v.Holding(v.Groups().Of(path)) })
	return h, err
}
