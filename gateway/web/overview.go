package web

import (
	"context"

	"gridms/gateway/archive"
)

func (p *page) overview(ctx context.Context) {
	p.Problems = cut(p.Health.Problems, shortList, "problems")
	throughput, slots := p.server.trend.charts(p.Time)
	p.add("throughput", charted{p.Status, throughput})
	p.add("slots", charted{p.Status, slots})
	p.add("disk", diskUse{p.Status})
	p.add("nodes", p.Status)
	p.addPools(shortList)
	p.addShares(ctx, shortList)
	p.addWaiting(ctx, "", p.Waiting(), shortList)
	p.addFailures(ctx)
	p.addRunning(ctx)
	p.addTrees(ctx, "")
	p.addHoldings(shortList)
	p.addTapes(shortList)
	p.addDamaged(shortList)
	p.add("scrub", scrubPass{p.Status.Scrub})
}

func (p *page) allProblems(context.Context) {
	p.Title, p.Problems = "Problems", cut(p.Health.Problems, fullList, "")
}

func (p *page) allWaiting(ctx context.Context) {
	p.Title = "Waiting"
	p.addWaiting(ctx, "", p.Waiting(), jobList)
}

func (p *page) allPools(context.Context) {
	p.Title = "Pools"
	p.addPools(fullList)
}

func (p *page) allGroups(ctx context.Context) {
	p.Title = "Groups"
	p.addShares(ctx, fullList)
	p.addHoldings(fullList)
}

func (p *page) allTapes(context.Context) {
	p.Title = "Tapes"
	p.addTapes(fullList)
}

func (p *page) allDamaged(context.Context) {
	p.Title = "Damaged files"
	p.addDamaged(fullList)
	p.add("scrub", scrubPass{p.Status.Scrub})
}

type tapeList struct {
	list[archive.Volume]
	Status archive.Status
}

func (p *page) addTapes(limit int) {
	volumes, err := p.monitor.Volumes(p.Status)
	if p.ok(err) {
		p.add("tapes", tapeList{cut(volumes, limit, "tapes"), p.Status})
	}
}

func (p *page) addDamaged(limit int) {
	files, err := p.monitor.Damaged("", limit)
	if p.ok(err) {
		l := cut(files, limit, "damaged")
		l.More = max(0, p.Status.DamagedFiles-len(files))
		p.add("damaged", l)
	}
}

type charted struct {
	archive.Status
	Chart chart
}

// diskUse has the marks on the bar of the shared disk, in bytes.
type diskUse struct{ archive.Status }

func (d diskUse) Used() int64           { return d.Total - d.Free }
func (d diskUse) UsedOrReserved() int64 { return d.Used() + d.Reserved }
func (d diskUse) Usable() int64         { return d.Total - d.KeepFree }

type scrubPass struct{ archive.ScrubStatus }

// Reached returns how many files the pass is done with.
func (s scrubPass) Reached() int64 { return s.Checked + s.Failed + s.Skipped + s.DiskOnly + s.Missed }
