package ledger

import (
	"database/sql/driver"
	"strings"
)

// An inserter gathers new rows for one table, since a statement costs several
// times as much as a row. The View writes them before any other statement, so
// nothing can tell that they waited.
type inserter struct {
	columns int
	sql     [len(insertRows)]string
	values  []driver.NamedValue
}

// insertRows are the sizes of statement that are kept prepared.
var insertRows = [...]int{50, 7, 1}

func newInserter(table string, columns ...string) *inserter {
	in := &inserter{columns: len(columns)}
	row := ",(?" + strings.Repeat(",?", len(columns)-1) + ")"
	for i, rows := range insertRows {
		// Any error ends the transaction, so SQLite need not be ready to undo one statement.
		in.sql[i] = "INSERT OR FAIL INTO " + table + " (" + strings.Join(columns, ",") + ") VALUES " + strings.Repeat(row, rows)[1:]
	}
	return in
}

// inserters belong to the one goroutine that applies.
type inserters struct{ jobs, turns, tokens *inserter }

func newInserters() inserters {
	return inserters{
		jobs:   newInserter("job", "lane", "name", "node", "due", "expires", "finished", "doc", "id", "path", "identity"),
		turns:  newInserter("turn", "path", "writes", "place", "job"),
		tokens: newInserter("token", "hash", "job", "doc"),
	}
}

// insert adds a row. Its values must be of the types that a driver takes.
func (v *View) insert(into *inserter, values ...any) {
	if len(into.values) == 0 {
		v.unwritten = append(v.unwritten, into)
	}
	for _, value := range values {
		into.values = append(into.values, driver.NamedValue{Value: value})
	}
}

// writeInserts empties the inserters, even after an error.
func (v *View) writeInserts() {
	for _, in := range v.unwritten {
		in.write(v)
		clear(in.values)
		in.values = in.values[:0]
	}
	v.unwritten = v.unwritten[:0]
}

func (in *inserter) write(v *View) {
	left := in.values
	for i, rows := range insertRows {
		for n := rows * in.columns; len(left) >= n; left = left[n:] {
			for j := range n {
				left[j].Ordinal = j + 1
			}
			v.run(in.sql[i], left[:n], nil)
		}
	}
}
