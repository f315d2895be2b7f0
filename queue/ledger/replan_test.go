package ledger

import (
	"fmt"
	"testing"

	"github.com/mattn/go-sqlite3"

	"gridms/queue/job"
)

// SQLite asks the authorizer only while it plans a statement.
func TestTheStatementsOfAJobsLifeArePlannedOnce(t *testing.T) {
	b := newBench(t)
	var planned []string
	b.must(b.readers.general.Close())
	b.readers.general = b.writer // so that one connection sees all
	conn, err := b.writer.Conn(t.Context())
	b.must(err)
	b.must(conn.Raw(func(c any) error {
		c.(*sqlite3.SQLiteConn).RegisterAuthorizer(func(op int, table, column, _ string) int {
			if op != sqlite3.SQLITE_TRANSACTION {
				planned = append(planned, table+"."+column)
			}
			return sqlite3.SQLITE_OK
		})
		return nil
	}))
	b.must(conn.Close())

	for round := range job.ID(2) {
		planned = nil
		done, twin, cancelled := 3*round+1, 3*round+2, 3*round+3
		path := fmt.Sprint("/archive/", round)
		b.do(&Submit{Token: path, Requests: []job.Request{store(path, 1), store(path, 2), store(path+"x", 1)}}, nil)
		b.start(done)
		b.must(b.Read(func(v *View) {
			v.Heads(v.LiveLanes(), 10)
			v.Active("dm1")
			v.Files(Resting, b.now, 10)
			v.Tick(b.timers(Timers{}))
			v.Jobs([]job.ID{done})
		}))
		b.do(&Publish{Attempt: job.Attempt{Job: done, N: 1}}, nil)
		b.do(&Report{Attempt: job.Attempt{Job: done, N: 1}, Result: &job.Result{}}, nil)
		b.do(&Act{Action: job.Cancel, IDs: []job.ID{twin, cancelled}}, nil)
	}
	if len(planned) > 0 {
		t.Errorf("planned again: %q", planned)
	}
}
