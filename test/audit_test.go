package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
)

// audited returns the lines of an audit log that have these keys and values, and
// fails on any line that is not in the format.
func audited(t *testing.T, file string, pairs ...any) (found []map[string]any) {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // it is being written
		}
		var entry map[string]any
		if json.Unmarshal([]byte(line), &entry) != nil || entry["format"] != 1.0 || entry["time"] == nil || entry["event"] == nil || entry["dm"] == nil {
			t.Fatalf("%s has the line %q", file, line)
		}
		matches := true
		for pair := range slices.Chunk(pairs, 2) {
			matches = matches && fmt.Sprint(entry[pair[0].(string)]) == fmt.Sprint(pair[1])
		}
		if matches {
			found = append(found, entry)
		}
	}
	return found
}

func awaitAudit(t *testing.T, file string, pairs ...any) {
	t.Helper()
	site.Until(t, fmt.Sprintln(file, "has", pairs), func() bool { return len(audited(t, file, pairs...)) > 0 })
}

func auditOf(dm *site.DM) string { return filepath.Join(dm.StateDir, "audit.jsonl") }

func TestTheAuditLogTellsTheStoryOfAFile(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Config: "disk.trash = '1s'"})
	log, f := auditOf(s.DM), inPool(s, `a "b"`, 100)
	stored := lofar.Do("store", f.source, f.archived, "--delete-source")
	s.As("atlas").Run("remove", f.archived).Want(6)
	lofar.Run("restore", f.archived, f.back, "--adler32", "1").Want(4)
	lofar.Run("remove", f.archived).Want(0)
	s.As("ops").Run("pause").Want(0)

	awaitAudit(t, log, "event", "login", "user", "lofar", "from", s.Pool.IP, "dm", "dm1")
	awaitAudit(t, log, "event", "refusal", "user", "atlas")
	awaitAudit(t, log, "event", "act", "user", "ops", "act", "pause")
	awaitAudit(t, log, "event", "purge", "user", "lofar", "path", f.archived.Path, "size", 100)
	for _, pairs := range [][]any{
		{"event", "job", "id", stored.ID, "kind", "store", "state", "done", "path", f.archived.Path, "fes", "pool01", "size", 100, "adler32", site.Sum(f.data)},
		{"event", "delete_source", "id", stored.ID, "fes_path", f.source.Path},
		{"event", "job", "kind", "restore", "state", "failed"},
		{"event", "job", "kind", "remove", "state", "done", "user", "lofar"},
	} {
		equal(t, fmt.Sprintln("the number of lines with", pairs), len(audited(t, log, pairs...)), 1)
	}

	must(t, os.Rename(log, log+".old"))
	s.Configure("misspelt = true")
	s.DM.Signal(syscall.SIGHUP)
	site.Until(t, "the reload has failed", func() bool { return len(s.DM.Logged("reload failed")) > 0 })
	s.As("ops").Run("unpause").Want(0)
	awaitAudit(t, log, "event", "act", "act", "unpause")
}

func TestAJobOutlivesItsLeaderInTheAuditLogs(t *testing.T) {
	s, leader, followers := startCluster(t, site.Options{Plain: true})
	away, witness := followers[0], followers[1]
	away.Stop()
	f := inPool(s, "a", 100)
	id := s.As("lofar").On(leader).Do("store", f.source, f.archived).ID
	leader.Kill()
	away.Restart()
	for _, dm := range []*site.DM{leader, witness, away} {
		awaitAudit(t, auditOf(dm), "event", "job", "id", id, "state", "done", "dm", dm.Name)
	}
}

func TestAFullDiskUnderTheAuditLogIsLoudAndStopsNothing(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true, Config: "audit.file = 'log/audit'"})
	must(t, os.Mkdir(s.Path("log"), 0o700))
	site.Mount(t, s.Path("log"), miB)
	log := s.Path("log", "audit")
	// Its page has room for half a line.
	must(t, os.WriteFile(log, fmt.Appendf(nil, `{"time":"","event":"act","format":1,"dm":"%4000s"}`+"\n", ""), 0o600))
	free := site.Fill(t, s.Path("log"))
	s.DM.Restart()

	f := onDisk(s, "a", 100)
	awaitLogLine(t, s.DM, "ERROR", "cannot write the audit log", "no space left", f.archived.Path)
	lost := scrape(t, s.DM)["gridms_dm_audit_lost_lines_total"]
	free()
	s.As("ops").Run("pause").Want(0)
	awaitAudit(t, log, "event", "act", "act", "pause")
	equal(t, "the number of gaps", len(audited(t, log, "event", "gap", "lost", lost)), 1)
}
