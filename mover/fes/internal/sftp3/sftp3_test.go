package sftp3

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gridms/mover/sftpwire"
)

// A shuffler is a server with one file. It answers in any order, and gives
// reads any length.
type shuffler struct {
	random  *rand.Rand
	file    *[]byte
	end     int // of its highest write
	waiting [][]byte
	out     bytes.Buffer
}

func (s *shuffler) Write(p []byte) (int, error) {
	for d := (sftpwire.Decoder{Rest: p}); len(d.Rest) > 0; {
		s.waiting = append(s.waiting, bytes.Clone(d.Bytes()))
	}
	return len(p), nil
}

func (s *shuffler) Read(p []byte) (int, error) {
	if s.out.Len() == 0 && len(s.waiting) > 0 {
		i := s.random.IntN(len(s.waiting))
		s.answer(sftpwire.Decoder{Rest: s.waiting[i]})
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	return s.out.Read(p)
}

func (s *shuffler) answer(d sftpwire.Decoder) {
	kind, id, _, offset := d.Take(1)[0], d.Uint32(), d.Bytes(), int(d.Uint64())
	reply, body := byte(sftpwire.TypeStatus), []byte{0, 0, 0, 0}
	switch {
	case kind == sftpwire.TypeWrite:
		data := d.Bytes()
		*s.file = append(*s.file, make([]byte, max(0, offset+len(data)-len(*s.file)))...)
		copy((*s.file)[offset:], data)
		s.end = max(s.end, offset+len(data))
	case offset >= len(*s.file):
		body[3] = byte(sftpwire.EOF)
	default:
		n := min(1+s.random.IntN(int(d.Uint32())), len(*s.file)-offset)
		reply, body = sftpwire.TypeData, sftpwire.AppendString(nil, string((*s.file)[offset:offset+n]))
	}
	s.out.Write(append(appendHeader(nil, reply, id, len(body)), body...))
}

func TestBytesSurviveAnyStripingAndAnyOrderAndLengthOfReplies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := rand.NewChaCha8([32]byte{rapid.Byte().Draw(t, "seed")})
		random := rand.New(source)
		block := rapid.IntRange(1, 300).Draw(t, "block")
		data := make([]byte, rapid.IntRange(0, 400*block).Draw(t, "size"))
		source.Read(data)
		var (
			stored  []byte
			servers []*shuffler
			files   []File
		)
		for range rapid.IntRange(1, 5).Draw(t, "sessions") {
			server, block := &shuffler{random: random, file: &stored}, block+random.IntN(3)
			servers = append(servers, server)
			files = append(files, File{&Client{stream: server, readBlock: block, writeBlock: block}, "h"})
		}
		atRandom := func() Joiner {
			waiting := files[1:]
			return func() (ready []File) {
				n := random.IntN(len(waiting) + 1)
				ready, waiting = waiting[:n], waiting[n:]
				return ready
			}
		}

		size := int64(len(data))
		if n, err := files[0].Upload(0, size, from(bytes.NewReader(data)), atRandom()); err != nil || n != size || !bytes.Equal(stored, data) {
			t.Fatalf("upload: %d bytes, %v", n, err)
		}
		if servers[0].end != len(data) {
			t.Fatal("another session than the first wrote the last byte")
		}
		var got bytes.Buffer
		if err := files[0].Download(0, size, into(&got), atRandom()); err != nil || !bytes.Equal(got.Bytes(), data) {
			t.Fatalf("download: %d bytes, %v", got.Len(), err)
		}
		got.Reset()
		err := files[0].Download(0, size+rapid.Int64Range(1, 1000).Draw(t, "lack"), into(&got), atRandom())
		if !errors.Is(err, sftpwire.EOF) || !bytes.HasPrefix(data, got.Bytes()) {
			t.Fatalf("download past the end: %d bytes, %v", got.Len(), err)
		}
		for i, server := range servers {
			if err := files[i].Client.Err(); len(server.waiting) > 0 || server.out.Len() > 0 || err != nil {
				t.Fatalf("session %d is out of step: %v", i, err)
			}
		}
	})
}

type stream struct {
	io.Reader
	io.Writer
}

func TestAnyReplyIsAnAnswerOrAnError(t *testing.T) {
	requests := []Request{Stat("a"), Open("a"), Remove("a"), Statvfs("a")}
	kinds := []byte{sftpwire.TypeStatus, sftpwire.TypeHandle, sftpwire.TypeData, sftpwire.TypeAttrs, sftpwire.TypeExtendedReply, 0}
	rapid.Check(t, func(t *rapid.T) {
		request := rapid.SampledFrom(requests).Draw(t, "request")
		kind := rapid.SampledFrom(kinds).Draw(t, "kind")
		body := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 1, 15, 255}), 0, 100).Draw(t, "body")
		excess := rapid.SampledFrom([]int{0, 0, 0, 1, 1 << 30}).Draw(t, "excess")
		packet := append(appendHeader(nil, kind, 1, len(body)+excess), body...)
		c := &Client{stream: stream{bytes.NewReader(packet), io.Discard}, extensions: map[string]bool{sftpwire.ExtStatVFS: true}}
		if c.Do(request).Err == nil && (kind != request.answer() || excess > 0 || len(body) < 4) {
			t.Fatal("taken for success")
		}
	})
}

// An echo answers every read and write in full, and allocates nothing for it.
type echo struct {
	bytes.Buffer
	zeros [safeBlock]byte
}

func (e *echo) Write(p []byte) (int, error) {
	for all := (sftpwire.Decoder{Rest: p}); len(all.Rest) > 0; {
		d := sftpwire.Decoder{Rest: all.Bytes()}
		kind, id, _, _, n := d.Take(1)[0], d.Uint32(), d.Bytes(), d.Uint64(), d.Uint32()
		reply := byte(sftpwire.TypeData)
		if kind == sftpwire.TypeWrite {
			reply, n = sftpwire.TypeStatus, 0
		}
		var header [headerLen + 4]byte
		e.Buffer.Write(binary.BigEndian.AppendUint32(appendHeader(header[:0], reply, id, 4+int(n)), n))
		e.Buffer.Write(e.zeros[:n])
	}
	return len(p), nil
}

// ignore leaves a block as it is.
func ignore([]byte) error { return nil }

func from(r io.Reader) func([]byte) error {
	return func(p []byte) error {
		_, err := io.ReadFull(r, p)
		return err
	}
}

func into(w io.Writer) func([]byte) error {
	return func(p []byte) error {
		_, err := w.Write(p)
		return err
	}
}

func TestNoAllocationForEachBlock(t *testing.T) {
	const blocks, block = 2000, 1024
	f := File{&Client{stream: new(echo), readBlock: block, writeBlock: block}, "h"}
	alone := func() []File { return nil }
	allocations := testing.AllocsPerRun(1, func() {
		_, err := f.Upload(0, blocks*block, ignore, alone)
		if err = errors.Join(err, f.Download(0, blocks*block, ignore, alone)); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 20 {
		t.Fatalf("%v allocations for %d blocks each way", allocations, blocks)
	}
}

func TestOffsetsPassFourGiB(t *testing.T) {
	request := appendRange(nil, sftpwire.TypeRead, 1, "h", 5<<30, 10)
	if offset := binary.BigEndian.Uint64(request[len(request)-12:]); offset != 5<<30 {
		t.Fatalf("asked for offset %d", offset)
	}
}
