package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gridms/test/testutil"
)

var treeFiles = flag.Int("tree-files", 10_000, "how many files BenchmarkTree stores")

// BenchmarkTree stores a directory tree from memory onto the disk, beside rsync.
func BenchmarkTree(b *testing.B) {
	for _, size := range []int64{4 * kiB, 64 * kiB, miB} {
		b.Run(fmt.Sprintf("%dKiB", size/kiB), func(b *testing.B) {
			c := ontoDisk(b, "store").course("store", *treeFiles, size)
			c.arrangeAsTree()
			outcomes := compare(b, c.storeTree("direct"), c.storeTree("sftp"), c.rsync())
			rsync := outcomes[2]
			heading(b, fmt.Sprintf("%d files of %d KiB", *treeFiles, size/kiB), "seconds", "files/s", "CPU ms a file", "× rsync and sync", "× rsync alone")
			for _, o := range outcomes {
				files := float64(*treeFiles)
				row(o.name, fmt.Sprintf("%.2f", o.took.Seconds()), fmt.Sprintf("%.0f", files/o.took.Seconds()),
					fmt.Sprintf("%.2f", 1000*o.cpu.Seconds()/files), times(o.took, rsync.took), times(o.took, rsync.alone))
			}
		})
	}
}

// arrangeAsTree moves the files into directories of 100, and makes them an hour old. GridMS would read a file
// twice if it were less than a minute old.
func (c *course) arrangeAsTree() {
	written := time.Now().Add(-time.Hour)
	for i, name := range c.names {
		c.names[i] = fmt.Sprintf("d%d/%s", i/100, name)
		moved := filepath.Join(c.from, c.names[i])
		testutil.Must(c.b, os.MkdirAll(filepath.Dir(moved), 0o755))
		testutil.Must(c.b, os.Rename(filepath.Join(c.from, name), moved))
		testutil.Must(c.b, os.Chtimes(moved, written, written))
	}
}

// syncDisk writes out all that the destination's file system holds in memory.
func (c *course) syncDisk() { run(c.b, exec.Command("sync", "--file-system", c.to)) }

// checkAndSync is check, and then a sync so that the next side does not pay for the removal of the files.
func (c *course) checkAndSync() {
	c.check()
	c.syncDisk()
}

func (c *course) storeTree(transport string) side {
	return side{name: "GridMS `" + transport + "`", check: c.checkAndSync, daemons: []int{c.DM.PID()}, run: func() {
		run(c.b, c.As("lofar").Command(fmt.Sprintf("store -r %s:%s %s", transport, c.from, c.to)))
	}}
}

func (c *course) rsync() side {
	return side{name: "`rsync -a` and `sync`", check: c.checkAndSync, then: c.syncDisk, run: func() {
		run(c.b, exec.Command("rsync", "-a", "-e", "ssh "+strings.Join(c.ssh, " "), "pool:"+c.from+"/", c.to))
	}}
}
