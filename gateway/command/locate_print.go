package command

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/client"
	"gridms/gateway/command/internal/batch"
)

// A locationPrinter prints the output of locate as text, JSON or CSV. Package batch reads each of the three back.
type locationPrinter struct {
	s    *session
	csv  bool
	line []byte // reused for each line of text
}

func (p *locationPrinter) header(summary bool) {
	if p.csv && !summary {
		p.s.write("path,size,adler32,md5,state,on_tape,volume,damaged,checked_at,changed\n")
	}
}

func (p *locationPrinter) file(l *client.Location) {
	switch {
	case p.s.json:
		p.s.emit(l)
	case p.csv:
		p.s.write(csvLine(l))
	default:
		p.line = appendText(p.line[:0], l)
		p.s.write(string(p.line))
	}
}

// appendText appends l in the format "%-3s %13d %-8s %s\n". Package fmt would take as long as listing the file does.
func appendText(line []byte, l *client.Location) []byte {
	const stateWidth, sizeWidth, spaces = 3, 13, "             "
	state := batch.Quote(l.State)
	line = append(append(line, state...), spaces[:1+max(stateWidth-len(state), 0)]...)
	size := strconv.AppendInt(make([]byte, 0, 20), *l.Size, 10)
	line = append(append(line, spaces[:max(sizeWidth-len(size), 0)]...), size...)
	if l.Adler32 == nil {
		line = append(line, " -       "...)
	} else {
		line = hex.AppendEncode(append(line, ' '), binary.BigEndian.AppendUint32(make([]byte, 0, 4), uint32(*l.Adler32)))
	}
	return append(append(append(line, ' '), batch.Quote(l.Path)...), '\n')
}

// csvLine returns l as a line of CSV. A cell whose value is not known is empty. A path begins with "/"
// or a quote, so a spreadsheet never takes it for a formula.
func csvLine(l *client.Location) string {
	var adler32, md5, onTape, checked string
	if l.Adler32 != nil {
		adler32 = l.Adler32.String()
	}
	if l.MD5 != nil {
		md5 = l.MD5.String()
	}
	if l.OnTape != nil {
		onTape = strconv.FormatBool(*l.OnTape)
	}
	if !l.CheckedAt.IsZero() {
		checked = l.CheckedAt.UTC().Format(time.RFC3339)
	}
	return strings.Join([]string{
		csvCell(batch.Quote(l.Path)), strconv.FormatInt(*l.Size, 10), adler32, md5,
		csvCell(asText(l.State)), onTape, csvCell(asText(l.Volume)), strconv.FormatBool(l.Damaged), checked,
		strconv.FormatBool(l.Changed),
	}, ",") + "\n"
}

// csvCell quotes text if it holds anything that a spreadsheet may take for a separator or a quote. encoding/csv
// would leave a semicolon bare, and a spreadsheet that splits at semicolons would run "/a;=1+1" as a formula.
func csvCell(text string) string {
	if !strings.ContainsAny(text, `,; "'`) {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

func (p *locationPrinter) summary(t client.LocationSummary) {
	switch {
	case p.s.json:
		p.s.emit(t)
	case p.csv:
		p.s.write("files,bytes,on_tape_files,on_tape_bytes,damaged_files\n")
		p.s.printf("%d,%d,%d,%d,%d", t.Files, t.Bytes, t.OnTapeFiles, t.OnTapeBytes, t.DamagedFiles)
	default:
		onTape := fmt.Sprintf("%s, %s", count(t.OnTapeFiles, "file"), etc.FormatBytes(t.OnTapeBytes))
		if t.UnknownFiles > 0 {
			onTape += "; unknown for " + count(t.UnknownFiles, "file")
		}
		p.s.printf("total    %s, %s", count(t.Files, "file"), etc.FormatBytes(t.Bytes))
		p.s.printf("on tape  %s", onTape)
		p.s.printf("damaged  %s", count(t.DamagedFiles, "file"))
	}
}
