package test

import (
	"os"
	"testing"

	"gridms/test/site"
)

// BenchmarkGlobusPut times whole runs of globus-url-copy, login included, into the
// gateway and into the real GridFTP server behind sshd. The gateway always sums
// the file and makes it durable, and the real server does neither: on a disk it is
// timed both as it is and followed by an fsync. In memory only the servers differ.
func BenchmarkGlobusPut(b *testing.B) {
	const size = 1 << 30
	for _, medium := range []string{"memory", "disk"} {
		b.Run(medium, func(b *testing.B) {
			o := site.Options{Plain: true}
			if medium == "memory" {
				o.DiskSize = 2 * size
			}
			s := site.StartShipped(b, o)
			source, target := s.Pool.File("f").Write(site.Data("f", size)), s.Archive("lofar/f")
			flush(b, source)
			must(b, os.Mkdir(s.Archive("lofar").Path, 0o755))
			gateway, peer := newGlobus(b, s.As("lofar").From(globusHost)), newGlobus(b, oldDataMover(b, s))

			put := func(name string, g globus, flags string, fsync bool) {
				b.Run(name, func(b *testing.B) {
					g.t = b
					b.SetBytes(size)
					for b.Loop() {
						if g.copy(flags, fileURL(source), sshftpURL(target)).Want(0); fsync {
							flush(b, target)
						}
						b.StopTimer()
						must(b, os.Remove(target.Path))
						b.StartTimer()
					}
				})
			}
			for _, mode := range [][2]string{{"stream", ""}, {"p4", "-p 4"}} {
				put(mode[0]+"/gridms", gateway, mode[1], false)
				put(mode[0]+"/globus", peer, mode[1], false)
				if medium == "disk" {
					put(mode[0]+"/globus+fsync", peer, mode[1], true)
				}
			}
		})
	}
}

func flush(b *testing.B, file site.File) {
	f, err := os.Open(file.Path)
	must(b, err)
	defer f.Close()
	must(b, f.Sync())
}
