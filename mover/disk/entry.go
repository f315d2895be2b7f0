package disk

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// A trash entry is a directory that holds the file, and a label beside it:
//
//	ROOT/.gridms/trash/BUCKET/KEY-ID/data
//	ROOT/.gridms/trash/BUCKET/KEY-ID.json
//
// The label is outside so that the directory is empty until the file arrives. Fence then needs
// only one rmdir: if it succeeds, the attempt can never move its file in; if it fails as not
// empty, the attempt already has.
const (
	trashName   = "trash"
	dataName    = "data"
	labelSuffix = ".json"
	keyLen      = 16 // hex digits of the hash of the path
	bucketLen   = 3  // leading digits of the key that name the bucket
	tagLen      = 3  // hex digits of one tag; see tagsOf
	maxTags     = 12
)

// private is the umask of the trash, where files lack the protection of their original directories.
const private Umask = 0o077

// A label says what a trash entry holds.
type label struct {
	Format  int       `json:"format"`
	Path    string    `json:"path"` // relative to the root
	User    string    `json:"user"`
	Removed time.Time `json:"removed"`

	// Successor is the inode of the file that replaced the trashed file, or 0 for a removal.
	Successor uint64 `json:"successor,omitempty"`

	// Client and Removal are as in Remover. Parent is the directory that held Path, just before the removal.
	// Only PlanUndelete reads these three, and older versions of GridMS neither write nor read them.
	Client  bool     `json:"client,omitempty"`
	Removal string   `json:"removal,omitempty"`
	Parent  dirState `json:"parent,omitzero"`
}

// An entry is a handle on a trash entry, any part of which may be missing.
type entry struct {
	bucket directory
	name   string
	dir    directory // open only in an entry from newEntry
}

func keyOf(relative string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(relative)))[:keyLen]
}

func bucketOf(key string) []string { return []string{job.HiddenPrefix, trashName, key[:bucketLen]} }

// tagsOf returns a short hash for each of the first maxTags levels of the path relative. The id of a trash entry
// ends with the tags of its path. So a search below a directory opens only the entries whose tags begin with
// the directory's tags, and the trash needs no index that a crash or an older DM could leave incomplete.
func tagsOf(relative string) (tags string) {
	if relative == "." {
		return ""
	}
	names := strings.Split(relative, "/")
	for depth := range min(len(names), maxTags) {
		tags += keyOf(strings.Join(names[:depth+1], "/"))[:tagLen]
	}
	return tags
}

// mayBeBelow reports whether the entry may be for a path that has the given tags, or for one below that path.
// An entry that an older version of GridMS wrote has no tags, so it may be for any path.
func (e *entry) mayBeBelow(tags string) bool {
	parts := strings.Split(e.id(), "-") // the job, the attempt, a random text and the tags
	return len(parts) != 4 || strings.HasPrefix(parts[3], tags)
}

func randomText() string { return strings.ToLower(rand.Text()[:8]) }

// makeBucket opens the bucket of key, and creates it durably if it is missing.
func (d *Disk) makeBucket(key string) (directory, error) {
	return d.walk(bucketOf(key), func(parent directory, name string) (directory, error) {
		dir, err := private.enterOrMake(parent, name)
		if err == nil {
			if err = parent.sync(); err != nil {
				dir.close()
			}
		}
		return dir, err
	})
}

// idPrefix returns the start of the ids of attempt a's trash entries. A random text
// follows it, since a rebuilt cluster numbers its jobs from 1 again.
func idPrefix(a job.Attempt) string { return fmt.Sprintf("%d-%d-", a.Job, a.N) }

func (e *entry) id() string { return e.name[keyLen+1:] }

// newEntry makes a durable, empty entry for the file at p. It fills in the format, path and time of the label l.
func (d *Disk) newEntry(p string, a job.Attempt, l label) (*entry, error) {
	_, relative, err := d.confine(p)
	if err != nil {
		return nil, err
	}
	key := keyOf(relative)
	bucket, err := d.makeBucket(key)
	if err != nil {
		return nil, err
	}
	l.Format, l.Path = format, relative
	if l.Removed, err = d.removalTime(bucket, key); err != nil {
		bucket.close()
		return nil, err
	}
	e := &entry{bucket: bucket, name: key + "-" + idPrefix(a) + randomText() + "-" + tagsOf(relative)}
	if err := e.make(l); err != nil {
		_, _ = e.removeIfEmpty() // on failure, Fence or Expire removes the entry
		e.close()
		return nil, err
	}
	return e, nil
}

