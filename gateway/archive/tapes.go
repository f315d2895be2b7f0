package archive

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"gridms/queue"
	"gridms/queue/job"
)

// maxBadNamed is the most bad volumes that Judge lists one by one.
const maxBadNamed = 16

// A Volume is a tape that jobs need files from, or that is bad because recalls from it fail.
// The Volume with an empty Name covers all tapes whose names are unknown.
type Volume struct {
	Name string

	// Totals over the jobs that wait for this volume. A file that two jobs need counts twice.
	Files, Recalling int
	Bytes            int64
	Oldest           time.Time // when the oldest job was submitted

	Bad *queue.BadVolume // nil unless the volume is bad
}

func (v *Volume) add(j *job.Job) {
	v.Files++
	v.Bytes += j.Bytes()
	if j.State == job.Recalling {
		v.Recalling++
	}
	if v.Oldest.IsZero() || j.Submitted.Before(v.Oldest) {
		v.Oldest = j.Submitted
	}
}

// Volumes returns the bad volumes, then those being recalled from, then the rest. Within each part the
// longest wait comes first. A client sees all bad volumes, but the counts cover only its own jobs.
func (v *View) Volumes(ctx context.Context) ([]Volume, error) {
	q, client := v.archive.queue, v.rights.Role == Client
	volumes := volumeSet{}
	bad, err := q.BadVolumes()
	if err != nil {
		return nil, err
	}
	volumes.addBad(v.withoutOthersFailures(bad))
	if !client {
		if err := volumes.addWanted(q); err != nil {
			return nil, err
		}
	}
	// Count here what q.Volumes cannot give: a client's own jobs, and jobs in backoff whose volume is bad.
	uncounted := func(l Tally) bool {
		counted := l.Wait == job.ForRecall || l.State == job.Recalling
		return v.rights.sees(l.User) && (client && counted || len(bad) > 0 && l.Wait == job.ForBackoff && l.Kind.Reads())
	}
	for j, err := range q.ReadsInLanes(uncounted) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		listed := volumes[j.Tape.Volume]
		if j.Tape.Known() && (j.Wait != job.ForBackoff || listed != nil && listed.Bad != nil) {
			volumes.named(j.Tape.Volume).add(&j)
		}
	}
	return volumes.sorted(), nil
}

// Volumes is like View.Volumes, but reads no job. So a bad volume's totals lack the jobs that are between two tries.
func (m *Monitor) Volumes(st Status) ([]Volume, error) {
	volumes := volumeSet{}
	volumes.addBad(st.BadVolumes)
	err := volumes.addWanted(m.archive.queue)
	return volumes.sorted(), err
}

// A volumeSet holds volumes by name.
type volumeSet map[string]*Volume

func (s volumeSet) named(name string) *Volume {
	if s[name] == nil {
		s[name] = &Volume{Name: name}
	}
	return s[name]
}

func (s volumeSet) addBad(bad []queue.BadVolume) {
	for _, b := range bad {
		s.named(b.Name).Bad = &b
	}
}

func (s volumeSet) addWanted(q *queue.Queue) error {
	wanted, err := q.Volumes()
	for _, w := range wanted {
		volume := s.named(w.Name)
		volume.Files, volume.Bytes = w.Waiting.Files+w.Recalling.Files, w.Waiting.Bytes+w.Recalling.Bytes
		volume.Recalling, volume.Oldest = w.Recalling.Files, w.Oldest
	}
	return err
}

func (s volumeSet) sorted() (all []Volume) {
	for _, volume := range slices.SortedFunc(maps.Values(s), byUrgency) {
		all = append(all, *volume)
	}
	return all
}

func byUrgency(a, b *Volume) int {
	rank := func(v *Volume) int { return slices.Index([]bool{v.Bad != nil, v.Recalling > 0, true}, true) }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Oldest.Compare(b.Oldest), cmp.Compare(a.Name, b.Name))
}

// withoutOthersFailures hides a bad volume's details from a client, unless the file that
// failed last is within the client's paths. The volume's name and times stay.
func (v *View) withoutOthersFailures(bad []queue.BadVolume) []queue.BadVolume {
	for i, b := range bad {
		if v.rights.Role == Client && !within(b.Path, v.rights.Paths) {
			bad[i] = queue.BadVolume{Name: b.Name, Since: b.Since, Last: b.Last}
		}
	}
	return bad
}

func (f *findings) checkTapes(st Status) {
	if len(st.BadVolumes) > 2 {
		f.addf(BadVolume, "", "recalls fail on %d volumes, so look at the drives and the library too", len(st.BadVolumes))
	}
	for _, b := range st.BadVolumes[:min(len(st.BadVolumes), maxBadNamed)] {
		f.addf(BadVolume, b.Name, "%s", describeBadVolume(b))
	}
	if u := st.NotOnTape; u != nil && u.Overdue {
		f.addf(NotOnTape, u.Path, "%s was stored %s, and has no tape copy yet", cmp.Or(u.Path, "a file"), Ago(u.Since))
	}
	for _, n := range st.Nodes {
		if n.Up && n.Hints != "" {
			f.addf(HintsUnreadable, n.Name, "%s cannot read the tape hints, and keeps any that it had: %s", n.Name, n.Hints)
		}
		if n.Up && n.Unanswered != "" {
			f.addf(StateUnknown, n.Name, "%s cannot learn the state of some files: %s", n.Name, n.Unanswered)
		}
	}
}

func describeBadVolume(b queue.BadVolume) string {
	text := fmt.Sprintf("volume %s is bad: recalls from it began to fail %s", b.Name, Ago(b.Since))
	if b.Name == "" {
		text = "a tape of unknown name is bad: recalls began to fail " + Ago(b.Since)
	}
	if b.Path == "" {
		return text
	}
	return fmt.Sprintf("%s, the last for %s: %s", text, b.Path, b.Cause)
}
