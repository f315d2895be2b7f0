// Package batch reads the lists that --batch takes: tables written by hand or by a spreadsheet, JSON Lines,
// or the text of locate and trash. Ambiguous input is an error, since a wrong guess would move or remove the wrong file.
package batch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"gridms/checksum"
	"gridms/etc"
	"gridms/queue/job"
)

// The limits of a list.
const (
	maxEntries = 2_000_000
	maxBytes   = 1 << 30
	maxLine    = 64 << 10
	maxTitles  = 10  // title lines allowed above a header
	maxEntryID = 255 // bytes in the id of a trash entry
)

// An Entry is one job of a list.
type Entry struct {
	Line        int
	Source      string // also holds the path for kinds of job that take only one
	Destination string
	Sum         *checksum.Adler32
	MD5         *checksum.MD5
	Size        *int64
	TrashEntry  string // the id of an entry in the trash; only for undelete
}

// Locate and Record stand in for a kind of job in the lists of those two commands, which make no jobs.
const (
	Locate job.Kind = "locate"
	Record job.Kind = "record" // each entry has a Sum and a Size
)

// Read reads a whole list of jobs of one kind. A bad list gives ErrUsage, and the message names the line.
// If a list for undelete names several trash entries of one path, Read keeps only the last. Only one of
// them can have the path, and trash prints the newest last.
func Read(r io.Reader, kind job.Kind) (*List, error) {
	list := &List{}
	for e, err := range Scan(&limitedList{r, maxBytes}, kind) {
		if errors.Is(err, errTooLong) {
			return nil, errTooLong
		} else if err != nil {
			return nil, err
		}
		if list.Len() == maxEntries {
			return nil, line{n: e.Line}.wrap(fmt.Errorf("a list may hold %d jobs; split it", maxEntries))
		}
		list.add(e)
	}
	if kind == job.Undelete {
		return list.lastTrashEntries(), nil
	}
	return list, nil
}

var errTooLong = job.Errorf(job.ErrUsage, "the list is longer than %s; split it", etc.FormatBytes(maxBytes))

// A limitedList fails with errTooLong once it has read more than left bytes.
type limitedList struct {
	io.Reader
	left int
}

func (l *limitedList) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if l.left -= n; l.left < 0 {
		return 0, errTooLong
	}
	return n, err
}

// Scan yields the entries of a list as it reads them, so the list may have any length. An error, which is
// as for Read, ends the sequence. Use Scan only if nothing is lost by acting on the start of a bad list.
func Scan(r io.Reader, kind job.Kind) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		p := &parser{kind: kind, yield: func(e Entry) bool { return yield(e, nil) }}
		if err := p.parse(r); err != nil && !errors.Is(err, errStopped) {
			yield(Entry{}, err)
		}
	}
}

var (
	errStopped = errors.New("the caller of Scan wants no more entries")
	errNoFile  = errors.New("the line names no file, and is skipped")
)

func (p *parser) parse(r io.Reader) (err error) {
	lines := bufio.NewScanner(etc.Text(r))
	lines.Buffer(nil, maxLine)
	var unended bool
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, token, err := scanLines(data, atEOF)
		unended = advance == len(token)
		return advance, token, err
	})
	n := 0
	for err == nil && lines.Scan() && lines.Err() == nil {
		n++
		err = p.take(line{n, lines.Text(), unended})
	}
	switch {
	case errors.Is(err, errStopped):
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return job.Errorf(job.ErrUsage, "line %d: it is longer than %d bytes", n+1, maxLine)
	case lines.Err() != nil:
		return fmt.Errorf("the list broke off after line %d: %w", n, lines.Err())
	case err == nil:
		err = p.noHeader()
	}
	if err == nil && p.entries == 0 {
		return job.Errorf(job.ErrUsage, "the list on stdin holds no job")
	}
	return err
}

// scanLines splits at LF, CRLF or a CR alone.
func scanLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	switch {
	case i < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case i < 0, data[i] == '\r' && i+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	}
	return i + 1, data[:i], nil
}

type line struct {
	n       int
	text    string
	unended bool // the input stops without a line end
}

func (l line) wrap(err error) error {
	if err == nil {
		return nil
	}
	return job.Errorf(job.ErrUsage, "line %d: %v", l.n, err)
}

type parser struct {
	kind    job.Kind
	yield   func(Entry) bool
	entries int                     // how many were yielded
	read    func(line) (row, error) // parses one job's line; nil until the list's format is known
	titles  []line                  // the first lines: titles if a header follows, and otherwise jobs
	header  string
}

