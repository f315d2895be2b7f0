package mover

import (
	"cmp"
	"context"
	"time"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue"
)

// Stat describes an archived file. It includes damage that only the queue's list of damaged files has.
func (m *Mover) Stat(path string) (disk.Info, error) {
	info, err := m.cfg.Disk.Stat(path)
	if err != nil {
		return info, err
	}
	return info, m.addUnmarkedDamage(path, &info)
}

// open opens an archived file. It includes damage that only the queue's list of damaged files has.
func (m *Mover) open(path string) (*disk.File, error) {
	f, err := m.cfg.Disk.Open(path)
	if err != nil {
		return nil, err
	}
	if err := m.addUnmarkedDamage(path, &f.Info); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (m *Mover) addUnmarkedDamage(path string, info *disk.Info) error {
	listed, err := m.cfg.Queue.DamageOf(path)
	if listed.Unmarked {
		info.UnmarkedDamage, info.Unreadable = listed.Cause, listed.Unreadable
	}
	return err
}

// AddUnmarkedDamage adds to files the damage that only the queue's list of damaged files has, as Stat does.
func (m *Mover) AddUnmarkedDamage(files []disk.TreeEntry) error {
	// A lookup for each file would take longer than listing the file did. So read the part of the
	// list that begins at the first of the files in path order, and look up only the files that it may concern.
	const most = 100
	var first string
	for i := range files {
		if p := files[i].Path; files[i].Err == nil {
			first = min(cmp.Or(first, p), p)
		}
	}
	if first == "" {
		return nil
	}
	part, err := m.cfg.Queue.Damaged(first[:len(first)-1], most) // start before first, which may itself be damaged
	if err != nil || len(part) == 0 {
		return err
	}
	listed := map[string]bool{}
	for _, d := range part {
		listed[d.Path] = true
	}
	for i := range files {
		f := &files[i]
		beyondPart := len(part) == most && f.Path > part[most-1].Path
		if f.Err == nil && (listed[f.Path] || beyondPart) {
			if err := m.addUnmarkedDamage(f.Path, &f.Info); err != nil {
				return err
			}
		}
	}
	return nil
}

// soundRecord returns the record for a file that has just been read and found intact, with the
// checksums read. The other fields of the old record are kept, but a damage mark is cleared.
func (m *Mover) soundRecord(info disk.Info, read checksum.Set) disk.Record {
	r := disk.Record{Archived: info.ModTime}
	if info.Record != nil {
		r = *info.Record
	}
	read.MD5 = cmp.Or(read.MD5, r.MD5)
	r.Set, r.ModTime, r.Checked, r.Damage = read, info.ModTime, m.cfg.Queue.Now(), ""
	return r
}

// markSound records that f was found intact. Unless a damage mark must be cleared, a failure to write
// the record is only logged: f may belong to another account, and not be writable for the daemon.
func (a *attempt) markSound(ctx context.Context, f *disk.File, r disk.Record) error {
	if f.Damaged() && f.UnmarkedDamage == "" {
		return a.record(ctx, f, r)
	}
	if err := f.SetRecord(r); err != nil {
		a.cfg.Log.Warn("cannot record that a file was checked", "job", a.job.ID, "error", err)
	}
	return a.unlistDamage(ctx)
}

// record writes r as f's record, durably, and takes f off the queue's list of damaged files.
func (a *attempt) record(ctx context.Context, f *disk.File, r disk.Record) error {
	if err := a.writeRecord(f, r); err != nil {
		return err
	}
	return a.unlistDamage(ctx)
}

func (a *attempt) writeRecord(f *disk.File, r disk.Record) error {
	defer a.meter.during(syncing)()
	if err := f.SetRecord(r); err != nil {
		return err
	}
	return f.Sync()
}

func (a *attempt) unlistDamage(ctx context.Context) error {
	if listed, err := a.cfg.Queue.IsDamaged(a.job.Path); !listed {
		return err
	}
	defer a.meter.during(elsewhere)()
	return a.cfg.Queue.NoteDamageBy(ctx, a.job.Attempt(), nil, []string{a.job.Path})
}

// markDamaged notes cause in f's record and in the queue's list of damaged files. If the
// record cannot be written, the list alone marks f as damaged.
func (a *attempt) markDamaged(ctx context.Context, f *disk.File, cause string) error {
	j := &a.job
	a.cfg.Log.Error("CHECKSUM MISMATCH: an archived file is damaged", "job", j.ID, "path", j.Path, "cause", cause)
	if f.Record != nil && f.Record.Damage != cause {
		marked := *f.Record
		marked.Damage = cause
		if err := a.writeRecord(f, marked); err != nil {
			a.cfg.Log.Warn("cannot mark a file as damaged", "job", j.ID, "error", err)
			f.UnmarkedDamage = cause // as the next open would find it
		}
	}
	found := queue.Damage{Path: j.Path, Cause: cause, Found: a.cfg.Queue.Now().UTC(), Unmarked: f.Record == nil || f.Record.Damage == ""}
	if listed, err := a.cfg.Queue.DamageOf(j.Path); err != nil || listed.Path != "" && !listed.Unreadable && listed.Unmarked == found.Unmarked {
		return err
	}
	defer a.meter.during(elsewhere)()
	// List the damage even if the client hangs up at the first error.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return a.cfg.Queue.NoteDamageBy(ctx, j.Attempt(), []queue.Damage{found}, nil)
}

// audit is auditJob for this attempt's job, and adds the job's path to details.
func (a *attempt) audit(event auditEvent, details ...any) error {
	defer a.meter.during(elsewhere)()
	return a.auditJob(&a.job, event, append([]any{"path", a.job.Path}, details...)...)
}
