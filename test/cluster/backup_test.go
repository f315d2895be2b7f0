package cluster

import (
	"bytes"
	"os"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestAStaleQueueNeverReplacesABackup(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	removed, file := followers[0], s.Path("backup.db")
	s.As("ops").On(leader).Run("nodes", "remove", removed.Name).Want(0)
	removed.AwaitLog("was removed from the cluster")
	holdJob(s, leader, "unknown-to-the-removed-dm")
	followers[1].Tool("backup", file).Want(0)
	good := testutil.Value(os.ReadFile(file))
	if !bytes.Contains(good, []byte("unknown-to-the-removed-dm")) {
		t.Fatal("a follower's backup lacks a job that was accepted before it")
	}

	removed.Tool("backup", file).Want(1, "may be stale", "another DM")
	removed.Stop()
	removed.Tool("backup", s.Path("new.db")).Want(1, "is stopped", "may have a newer queue")
	leader.Kill()
	followers[1].Kill()
	removed.Tool("backup", file).Want(1, "may be older than", "name a new file")
	if !bytes.Equal(good, testutil.Value(os.ReadFile(file))) {
		t.Error("a refused backup changed the older one")
	}
	leader.Tool("backup", s.Path("new.db")).Want(0)
}
