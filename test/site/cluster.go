package site

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	_ "github.com/mattn/go-sqlite3" // to read the replicas

	"gridms/test/testutil"
)

// OwnConfig writes a configuration for this DM alone: the site's as it is now,
// with TOML laid over it as by Configure. It returns the file's path.
func (dm *DM) OwnConfig(text string) string {
	s := dm.site
	s.t.Helper()
	var config table
	_, err := toml.Decode(s.read("gridms.toml"), &config)
	testutil.Must(s.t, err)
	s.overlay(config, text)
	dm.mixHSM(config)
	s.writeTOML(dm.Name+".toml", config)
	return s.Path(dm.Name + ".toml")
}

// Tool runs one of gridmsd's commands for operators on this DM.
func (dm *DM) Tool(command string, args ...string) Result {
	s := dm.site
	s.t.Helper()
	args = append([]string{command, "--config", s.ConfigFile(), "--node", dm.Name}, args...)
	return Spawn(s.t, exec.Command(Program(s.t, "gridmsd"), args...)).Wait()
}

// Wipe kills the daemon and removes its state directory.
func (dm *DM) Wipe() {
	dm.site.t.Helper()
	dm.Kill()
	testutil.Must(dm.site.t, os.RemoveAll(dm.StateDir))
}

// A Node is a line of "nodes --json".
type Node struct {
	Name, Role, Version string
	State               string
	Up, Draining        bool
	Taking              bool   `json:"taking_jobs"`
	Digest              string `json:"config_digest"`
	CanLose             int    `json:"can_lose"`
	Disk                string `json:"disk_error"`
	DMF                 string `json:"dmf_error"`
}

// Nodes returns the cluster's members as this DM knows them, or none if it does
// not answer.
func (dm *DM) Nodes() []Node {
	r := dm.site.As("ops").On(dm).probe("nodes", "--json")
	if r.Exit != 0 {
		return nil
	}
	return JSON[Node](r)
}

// Leader waits until one of these DMs leads and all of them vote and take jobs,
// and returns that one and the others.
func Leader(dms ...*DM) (leader *DM, followers []*DM) {
	dms[0].site.t.Helper()
	testutil.Until(dms[0].site.t, "the cluster has a leader, and its DMs take jobs", func() bool {
		for _, dm := range dms {
			if !dm.Running() {
				dm.site.t.Fatalf("%s ended: %v", dm.Name, dm.Wait())
			}
		}
		leader, followers = nil, nil
		for _, n := range dms[0].Nodes() {
			switch at := slices.IndexFunc(dms, func(dm *DM) bool { return dm.Name == n.Name }); {
			case at < 0 || !n.Taking:
			case n.Role == "leader":
				leader = dms[at]
			case n.Role == "follower":
				followers = append(followers, dms[at])
			}
		}
		return leader != nil && len(followers) == len(dms)-1
	})
	return leader, followers
}

// Elections counts the terms in which these DMs have known a leader.
func Elections(dms ...*DM) int {
	terms := map[string]bool{}
	for _, dm := range dms {
		for _, line := range dm.Logged("the cluster has a leader") {
			_, term, _ := strings.Cut(line, "term=")
			terms[term] = true
		}
	}
	return len(terms)
}

// WantEqualReplicas ends the test unless these DMs, once they have applied as
// much of the log, have the same rows in every table.
func WantEqualReplicas(dms ...*DM) {
	t := dms[0].site.t
	t.Helper()
	replicas := make([]replica, len(dms))
	testutil.Until(t, "the replicas have applied the same entries", func() bool {
		for i, dm := range dms {
			if replicas[i] = dm.replica(); replicas[i].applied != replicas[0].applied {
				return false
			}
		}
		return true
	})
	for i, r := range replicas {
		if !slices.Equal(r.rows, replicas[0].rows) {
			t.Fatalf("after entry %d, only %s has\n%s\nand only %s has\n%s", r.applied,
				dms[0].Name, replicas[0].without(r), dms[i].Name, r.without(replicas[0]))
		}
	}
}

// QueueSize returns the bytes of the DM's database, with the pages that so far are
// only in its write-ahead log.
func (dm *DM) QueueSize() (size int64) {
	t := dm.site.t
	t.Helper()
	db, err := sql.Open("sqlite3", "file:"+dm.StateDir+"/queue.db?mode=ro&_busy_timeout=60000")
	testutil.Must(t, err)
	defer db.Close()
	testutil.Must(t, db.QueryRow("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&size))
	return size
}

type replica struct {
	applied uint64
	rows    []string // of all tables, sorted
}

func (r replica) without(other replica) string {
	return tail(strings.Join(slices.DeleteFunc(slices.Clone(r.rows), func(row string) bool {
		_, found := slices.BinarySearch(other.rows, row)
		return found
	}), "\n"))
}

func (dm *DM) replica() (r replica) {
	t, file := dm.site.t, dm.site.Path(dm.Name+"-replica.db")
	t.Helper()
	dm.Tool("backup", file).Want(0)
	db, err := sql.Open("sqlite3", "file:"+file+"?immutable=1")
	testutil.Must(t, err)
	defer db.Close()
	var tables string
	testutil.Must(t, db.QueryRow("SELECT coalesce(doc ->> 'applied', 0) FROM site").Scan(&r.applied))
	testutil.Must(t, db.QueryRow("SELECT group_concat(name, ' ') FROM sqlite_schema WHERE type = 'table'").Scan(&tables))
	for name := range strings.FieldsSeq(tables) {
		rows, err := dump(db, name)
		testutil.Must(t, err)
		r.rows = append(r.rows, rows...)
	}
	slices.Sort(r.rows)
	return r
}

func dump(db *sql.DB, name string) (lines []string, err error) {
	rows, err := db.Query("SELECT * FROM " + name)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, into := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintln(name, values))
	}
	return lines, rows.Err()
}

// DMNamed returns the DM of this name.
func (s *Site) DMNamed(name string) *DM {
	return s.DMs[slices.IndexFunc(s.DMs, func(dm *DM) bool { return dm.Name == name })]
}

// AllBut returns the DMs except one.
func AllBut(dms []*DM, not *DM) []*DM {
	return slices.DeleteFunc(slices.Clone(dms), func(dm *DM) bool { return dm == not })
}
