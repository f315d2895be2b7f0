package ledger

import (
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// Usage is the jobs of one kind that a user finished on one day (UTC).
type Usage struct {
	Day              time.Time
	User, Group, FES string
	Kind             job.Kind
	Files, Failed    int
	Bytes            int64
}

// A use is what a tx has yet to add to the totals of one hour.
type use struct {
	useKey
	files, failed, bytes int64
}

type useKey struct {
	hour             time.Time
	user, group, fes string
	kind             job.Kind
}

// recordUse counts a finished job. Consecutive jobs with the same key are added up
// in memory, and written once.
func (t *tx) recordUse(j *job.Job) {
	if j.State != job.Done && j.State != job.Failed {
		return
	}
	if key := (useKey{t.now.Truncate(time.Hour), j.User, j.Group, j.FES, j.Kind}); key != t.use.useKey {
		t.writeUse()
		t.use.useKey = key
	}
	if j.State == job.Failed {
		t.use.failed++
	} else {
		t.use.files, t.use.bytes = t.use.files+1, t.use.bytes+j.Bytes()
	}
}

func (t *tx) writeUse() {
	u := t.use
	t.use = use{}
	if u.files+u.failed == 0 {
		return
	}
	t.exec(`INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
		SET files = files + excluded.files, bytes = bytes + excluded.bytes, failed = failed + excluded.failed`,
		u.hour.Truncate(24*time.Hour).Unix(), u.user, u.group, string(u.kind), u.fes, u.files, u.bytes, u.failed)
	if u.files > 0 && u.kind.Transfers() {
		t.exec("INSERT INTO recent VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, bytes = bytes + excluded.bytes",
			u.hour.Unix(), u.user, u.group, u.files, u.bytes)
	}
}

// Usage returns the totals of the days that begin in [since, until).
func (v *View) Usage(since, until time.Time) []Usage {
	return scan(v, func(u *Usage) []any {
		return []any{unixColumn{&u.Day}, &u.User, &u.Group, &u.Kind, &u.FES, &u.Files, &u.Bytes, &u.Failed}
	}, "SELECT day, user, grp, kind, fes, files, bytes, failed FROM usage WHERE day >= ? AND day < ? ORDER BY day", since.Unix(), until.Unix())
}

// Recent returns the use that counts for fairshare.
func (v *View) Recent() []sched.Use {
	return scan(v, func(u *sched.Use) []any { return []any{unixColumn{&u.Start}, &u.User, &u.Group, &u.Jobs, &u.Bytes} },
		"SELECT hour, user, grp, jobs, bytes FROM recent")
}

type unixColumn struct{ into *time.Time }

func (c unixColumn) Scan(src any) error {
	seconds, _ := src.(int64)
	*c.into = time.Unix(seconds, 0).UTC()
	return nil
}
