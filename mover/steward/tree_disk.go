package steward

import (
	"context"
	"io/fs"

	"gridms/mover/disk"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// listDisk calls found for each name in the archive's directory root, and last for root itself. A
// directory comes after its contents. A link, a special file and an unreadable name are problems.
func (s *Steward) listDisk(ctx context.Context, root string, found func(ledger.TreeEntry) error) error {
	top := job.Request{Path: root}
	for listed, err := range s.cfg.Disk.TreeWithoutRecords(ctx, root) {
		if err != nil {
			return err
		}
		var e ledger.TreeEntry
		switch rel := top.Below(listed.Path); {
		case listed.Err != nil:
			e = problem(rel, listed.Err)
		case listed.Mode.IsDir():
			e = diskEntry(ledger.DirectoryEntry, rel, listed.Info)
		case listed.Mode.IsRegular():
			e = diskEntry(ledger.FileEntry, rel, listed.Info)
		default:
			e = problem(rel, job.Errorf(job.ErrUsage, "%s is a link or a special file, not a regular file", listed.Path))
		}
		if err := found(e); err != nil {
			return err
		}
	}
	return nil
}

func diskEntry(kind ledger.EntryKind, rel string, info disk.Info) ledger.TreeEntry {
	return ledger.TreeEntry{Kind: kind, Path: rel, Size: info.Size, Mode: info.Mode &^ fs.ModeType, ModTime: ledger.UnixTimeOf(info.ModTime)}
}
