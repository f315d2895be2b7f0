package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"time"
)

// A View reads the ledger at one instant. Its first error sticks: later queries
// find nothing, and the transaction returns that error. So the rules of the
// queue read straight through.
type View struct {
	conn      *sql.Conn
	err       error
	unwritten []*inserter
}

func (v *View) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *View) exec(query string, args ...any) {
	if v.writeInserts(); v.err == nil {
		_, v.err = v.conn.ExecContext(context.Background(), query, args...)
	}
}

// scan collects a query's rows. fields says where a row's columns go.
func scan[T any](v *View, fields func(*T) []any, query string, args ...any) []T {
	if v.writeInserts(); v.err != nil {
		return nil
	}
	// SQLite plans many queries anew for each value of a bare parameter, which costs
	// more than running them. The plus hides the value from the planner.
	rows, err := v.conn.QueryContext(context.Background(), strings.ReplaceAll(query, "?", "+?"), args...)
	if err != nil {
		v.fail(err)
		return nil
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		v.fail(rows.Scan(fields(&row)...))
		all = append(all, row)
	}
	if v.fail(rows.Err()); v.err != nil {
		return nil
	}
	return all
}

// column collects the rows of a query for one column.
func column[T any](v *View, query string, args ...any) []T {
	return scan(v, func(x *T) []any { return []any{x} }, query, args...)
}

// docs collects the rows of a query for one doc column.
func docs[T any](v *View, query string, args ...any) []T {
	return scan(v, func(x *T) []any { return []any{docColumn{x}} }, query, args...)
}

// one returns the first value that a query finds, or the zero value.
func one[T any](v *View, query string, args ...any) T { return first(column[T](v, query, args...)) }

func first[T any](all []T) (x T) {
	if len(all) > 0 {
		return all[0]
	}
	return x
}

type docColumn struct{ into any }

func (c docColumn) Scan(src any) error {
	doc, _ := src.([]byte)
	return Unmarshal(doc, c.into)
}

// doc returns the stored form of what x points to.
func (v *View) doc(x any) []byte {
	doc, err := marshal(x)
	v.fail(err)
	return doc
}

// array returns a slice as the argument of json_each.
func (v *View) array(slice any) string {
	text, err := json.Marshal(slice)
	v.fail(err)
	return string(text)
}

// when returns value, or SQL's NULL if ok is false, which keeps the row out of
// that column's index.
func when[T any](ok bool, value T) any {
	if !ok {
		return nil
	}
	return value
}

func stamp(t time.Time) int64 { return t.UnixMicro() }