func (p *parser) take(l line) error {
	l.text = strings.TrimPrefix(l.text, "\ufeff") // a byte order mark, left where two files were joined
	bare := strings.TrimSpace(l.text)
	switch {
	case strings.Trim(bare, separators+`"`) == "" || bare[0] == '#' || l.text == p.header:
		return nil
	case !utf8.ValidString(l.text) || strings.ContainsRune(l.text, 0):
		return l.wrap(errors.New("it is not UTF-8 text; save the list as UTF-8, or as UTF-16 with a byte order mark"))
	case p.read != nil:
		return p.add(l)
	case l.n == 1 && len(l.text) == len("sep=;") && strings.HasPrefix(l.text, "sep="):
		return nil // Excel's line that names the separator
	case len(p.titles) == 0 && bare[0] == '{':
		p.read = func(l line) (row, error) { return readJSON(l.text, p.kind) }
		return p.add(l)
	case len(p.titles) == 0 && isPrinted(l.text):
		if p.kind.Remote() {
			return l.wrap(fmt.Errorf("the output of locate or trash has no paths on a FES node, which %s needs; add fes_path to the output of --json", p.kind))
		}
		p.read = func(l line) (row, error) { return readPrinted(l.text) }
		return p.add(l)
	case strings.HasPrefix(bare, `{"`):
		return p.titles[0].wrap(errors.New("JSON Lines follow it, and they have no title; begin a remark with #"))
	case bare == "[" || strings.HasPrefix(bare, "[{"):
		return l.wrap(errors.New("a JSON array is not JSON Lines; write one object a line, as jq -c '.[]' does"))
	}
	return p.seekHeader(l)
}

// seekHeader handles a line while the format is unknown. The line is a title, the header or the first job.
func (p *parser) seekHeader(l line) error {
	if !startsPath.MatchString(l.text) {
		t, err := parseHeader(l.text, p.kind)
		if err != nil {
			return l.wrap(err)
		}
		if t != nil {
			return p.begin(t, l)
		}
		if len(p.titles) < maxTitles {
			p.titles = append(p.titles, l)
			return nil
		}
	}
	p.titles = append(p.titles, l)
	return p.noHeader()
}

func (p *parser) begin(t *table, header line) error {
	for _, l := range p.titles {
		// A one-word "header" such as "path" may be a file in a list of relative paths, so refuse to guess.
		if !p.kind.Remote() && len(t.columns) == 1 && !strings.Contains(strings.TrimSpace(l.text), " ") {
			return header.wrap(fmt.Errorf("%q may be a file or a header; put # before the lines above a header, or ./ before a file", header.text))
		}
	}
	p.read, p.header, p.titles = t.read, header.text, nil
	return nil
}

// noHeader is called when the list turns out to have no header. It parses the lines in p.titles as jobs.
func (p *parser) noHeader() error {
	if len(p.titles) == 0 {
		return nil
	}
	first := p.titles[0]
	if p.kind.Remote() && !startsPath.MatchString(first.text) {
		return first.wrap(errors.New("it holds no absolute path on a FES node, and no header follows it; begin a remark with #"))
	}
	t, err := plainTable(first.text, p.kind)
	if err != nil {
		return first.wrap(err)
	}
	p.read = t.read
	for _, l := range p.titles {
		if err := p.add(l); err != nil {
			return err
		}
	}
	// In a list for Record, p.add has already refused a title, for its lack of a checksum and a size.
	if p.kind != Record && mayBeTitled(p.titles) {
		return first.wrap(fmt.Errorf("%.60q may be a file or a title; put # before a title, or ./ before a file", first.text))
	}
	p.titles = nil
	return nil
}

// mayBeTitled reports whether top[0], the first line of a list with no header, might be a title and not a
// relative path: it has a space, it ends in a colon, or the last line of top holds an absolute path.
func mayBeTitled(top []line) bool {
	name := strings.Trim(top[0].text, separators+`"'`)
	if len(top) == 1 || strings.HasPrefix(name, "/") || strings.HasPrefix(name, "./") {
		return false
	}
	return strings.Contains(name, " ") || strings.HasSuffix(name, ":") || startsPath.MatchString(top[len(top)-1].text)
}

func (p *parser) add(l line) error {
	r, err := p.read(l)
	if errors.Is(err, errNoFile) {
		return nil
	} else if err != nil {
		return l.wrap(err)
	}
	e, err := r.entry(p.kind)
	if err != nil {
		return l.wrap(err)
	}
	e.Line = l.n
	p.entries++
	if !p.yield(e) {
		return errStopped
	}
	return nil
}
