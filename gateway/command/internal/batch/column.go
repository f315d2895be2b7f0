package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gridms/checksum"
	"gridms/etc"
	"gridms/queue/job"
)

// A column is the meaning of a cell or of a JSON field.
type column int

const (
	unnamed column = iota // a column with no name, whose cells must be empty
	ignored
	source
	destination
	fesNode
	sum
	md5
	size
	trashEntry
	columns
)

func (c column) String() string {
	return [...]string{source: "source", destination: "destination", fesNode: "FES node", sum: "Adler-32", md5: "MD5", size: "size", trashEntry: "trash entry"}[c]
}

// A row holds the text of one job by column.
type row [columns]string

// columnNamed returns the column that a header cell or JSON key names, in a list of the given kind.
// It ignores case, spaces and the characters _-().
func columnNamed(name string, kind job.Kind) (column, bool) {
	archive, remote := source, ignored
	switch kind {
	case job.Store:
		archive, remote = destination, source
	case job.Restore:
		remote = destination
	}
	switch squeeze(name) {
	case "source", "src", "from", "sourcepath", "srcpath", "sourcefile", "file", "filename":
		return source, true
	case "destination", "dest", "dst", "to", "target", "destinationpath", "destpath", "dstpath", "targetpath", "destinationfile":
		return destination, true
	case "path", "archivepath":
		return archive, true
	case "fespath", "poolpath":
		return remote, true
	case "fes", "pool":
		if kind.Remote() {
			return fesNode, true
		}
		return ignored, true
	case "adler32", "adler", "checksum", "cksum", "sum", "adler32checksum", "adler32sum", "checksumadler32":
		return sum, true
	case "md5", "md5sum", "md5checksum", "checksummd5":
		return md5, true
	case "size", "bytes", "filesize", "length", "sizebytes", "sizeinbytes":
		return size, true
	case "entry":
		return trashEntry, true
	case "asked", "ontape", "volume", "damage", "checkedat", "changed", "replaced", "removedat", "expiresat", "cause", "foundat", "recorded":
		return ignored, true // the other fields of locate, trash, damaged and record
	case "comment", "comments", "note", "notes", "remark", "remarks", "description":
		return ignored, true
	case "id", "kind", "state", "user", "group", "class", "name", "bytesdone", "after", "boost", "node",
		"attempts", "reason", "error", "submittedat", "startedat", "finishedat", "history", "unverified", "damaged",
		"key", "fromaddress", "treeid":
		return ignored, true // the other fields of "jobs --json", so that its output can be a list
	}
	return unnamed, false
}

func squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-()", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// appendColumn appends the column called name to have, the columns seen so far in a header or JSON object. It
// refuses an unknown name: that may be a misspelt checksum column, which would then go unchecked.
func appendColumn(have []column, name string, kind job.Kind) ([]column, error) {
	c, ok := columnNamed(name, kind)
	switch {
	case !ok && name != "":
		return nil, fmt.Errorf("%.40q is not a known column; use source, destination, adler32, md5, size or comment", name)
	case c > ignored && slices.Contains(have, c):
		return nil, fmt.Errorf("%q gives the %s a second time", name, c)
	}
	return append(have, c), nil
}

func (r row) entry(kind job.Kind) (Entry, error) {
	e := Entry{Source: r[source], Destination: r[destination]}
	switch {
	case e.Source == "" && kind.Remote():
		return e, errors.New("the source is missing")
	case e.Source == "":
		return e, errors.New("the path is missing")
	case e.Destination == "" && kind.Remote():
		return e, errors.New("the destination is missing")
	case e.Destination != "" && !kind.Remote():
		return e, fmt.Errorf("%s takes one path a line, and no destination", kind)
	}
	if kind == job.Undelete {
		if e.TrashEntry = r[trashEntry]; len(e.TrashEntry) > maxEntryID {
			return e, fmt.Errorf("the trash entry is longer than %d bytes", maxEntryID)
		}
	}
	if node := r[fesNode]; node != "" {
		remote := &e.Source
		if kind == job.Restore {
			remote = &e.Destination
		}
		if *remote = strings.TrimPrefix(*remote, node+":"); !strings.HasPrefix(*remote, "/") {
			return e, fmt.Errorf("%q is not an absolute path on %q", *remote, node)
		}
		*remote = node + ":" + *remote
	}
	if text := r[sum]; text != "" && text != "-" {
		v, err := checksum.Parse(text)
		if err != nil {
			return e, err
		}
		e.Sum = &v
	}
	if text := r[md5]; text != "" && text != "-" {
		v, err := checksum.ParseMD5(text)
		if err != nil {
			return e, err
		}
		e.MD5 = &v
	}
	if text := r[size]; text != "" && text != "-" {
		v, err := etc.ParseBytes(text)
		if err != nil || strings.ContainsFunc(text, unicode.IsLetter) { // a size with a unit may be rounded
			return e, fmt.Errorf("the size %.40q is not a number of bytes in plain digits", text)
		}
		e.Size = &v
	}
	if kind == Record && (e.Sum == nil || e.Size == nil) {
		return e, errors.New("record needs a path, an Adler-32 and a size on each line")
	}
	return e, nil
}
