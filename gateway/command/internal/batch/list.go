package batch

import (
	"encoding/binary"
	"iter"

	"gridms/checksum"
)

const blockSize = 64 << 10

// A List holds entries in little memory, packed into blocks. Each path is stored as the length of
// the prefix that it shares with the previous entry's path, followed by the remaining bytes.
type List struct {
	blocks [][]byte
	last   Entry
	n      int
}

// Len returns the number of entries.
func (l *List) Len() int { return l.n }

func (l *List) add(e Entry) {
	// Sum and size are stored plus one, so that 0 says "not given".
	var sum, size uint64
	var md5 []byte
	if e.Sum != nil {
		sum = uint64(*e.Sum) + 1
	}
	if e.Size != nil {
		size = uint64(*e.Size) + 1
	}
	if e.MD5 != nil {
		md5 = e.MD5[:]
	}
	b := make([]byte, 0, 256)
	for _, v := range []uint64{uint64(e.Line - l.last.Line), sum, size, uint64(len(md5))} {
		b = binary.AppendUvarint(b, v)
	}
	b = append(b, md5...)
	b = appendPath(b, l.last.Source, e.Source)
	b = appendPath(b, l.last.Destination, e.Destination)
	b = appendPath(b, l.last.TrashEntry, e.TrashEntry)

	if n := len(l.blocks); n == 0 || len(l.blocks[n-1])+len(b) > blockSize {
		l.blocks = append(l.blocks, make([]byte, 0, blockSize))
	}
	block := &l.blocks[len(l.blocks)-1]
	*block = append(*block, b...)
	l.last = e
	l.n++
}

func appendPath(b []byte, last, path string) []byte {
	shared := 0
	for shared < min(len(last), len(path)) && last[shared] == path[shared] {
		shared++
	}
	b = binary.AppendUvarint(b, uint64(shared))
	b = binary.AppendUvarint(b, uint64(len(path)-shared))
	return append(b, path[shared:]...)
}

// All yields the entries in the order of their lines.
func (l *List) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var e Entry
		for _, block := range l.blocks {
			for b := unpacker(block); len(b) > 0; {
				e.Line += int(b.number())
				e.Sum, e.Size, e.MD5 = nil, nil, nil
				if v := b.number(); v > 0 {
					e.Sum = new(checksum.Adler32(v - 1))
				}
				if v := b.number(); v > 0 {
					e.Size = new(int64(v - 1))
				}
				if n := b.number(); n > 0 {
					e.MD5, b = new(checksum.MD5(b[:n])), b[n:]
				}
				e.Source = b.path(e.Source)
				e.Destination = b.path(e.Destination)
				e.TrashEntry = b.path(e.TrashEntry)
				if !yield(e) {
					return
				}
			}
		}
	}
}

// lastTrashEntries returns l without each entry for whose path a later line names another trash entry.
func (l *List) lastTrashEntries() *List {
	lastLine := map[string]int{}
	for e := range l.All() {
		if e.TrashEntry != "" {
			lastLine[e.Source] = e.Line
		}
	}
	kept := &List{}
	for e := range l.All() {
		if e.TrashEntry == "" || e.Line == lastLine[e.Source] {
			kept.add(e)
		}
	}
	return kept
}

type unpacker []byte

func (b *unpacker) number() uint64 {
	v, n := binary.Uvarint(*b)
	*b = (*b)[n:]
	return v
}

func (b *unpacker) path(last string) string {
	shared, n := b.number(), b.number()
	path := last[:shared] + string((*b)[:n])
	*b = (*b)[n:]
	return path
}