// removalTime returns the time for a new entry: now, or just after the newest entry with the
// same key if that is later. Undelete picks the newest entry, and the DMs' clocks may differ.
func (d *Disk) removalTime(bucket directory, key string) (time.Time, error) {
	earlier, err := entriesIn(bucket, key+"-")
	if err != nil {
		return time.Time{}, err
	}
	removed := d.Now()
	for _, e := range earlier {
		switch seen, _, err := d.inspect(e); {
		case missing(err), errors.Is(err, errDamaged), errors.Is(err, errNewer): // Undelete never picks these
		case err != nil:
			return time.Time{}, err
		case !removed.After(seen.Removed):
			removed = seen.Removed.Add(time.Nanosecond)
		}
	}
	return removed.UTC(), nil
}

// make creates the directory, and then the label. In the other order, a Fence could
// remove the label, and the attempt would then fill a directory that has no label.
func (e *entry) make(l label) (err error) {
	if err := unix.Mkdirat(e.bucket.fd(), e.name, 0o700); err != nil {
		return err
	}
	if e.dir, err = e.bucket.enter(e.name); err != nil {
		return missingMeans(errFenced, err)
	}
	if err := e.bucket.save(e.name+labelSuffix, 0o600, l); err != nil {
		return err
	}
	return e.bucket.sync()
}

func (e *entry) close() {
	e.dir.close()
	e.bucket.close()
}

// receive puts the regular file at p into e, which is from newEntry. move is directory.link or rename.
func (e *entry) receive(p *place, move func(directory, string, directory, string) error) error {
	if err := p.checkPath(directory.enter); err != nil {
		return err
	}
	if st, err := p.dir.lstat(p.name); err != nil || !isRegular(st) {
		return cmp.Or(missingOK(err), errChanged)
	}
	return missingMeans(errFenced, move(p.dir, p.name, e.dir, dataName))
}

// withEntries calls use with the entries for p whose ids begin with prefix.
func (d *Disk) withEntries(p, prefix string, use func([]*entry) error) error {
	_, relative, err := d.confine(p)
	if err != nil {
		return err
	}
	key := keyOf(relative)
	bucket, err := d.walk(bucketOf(key), directory.enter)
	if missing(err) {
		return use(nil)
	} else if err != nil {
		return err
	}
	defer bucket.close()
	entries, err := entriesIn(bucket, key+"-"+prefix)
	if err != nil {
		return err
	}
	return use(entries)
}

// entriesIn lists the entries whose names begin with prefix.
func entriesIn(bucket directory, prefix string) ([]*entry, error) {
	c, err := readBucket(bucket, prefix)
	return c.entries, err
}

// contents are the names in one bucket, by what they hold.
type contents struct {
	bucket  directory
	entries []*entry
	others  []string // memos, and the links of unfinished removals
}

// readBucket lists the names in bucket that begin with prefix.
func readBucket(bucket directory, prefix string) (contents, error) {
	c := contents{bucket: bucket}
	found := map[string]bool{} // an entry has two names: its directory and its label
	for name, err := range bucket.names() {
		switch {
		case err != nil:
			return contents{}, err
		case !strings.HasPrefix(name, prefix):
		case strings.IndexByte(name, '-') == keyLen:
			found[strings.TrimSuffix(name, labelSuffix)] = true
		default:
			c.others = append(c.others, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		c.entries = append(c.entries, &entry{bucket: bucket, name: name})
	}
	return c, nil
}

// label reads and checks e's label. A missing label gives errDamaged.
func (e *entry) label() (l label, err error) {
	err = missingMeans(errDamaged, e.bucket.load(e.name+labelSuffix, &l))
	if err == nil && (l.Removed.IsZero() || !filepath.IsLocal(l.Path) || keyOf(l.Path) != e.name[:keyLen]) {
		err = errDamaged
	}
	if err != nil {
		err = fmt.Errorf("trash entry %s: %w", path.Join(path.Join(bucketOf(e.name)...), e.name+labelSuffix), err)
	}
	return l, err
}

func (e *entry) inside(do func(dir directory) error) error {
	dir, err := e.bucket.enter(e.name)
	if err != nil {
		return err
	}
	defer dir.close()
	return do(dir)
}

// data stats the file in e, and returns when it was moved there. An empty entry gives ENOENT.
func (e *entry) data() (file unix.Stat_t, arrived time.Time, err error) {
	err = e.inside(func(dir directory) error {
		if file, err = dir.lstat(dataName); err != nil {
			return err
		}
		st, err := fstat(dir.file)
		arrived = modTime(st)
		return err
	})
	return file, arrived, err
}

// removeIfEmpty removes the entry, unless it holds a file.
func (e *entry) removeIfEmpty() (empty bool, err error) {
	err = e.bucket.rmdir(e.name)
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := e.bucket.unlink(e.name + labelSuffix); err != nil {
		return false, err
	}
	return true, e.bucket.sync()
}

// drop removes the entry with its file.
func (e *entry) drop() error {
	if err := missingOK(e.inside(func(dir directory) error { return dir.unlink(dataName) })); err != nil {
		return err
	}
	_, err := e.removeIfEmpty()
	return err
}
