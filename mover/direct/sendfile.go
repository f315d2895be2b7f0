package direct

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A fileSender writes blocks to a socket, and lets the kernel take their data
// from the page cache. It holds the state of a send, to spare an allocation for
// each block.
type fileSender struct {
	socket Socket
	raw    syscall.RawConn
	rawErr error
	resume func(socket uintptr) (done bool)

	crc         []byte // the part of the block's CRC that is still to be sent
	file        int
	offset, end int64
	err         error
}

func newFileSender(socket Socket) *fileSender {
	f := &fileSender{socket: socket}
	f.raw, f.rawErr = socket.SyscallConn()
	f.resume = f.push
	return f
}

// send writes b's CRC, and then b's range of file.
func (f *fileSender) send(b *block, file *os.File) error {
	f.crc, f.file, f.offset, f.end = b.frame()[:crcLen], int(file.Fd()), b.offset, b.offset+int64(b.length)
	err := f.rawErr
	if err == nil {
		err = f.raw.Write(f.resume)
	}
	switch {
	case err != nil:
	case errors.Is(f.err, io.EOF):
		return TooShort(f.end)
	case len(f.crc) == 0 && unsupported(f.err):
		_, err = f.socket.Write(b.data()[f.offset-b.offset:]) // a file system without sendfile
	default:
		err = f.err
	}
	if err != nil {
		return streamError(err)
	}
	return nil
}

// push sends as much as the socket takes, and returns false if that is not all.
func (f *fileSender) push(socket uintptr) (done bool) {
	for f.offset < f.end {
		var n int
		if len(f.crc) > 0 {
			n, f.err = unix.SendmsgN(int(socket), f.crc, nil, nil, unix.MSG_MORE|unix.MSG_NOSIGNAL)
			f.crc = f.crc[max(n, 0):]
		} else if n, f.err = unix.Sendfile(int(socket), f.file, &f.offset, int(f.end-f.offset)); n == 0 && f.err == nil {
			f.err = io.EOF
		}
		if f.err != nil && !errors.Is(f.err, unix.EINTR) {
			return !errors.Is(f.err, unix.EAGAIN)
		}
	}
	return true
}
