package archive

import (
	"errors"
	"fmt"
	"slices"

	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
)

// nearQuota is the part of its quota from which a group is reported as a problem.
const nearQuota = 0.9

// A Holding is what a group has in the archive.
type Holding = queue.Holding

// Holdings returns what each group holds, and last the files of no group. A client gets only its own groups.
func (v *View) Holdings() ([]Holding, error) {
	all, err := v.archive.queue.Holdings()
	if v.rights.Role == Client {
		all = v.ownHoldings(all)
	}
	return all, err
}

// ownHoldings keeps the groups that the caller belongs to, or that own files on the caller's paths.
func (v *View) ownHoldings(all []Holding) []Holding {
	var groups queue.Groups
	for _, h := range all {
		groups = append(groups, h.Group)
	}
	own := slices.Clone(v.rights.Groups)
	for _, dir := range v.rights.Paths {
		own = append(own, groups.Below(dir)...)
	}
	return slices.DeleteFunc(all, func(h Holding) bool { return h.Name == "" || !slices.Contains(own, h.Name) })
}

// quota returns g's limits, with 0 for none.
func (g Group) quota() (quota queue.Amount) {
	if g.MaxFiles != nil {
		quota.Files = *g.MaxFiles
	}
	if g.MaxBytes != nil {
		quota.Bytes = g.MaxBytes.Of(0)
	}
	return quota
}

// checkQuota refuses a limit of 0, which could be meant as "no limit" or as "nothing more".
func (g Group) checkQuota() error {
	switch quota := g.quota(); {
	case g.MaxBytes != nil && quota.Bytes < 1:
		return fmt.Errorf(`max_bytes is %q; write a size above 0, such as "500TB", or leave the key out for no limit`, g.MaxBytes)
	case g.MaxFiles != nil && quota.Files < 1:
		return fmt.Errorf("max_files is %d; write 1 or more, or leave the key out for no limit", quota.Files)
	case quota != queue.Amount{} && len(g.Paths) == 0:
		return errors.New("a quota limits the files below the group's paths; add paths")
	}
	return nil
}

// OwningGroups returns the groups that own files, which are those that have paths.
func (c Config) OwningGroups() (groups queue.Groups) {
	for _, g := range c.Groups {
		if len(g.Paths) > 0 {
			groups = append(groups, queue.Group{Name: g.Name, Paths: cleanAll(g.Paths), Quota: g.quota()})
		}
	}
	return groups
}

// withQuota returns u as the group of h sees it. A quota may be far larger than the disk, since files
// go to tape, so the disk's own free space does not limit the result.
func (u DiskUse) withQuota(h Holding, p string) DiskUse {
	left := func(limit, held int64) int64 {
		if !h.Counted() || h.Incomplete {
			return 0 // stores wait for the count
		}
		return max(0, limit-held)
	}
	if limit := h.Quota.Bytes; limit > 0 {
		u.Total, u.Used, u.Free = limit, h.Bytes, left(limit, h.Bytes)
		for _, dir := range h.Paths {
			if job.Within(p, dir) && len(dir) > len(u.Root) {
				u.Root = dir
			}
		}
	}
	if limit := h.Quota.Files; limit > 0 {
		u.MaxFiles, u.FreeFiles = limit, left(limit, h.Files)
	}
	return u
}

func (f *findings) checkQuotas(st Status) {
	for _, h := range st.Holdings {
		if !h.HasQuota() {
			continue
		}
		switch {
		case !h.Counted():
			f.addf(QuotaNotCounted, h.Name, "the group %s has a quota and is not counted yet, so its stores wait; the count needs this release on every DM", h.Name)
		case h.Incomplete:
			f.addf(QuotaNotCounted, h.Name, "the group %s has a quota and was never fully counted, so its stores wait: the walk could not read %d of its names",
				h.Name, h.Unreadable)
		case h.Unreadable > 0:
			f.addf(QuotaNotCounted, h.Name, "the group %s may hold more than its quota: the walk could not read %d of its names", h.Name, h.Unreadable)
		}
		if limit := h.Quota.Bytes; isNear(h.Bytes, limit) {
			f.addf(NearQuota, h.Name, "the group %s holds %s, and its quota is %s", h.Name, etc.FormatBytes(h.Bytes), etc.FormatBytes(limit))
		}
		if limit := h.Quota.Files; isNear(h.Files, limit) {
			f.addf(NearQuota, h.Name, "the group %s holds %d files, and its quota is %d", h.Name, h.Files, limit)
		}
	}
}

func isNear(held, limit int64) bool { return limit > 0 && float64(held)/float64(limit) >= nearQuota }
