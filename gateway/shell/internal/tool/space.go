package tool

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
)

// human is the unit of -h, which picks K, M, G and so on to suit each number.
const human = 0

// inUnits prints a size, rounded up as GNU does.
func inUnits(bytes, unit int64) string {
	if unit != human {
		return fmt.Sprint((bytes + unit - 1) / unit)
	}
	if bytes < 1024 {
		return fmt.Sprint(bytes)
	}
	n, suffixes := float64(bytes)/1024, "KMGTPE"
	for math.Ceil(n) >= 1024 {
		n, suffixes = n/1024, suffixes[1:]
	}
	if tenths := math.Ceil(n * 10); tenths < 100 {
		return fmt.Sprintf("%.1f%c", tenths/10, suffixes[0])
	}
	return fmt.Sprintf("%.0f%c", math.Ceil(n), suffixes[0])
}

const unitFlags = "k m h,human-readable B,block-size="

// unitOf reads the flags that choose the unit of df and du.
func unitOf(f flags) (int64, error) {
	switch given := f.last("k", "m", "h", "B", "b"); given.name {
	case "m":
		return 1 << 20, nil
	case "h":
		return human, nil
	case "b":
		return 1, nil
	case "B":
		unit, ok := map[string]int64{"1": 1, "512": 512, "1024": 1 << 10, "1K": 1 << 10, "1M": 1 << 20, "1G": 1 << 30, "1T": 1 << 40}[given.value]
		if !ok {
			return 0, &Unsupported{given.value, "the block sizes are 1, 512, 1024, 1K, 1M, 1G and 1T"}
		}
		return unit, nil
	}
	return 1 << 10, nil
}

var df = withFlags(unitFlags+" P,portability i,inodes", 0, func(f flags) (_ action, err error) {
	unit, err := unitOf(f)
	title := []string{"Filesystem", strings.Replace(inUnits(unit, human), ".0", "", 1) + "-blocks", "Used", "Available", "Use%", "Mounted on"}
	switch {
	case f.has("i"):
		title = []string{"Filesystem", "Inodes", "IUsed", "IFree", "IUse%", "Mounted on"}
	case unit == human:
		title[1], title[3] = "Size", "Avail"
	case f.has("P"):
		title[1], title[4] = fmt.Sprint(unit, "-blocks"), "Capacity"
	case unit < 1024:
		title[1] = fmt.Sprint(unit, "B-blocks")
	}
	return func(_ context.Context, c *call) {
		rows := [][]string{title}
		for _, name := range orElse(f.operands, "/") {
			_, statErr := c.statOperand(name)
			u, err := c.Files.DiskUse(name)
			if err = cmp.Or(statErr, err); err != nil {
				c.fail(err, "%s", name)
				continue
			}
			if used := u.MaxFiles - u.FreeFiles; f.has("i") {
				rows = append(rows, []string{"gridms", fmt.Sprint(u.MaxFiles), fmt.Sprint(used), fmt.Sprint(u.FreeFiles), percentUsed(used, u.FreeFiles), u.Root})
			} else {
				rows = append(rows, []string{"gridms", inUnits(u.Total, unit), inUnits(u.Used, unit), inUnits(u.Free, unit), percentUsed(u.Used, u.Free), u.Root})
			}
		}
		if len(rows) > 1 {
			c.printDisks(rows)
		}
	}, err
})

func percentUsed(used, free int64) string {
	if used+free == 0 {
		return "-"
	}
	return fmt.Sprint(math.Ceil(100*float64(used)/float64(used+free)), "%")
}

func (c *call) printDisks(rows [][]string) {
	w := []int{14, 5, 5, 5, 4}
	for _, row := range rows {
		for i := range w {
			w[i] = max(w[i], len(row[i]))
		}
	}
	for _, r := range rows {
		c.printf("%-*s %*s %*s %*s %*s %s\n", w[0], r[0], w[1], r[1], w[2], r[2], w[3], r[3], w[4], r[4], r[5])
	}
}

var du = diskUsage(func(f file) int64 { return f.Blocks * 512 })

// dmdu also counts what is only on tape. It does not ask DMF, so the holes of a sparse file count too.
var dmdu = diskUsage(func(f file) int64 {
	if f.Mode.IsRegular() {
		return max(f.Blocks, (f.Size+511)/512) * 512
	}
	return f.Blocks * 512
})

func diskUsage(spaceOf func(file) int64) parser {
	return withFlags(unitFlags+" b,bytes apparent-size s,summarize a,all c,total d,max-depth=", 0, func(f flags) (action, error) {
		unit, unitErr := unitOf(f)
		deepest, err := count(f.value("d", fmt.Sprint(math.MaxInt32)))
		if f.has("s") {
			deepest = 0
		}
		return func(ctx context.Context, c *call) {
			totals := []int64{0} // the grand total, then a subtotal for each level down to the current file
			seen := map[uint64]bool{}
			const countedBefore = -1
			w := walker{call: c}
			w.enter = func(at file, depth int) bool {
				size := spaceOf(at)
				if f.has("b", "apparent-size") {
					size = at.Size
				}
				if mayRecur := at.IsDir() || at.Links > 1 || depth == 0; mayRecur && at.Inode != 0 {
					if seen[at.Inode] {
						size = countedBefore
					}
					seen[at.Inode] = true
				}
				totals = append(totals, size)
				return size != countedBefore
			}
			w.leave = func(at file, depth int) {
				size := totals[depth+1]
				totals = totals[:depth+1]
				if size == countedBefore {
					return
				}
				totals[depth] += size
				if int64(depth) <= deepest && (at.IsDir() || depth == 0 || f.has("a")) {
					c.printf("%s\t%s\n", inUnits(size, unit), at.shown)
				}
			}
			for top := range c.eachFile(orElse(f.operands, "."), c.statOperand, "cannot access '%s'") {
				w.walk(ctx, top, 0)
			}
			if f.has("c") {
				c.printf("%s\ttotal\n", inUnits(totals[0], unit))
			}
		}, cmp.Or(unitErr, err)
	})
}
