package chaos

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// The group capped has a quota that every round of crowd runs into. Only jobs change its files.
const (
	cappedDirectory = "atlas/capped"
	cappedFiles     = 4
	cappedBytes     = 100_000
)

var quotaConfig = fmt.Sprintf(`
[[group]]
name = "lofar"
paths = ["$ROOT/lofar"]

[[group]]
name = "capped"
paths = ["$ROOT/%s"]
max_files = %d
max_bytes = %d
`, cappedDirectory, cappedFiles, cappedBytes)

// A census compares one group's figures in holdings with the disk.
type census struct {
	group           string
	counted, onDisk [2]int64 // files and bytes
}

// crowd sends more stores at once than the quota has room for, and then removes some of the files.
func (k *worker) crowd(ctx context.Context) {
	k.choose("atlas", k.Pool)
	size := pick(k.dice, 1000, 40_000) // the first runs into max_files, and the second into max_bytes
	source := k.Pool.File(k.story.name).Write(testutil.Data(k.story.name, size))
	defer os.Remove(source.Path)
	var (
		files   []site.File
		sending sync.WaitGroup
	)
	for i := range cappedFiles + 1 {
		c, file := k.client(), k.Archive(fmt.Sprintf("%s/%d", cappedDirectory, i))
		files = append(files, file)
		sending.Go(func() {
			exit := c.Run(ctx, "store", source, file, "--replace").Exit
			k.world.mu.Lock()
			defer k.world.mu.Unlock()
			k.cappedExits[fmt.Sprint("exit ", exit)]++
		})
	}
	sending.Wait()
	k.takeCensus(ctx) // the group is at its fullest now
	for _, file := range files {
		if !k.oneIn(4) {
			k.client().Run(ctx, "remove", file) // exit 3 if its store was refused
		}
	}
}

func (k *worker) takeCensus(ctx context.Context) {
	h := site.HoldingIn(k.client().Run(ctx, "holdings", "--json"), "capped")
	files, bytes := k.Count(cappedDirectory)
	k.world.mu.Lock()
	defer k.world.mu.Unlock()
	k.censuses = append(k.censuses, census{"capped", [2]int64{h.Files, h.Bytes}, [2]int64{files, bytes}})
}

// takeLastCensus compares every group with the disk, once all jobs have ended. The damage stories have
// changed sizes behind the daemons' backs, which only a lap of the walk can find. So while a figure differs,
// takeLastCensus restarts the leader, since a new leader walks at once.
func (w *world) takeLastCensus() {
	ops := w.Failover("ops", testutil.Timeout, w.DMs...)
	count := func(directory string) [2]int64 { files, bytes := w.Count(directory); return [2]int64{files, bytes} }
	all, lofar, capped := count(""), count("lofar"), count(cappedDirectory)
	onDisk := map[string][2]int64{"lofar": lofar, "capped": capped, "": {all[0] - lofar[0] - capped[0], all[1] - lofar[1] - capped[1]}}
	var last []census
	agree := func() bool {
		time.Sleep(200 * time.Millisecond)
		result, same := ops.Run(w.t.Context(), "holdings", "--json"), true
		last = nil
		for group, want := range onDisk {
			h := site.HoldingIn(result, group)
			last, same = append(last, census{group, [2]int64{h.Files, h.Bytes}, want}), same && [2]int64{h.Files, h.Bytes} == want
		}
		return same
	}
	for restarts := 0; !agree() && restarts < 2; restarts++ { // the first new leader may only finish an older lap
		leader, _ := site.Leader(w.DMs...)
		leader.Stop()
		w.mesh.Launch(leader)
		within(testutil.Timeout/4, agree)
	}
	w.censuses = append(w.censuses, last...)
}

func (v *verdict) quotas() {
	v.t.Logf("%d censuses; stores into the capped group: %v", len(v.censuses), v.cappedExits)
	done, refused := v.cappedExits["exit 0"], v.cappedExits["exit 7"]
	v.want(done > 0 && refused > 0 && done+refused == v.cappedExits.total(), nil, "want only stores that are done and stores that are refused, and some of each")
	for _, c := range v.censuses {
		v.want(c.counted == c.onDisk, nil, "the group %q was counted as %v files and bytes, and held %v", c.group, c.counted, c.onDisk)
		v.want(c.group != "capped" || c.onDisk[0] <= cappedFiles && c.onDisk[1] <= cappedBytes, nil, "the quota was passed with %v files and bytes", c.onDisk)
	}
}
