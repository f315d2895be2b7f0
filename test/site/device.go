package site

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// SlowDisk puts a FUSE device under the shared disk, before the DMs start. While
// n new files are open, it takes rate(n) bytes a second over all of them. It skips
// the test where FUSE cannot be mounted.
func (s *Site) SlowDisk(rate func(streams int) float64) {
	s.t.Helper()
	if f, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0); err != nil || f.Close() != nil || os.Geteuid() != 0 {
		Skip(s.t, "mounting a slow disk takes root and /dev/fuse")
	}
	loopback, err := fs.NewLoopbackRoot(s.volume("platters", 0))
	must(s.t, err)
	root := &deviceNode{loopback.(*fs.LoopbackNode), &device{rate: rate}}
	server, err := fs.Mount(s.Root, root, &fs.Options{
		EntryTimeout: new(time.Minute), AttrTimeout: new(time.Minute), // all changes pass through this mount
		MountOptions: fuse.MountOptions{DirectMountStrict: true},
	})
	if os.IsPermission(err) {
		Skip(s.t, "mounting a slow disk is not allowed here")
	}
	must(s.t, err)
	s.t.Cleanup(func() {
		must(s.t, syscall.Unmount(s.Root, syscall.MNT_DETACH))
		server.Wait()
	})
}

type device struct {
	rate    func(streams int) float64
	streams atomic.Int64
}

type deviceNode struct {
	*fs.LoopbackNode
	device *device
}

func (n *deviceNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &deviceNode{child.(*fs.LoopbackNode), n.device}
}

func (n *deviceNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	inode, file, fuseFlags, errno := n.LoopbackNode.Create(ctx, name, flags, mode, out)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	return inode, &stream{LoopbackFile: file.(*fs.LoopbackFile), device: n.device}, fuseFlags, 0
}

// A stream is a new file. It loads the device from its first write to its fsync.
type stream struct {
	*fs.LoopbackFile
	device *device

	mu  sync.Mutex
	due time.Time // when the device has taken what was written; zero while idle
}

// PassthroughFd keeps the kernel from writing past the device.
func (*stream) PassthroughFd() (int, bool) { return 0, false }

func (s *stream) Write(ctx context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due.IsZero() {
		s.device.streams.Add(1)
		s.due = time.Now()
	}
	// Time that a busy processor loses between writes is made up, so that the
	// device alone sets the pace.
	n := s.device.streams.Load()
	s.due = s.due.Add(time.Duration(float64(len(data)) * float64(n) / s.device.rate(int(n)) * float64(time.Second)))
	time.Sleep(time.Until(s.due))
	return s.LoopbackFile.Write(ctx, data, offset)
}

// Fsync spares the real disk, whose delays are not the device's.
func (s *stream) Fsync(context.Context, uint32) syscall.Errno {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.due.IsZero() {
		s.device.streams.Add(-1)
		s.due = time.Time{}
	}
	return 0
}

func (s *stream) Release(ctx context.Context) syscall.Errno {
	s.Fsync(ctx, 0)
	return s.LoopbackFile.Release(ctx)
}
