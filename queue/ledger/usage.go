package ledger

import (
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// Usage totals the jobs of one kind that a user finished on one day (UTC).
type Usage struct {
	Day              time.Time
	User, Group, FES string
	Kind             job.Kind
	Files, Failed    int
	Bytes            int64
}

// recordUse adds a finished job to the totals of its day, and a transfer or recall
// that succeeded also to those of its hour, which fairshare reads.
func (t *tx) recordUse(j *job.Job) {
	if j.Recursive { // its members are counted
		return
	}
	var files, bytes, failed int64
	switch j.State {
	case job.Done:
		files, bytes = 1, j.Bytes()
	case job.Failed:
		failed = 1
	default:
		return
	}
	t.countTraffic(j)
	t.exec(`INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
		SET files = files + excluded.files, bytes = bytes + excluded.bytes, failed = failed + excluded.failed`,
		t.now.Truncate(24*time.Hour).Unix(), j.User, j.Group, string(j.Kind), j.FES, files, bytes, failed)
	// A stage takes no slot, but one that recalled its file has used a drive.
	countsForFairshare := j.Kind.Transfers() || j.Recalled > 0 && t.site.Level > BaseLevel
	if j.State == job.Done && countsForFairshare {
		use := sched.Use{User: j.User, Group: j.Group, Start: t.now.Truncate(time.Hour).UTC(), Bytes: bytes, Jobs: 1}
		t.changes.use = append(t.changes.use, use)
		t.exec("INSERT INTO recent VALUES (?, ?, ?, 1, ?) ON CONFLICT DO UPDATE SET jobs = jobs + 1, bytes = bytes + excluded.bytes",
			use.Start.Unix(), j.User, j.Group, bytes)
	}
}

// Usage returns the totals of the days that begin in [since, until).
func (v *View) Usage(since, until time.Time) []Usage {
	return scan(v, func(u *Usage) []any {
		return []any{unixColumn{&u.Day}, &u.User, &u.Group, &u.Kind, &u.FES, &u.Files, &u.Bytes, &u.Failed}
	}, "SELECT day, user, grp, kind, fes, files, bytes, failed FROM usage WHERE day >= ? AND day < ? ORDER BY day", since.Unix(), until.Unix())
}

// UsageEnd returns the end of the last day that has usage. That lies in the future if the clocks were once ahead.
func (v *View) UsageEnd() time.Time {
	return time.Unix(one[int64](v, "SELECT day FROM usage ORDER BY day DESC LIMIT 1"), 0).Add(24 * time.Hour)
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
