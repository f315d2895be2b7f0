package ledger

import (
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// volumeSchema indexes the jobs that wait for a recall or are being recalled, by
// where their files lie. Only jobs with a tape key are in it, so it is empty at BaseLevel.
const volumeSchema = `
CREATE TABLE IF NOT EXISTS tape_order (
	recalling INTEGER,
	volume    TEXT,    -- with grp and place, a job.Location
	grp       TEXT,
	place     INTEGER,
	job       INTEGER,
	lane      INTEGER NOT NULL,
	size      INTEGER NOT NULL,
	PRIMARY KEY (recalling, volume, grp, place, job)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tape_order_lane ON tape_order (lane, volume, place, job) WHERE recalling = 0;
CREATE INDEX IF NOT EXISTS tape_order_age  ON tape_order (recalling, volume, job);

CREATE TABLE IF NOT EXISTS volume (
	name            TEXT PRIMARY KEY,
	waiting         INTEGER NOT NULL,
	waiting_bytes   INTEGER NOT NULL,
	recalling       INTEGER NOT NULL,
	recalling_bytes INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS volume_open ON volume (name) WHERE recalling > 0`

// A tapeRow is a job's row of tape_order. It is zero if the job has none.
type tapeRow struct {
	job.Location
	recalling bool
	lane      job.Lane
	size      int64
}

func tapeRowOf(j *job.Job) tapeRow {
	if !j.Tape.Known() || j.Wait != job.ForRecall && j.State != job.Recalling {
		return tapeRow{}
	}
	return tapeRow{j.Location(), j.State == job.Recalling, j.Lane(), j.Bytes()}
}

// indexByTape brings tape_order and the volumes' counts up to date with a job that
// is now in the given lane.
func (t *tx) indexByTape(j *row, lane int64) {
	was, now := tapeRowOf(&j.was), tapeRowOf(&j.Job)
	if was == now {
		return
	}
	if was != (tapeRow{}) {
		t.exec("DELETE FROM tape_order WHERE recalling = ? AND volume = ? AND grp = ? AND place = ? AND job = ?",
			was.recalling, was.Volume, was.Group, was.Place, int64(j.ID))
		t.countOnVolume(was, -1)
	}
	if now != (tapeRow{}) {
		t.exec("INSERT INTO tape_order VALUES (?, ?, ?, ?, ?, ?, ?)", now.recalling, now.Volume, now.Group, now.Place, int64(j.ID), lane, now.size)
		t.countOnVolume(now, +1)
	}
}

func (t *tx) countOnVolume(r tapeRow, n int) {
	v := t.volumes[r.Volume]
	if v == nil {
		v = new(t.Volume(r.Volume))
		t.volumes[r.Volume] = v
	}
	count := &v.Waiting
	if r.recalling {
		count = &v.Recalling
	}
	count.Files += n
	count.Bytes += int64(n) * r.size
}

func (t *tx) writeVolumes() {
	for _, name := range slices.Sorted(maps.Keys(t.volumes)) {
		if v := t.volumes[name]; v.Waiting.Files+v.Recalling.Files == 0 {
			t.exec("DELETE FROM volume WHERE name = ?", name)
		} else {
			t.exec("INSERT OR REPLACE INTO volume VALUES (?, ?, ?, ?, ?)", name, v.Waiting.Files, v.Waiting.Bytes, v.Recalling.Files, v.Recalling.Bytes)
		}
	}
	clear(t.volumes)
}

func (v *View) volumeRows(clauses string, args ...any) []sched.Volume {
	return scan(v, func(x *sched.Volume) []any {
		return []any{&x.Name, &x.Waiting.Files, &x.Waiting.Bytes, &x.Recalling.Files, &x.Recalling.Bytes, &x.Bad}
	}, `SELECT name, waiting, waiting_bytes, recalling, recalling_bytes,
		EXISTS (SELECT 1 FROM bad_volume WHERE bad_volume.name = volume.name) FROM volume `+clauses, args...)
}

// Volume returns the counts of one volume.
func (v *View) Volume(name string) sched.Volume {
	volume := first(v.volumeRows("WHERE name = ?", name))
	volume.Name = name
	return volume
}

// OpenVolumes returns the known volumes that have jobs in the state recalling, by name.
func (v *View) OpenVolumes() []sched.Volume {
	return v.volumeRows("INDEXED BY volume_open WHERE recalling > 0 AND name > '' ORDER BY name")
}

// A WantedVolume is a tape that jobs want files from. The one with the empty name
// stands for all files whose volume is not known.
type WantedVolume struct {
	sched.Volume
	Oldest        time.Time // when the first of those jobs was submitted
	NewestWaiting job.ID    // the last of those that wait to be admitted, or 0
}

// Open reports whether the HSM is being asked for some of the volume's files.
func (w WantedVolume) Open() bool { return w.Recalling.Files > 0 }

// Volumes returns every volume that jobs want, by name. Its cost grows with the
// volumes, and not with the jobs.
func (v *View) Volumes() []WantedVolume {
	var all []WantedVolume
	for _, volume := range v.volumeRows("ORDER BY name") {
		oldest := first(docs[job.Job](v, `SELECT doc FROM job WHERE id = (SELECT min(job) FROM (
			SELECT min(job) AS job FROM tape_order INDEXED BY tape_order_age WHERE recalling = 0 AND volume = ? UNION ALL
			SELECT min(job) FROM tape_order INDEXED BY tape_order_age WHERE recalling = 1 AND volume = ?))`, volume.Name, volume.Name))
		newest := one[job.ID](v, "SELECT job FROM tape_order INDEXED BY tape_order_age WHERE recalling = 0 AND volume = ? ORDER BY job DESC LIMIT 1", volume.Name)
		all = append(all, WantedVolume{volume, oldest.Submitted, newest})
	}
	return all
}

// A TapeIndex is the scheduler's sched.TapeIndex. It reads as it is asked, so what it
// finds may be newer than the scheduler's lanes. That is safe, as the ledger
// checks each recall. After an error it finds nothing.
type TapeIndex struct {
	read   func(func(*View)) error
	census *Census
}

// NewTapeIndex returns an index that reads through read. A job whose lane the census
// lacks comes with the zero Lane.
func NewTapeIndex(read func(func(*View)) error, census *Census) *TapeIndex {
	return &TapeIndex{read, census}
}

func lookUp[T any](x *TapeIndex, query func(*View) T) T {
	var found, nothing T
	if x.read(func(v *View) { found = query(v) }) != nil {
		return nothing
	}
	return found
}

// Open is part of sched.TapeIndex.
func (x *TapeIndex) Open() []sched.Volume { return lookUp(x, (*View).OpenVolumes) }

// Volume is part of sched.TapeIndex.
func (x *TapeIndex) Volume(name string) sched.Volume {
	return lookUp(x, func(v *View) sched.Volume { return v.Volume(name) })
}

// Recalling is part of sched.TapeIndex.
func (x *TapeIndex) Recalling(group string, from, to int64) sched.Recalled {
	return lookUp(x, func(v *View) sched.Recalled {
		return first(scan(v, func(r *sched.Recalled) []any { return []any{&r.Files, &r.Bytes} },
			"SELECT count(*), CAST(total(size) AS INTEGER) FROM tape_order WHERE recalling = 1 AND volume = '' AND grp = ? AND place BETWEEN ? AND ?", group, from, to))
	})
}

// After is part of sched.TapeIndex.
func (x *TapeIndex) After(at job.Location, id job.ID, n int) []sched.Neighbour {
	return x.neighbours("WHERE recalling = 0 AND volume = ? AND grp = ? AND (place, job) > (?, ?) ORDER BY place, job LIMIT ?",
		at.Volume, at.Group, at.Place, int64(id), n)
}

// Before is part of sched.TapeIndex.
func (x *TapeIndex) Before(at job.Location, n int) []sched.Neighbour {
	return x.neighbours("WHERE recalling = 0 AND volume = ? AND grp = ? AND place < ? ORDER BY place DESC, job DESC LIMIT ?",
		at.Volume, at.Group, at.Place, n)
}

// Lanes is part of sched.TapeIndex.
func (x *TapeIndex) Lanes(at job.Location, last int64) (lanes []job.Lane) {
	for _, id := range lookUp(x, func(v *View) []int64 {
		return column[int64](v, "SELECT DISTINCT +lane FROM tape_order WHERE recalling = 0 AND volume = ? AND grp = ? AND place BETWEEN ? AND ?",
			at.Volume, at.Group, at.Place, last)
	}) {
		lanes = append(lanes, x.census.lane(id).Lane)
	}
	return lanes
}

// InLane is part of sched.TapeIndex.
func (x *TapeIndex) InLane(l job.Lane, at job.Location, n int) []sched.Waiting {
	var all []sched.Waiting
	for _, found := range x.neighbours(`INDEXED BY tape_order_lane WHERE recalling = 0 AND lane = ? AND (volume, place) >= (?, ?)
		ORDER BY volume, place, job LIMIT ?`, laneID(l), at.Volume, at.Place, n) {
		all = append(all, found.Waiting)
	}
	return all
}

func (x *TapeIndex) neighbours(clauses string, args ...any) []sched.Neighbour {
	type found struct {
		sched.Waiting
		lane int64
	}
	rows := lookUp(x, func(v *View) []found {
		return scan(v, func(f *found) []any { return []any{&f.ID, &f.Size, &f.At.Volume, &f.At.Group, &f.At.Place, &f.lane} },
			"SELECT job, size, volume, grp, place, lane FROM tape_order "+clauses, args...)
	})
	all := make([]sched.Neighbour, len(rows))
	for i, r := range rows {
		all[i] = sched.Neighbour{Waiting: r.Waiting, Lane: x.census.lane(r.lane).Lane}
	}
	return all
}
