package ledger

import (
	"database/sql/driver"
	"strings"
)

// A bulk gathers the rows for one sort of change, since a statement costs several
// times as much as a row. The View writes them before any other statement, so
// nothing can tell that they waited.
type bulk struct {
	columns int
	sql     [len(bulkRows)]string
	values  []driver.NamedValue
}

// bulkRows are the sizes of statement that are kept prepared.
var bulkRows = [...]int{50, 7, 1}

// newBulk puts a list of row in the place of the word ROWS in a statement.
func newBulk(statement, row string) *bulk {
	b := &bulk{columns: strings.Count(row, "?")}
	for i, rows := range bulkRows {
		b.sql[i] = strings.Replace(statement, "ROWS", strings.Repeat(","+row, rows)[1:], 1)
	}
	return b
}

// bulks belong to the one goroutine that applies.
type bulks struct{ newJobs, changedJobs, newTurns, endedTurns, files, tokens *bulk }

// Any error ends the transaction, so with OR FAIL SQLite need not be ready to undo
// one statement.
func newBulks() *bulks {
	b := &bulks{
		newJobs: newBulk("INSERT OR FAIL INTO job (id, lane, node, due, expires, finished, doc, name, path, identity) VALUES ROWS", "(?,?,?,?,?,?,?,?,?,?)"),
		changedJobs: newBulk(`INSERT OR FAIL INTO job (id, lane, node, due, expires, finished, doc, path, identity) VALUES ROWS ON CONFLICT (id) DO UPDATE
			SET lane = excluded.lane, node = excluded.node, due = excluded.due, expires = excluded.expires, finished = excluded.finished, doc = excluded.doc`,
			"(?,?,?,?,?,?,?,'',0)"),
		newTurns:   newBulk("INSERT OR FAIL INTO turn (path, writes, place, job) VALUES ROWS", "(?,?,?,?)"),
		endedTurns: newBulk("DELETE FROM turn WHERE (path, writes, place) IN (SELECT * FROM (VALUES ROWS))", "(?,?,?)"),
		files:      newBulk("INSERT OR REPLACE INTO file (path, phase, due, doc) VALUES ROWS", "(?,?,?,?)"),
		tokens:     newBulk("INSERT OR FAIL INTO token (hash, job, doc) VALUES ROWS", "(?,?,?)"),
	}
	// IN builds a temporary table, which costs ten times as much as one deletion.
	b.endedTurns.sql[len(bulkRows)-1] = "DELETE FROM turn WHERE path = ? AND writes = ? AND place = ?"
	return b
}

// add gathers a row. Its values must be of the types that a driver takes.
func (b *bulk) add(values ...any) {
	for _, value := range values {
		b.values = append(b.values, driver.NamedValue{Value: value})
	}
}

// writeBulks empties the bulks, even after an error. New rows go in before any
// is changed or deleted.
func (v *View) writeBulks() {
	if b := v.bulk; b != nil {
		for _, b := range [...]*bulk{b.newJobs, b.changedJobs, b.newTurns, b.endedTurns, b.files, b.tokens} {
			b.write(v)
		}
	}
}

func (b *bulk) write(v *View) {
	left := b.values
	for i, rows := range bulkRows {
		for n := rows * b.columns; len(left) >= n; left = left[n:] {
			for j := range n {
				left[j].Ordinal = j + 1
			}
			v.run(b.sql[i], left[:n], nil)
		}
	}
	clear(b.values)
	b.values = b.values[:0]
}
