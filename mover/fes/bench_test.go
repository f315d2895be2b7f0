package fes

import (
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// BenchmarkCopy copies 1 GiB from and to a stock sshd, beside OpenSSH's own
// clients. Every copy includes its login. Set TMPDIR to a tmpfs.
func BenchmarkCopy(b *testing.B) {
	const size = 1 << 30
	need(b, sftpServerPath)
	s := newSite(b).sshd(sftpServerPath)
	source, target := s.path("source"), s.path("target")
	f, err := os.Create(source)
	must(b, err)
	for block, n := noise(1<<20), 0; n < size; n += len(block) {
		_, err := f.Write(block)
		must(b, err)
	}
	must(b, f.Close())

	ours := func(copyFile func(Conn) error) func() error {
		return func() error {
			p := s.pool()
			defer p.Close()
			return copyFile(s.dial(p))
		}
	}
	host, port, _ := net.SplitHostPort(s.node.Address)
	peer := func(program, script string, args ...string) func() error {
		need(b, program)
		return func() error {
			common := []string{"-q", "-F", "none", "-P", port, "-i", s.cfg.Identity, "-o", "UserKnownHostsFile=" + s.cfg.KnownHosts}
			cmd := exec.Command(program, append(common, args...)...)
			cmd.Stdin = strings.NewReader(script)
			return cmd.Run()
		}
	}
	tuned := []string{"-c", "aes128-gcm@openssh.com", "-B", "261120", "-R", "64", "-b", "-", host}

	for _, contender := range []struct {
		name string
		run  func() error
	}{
		{"store/gridms", ours(func(c Conn) error {
			f, err := os.Create(target)
			must(b, err)
			defer f.Close()
			return c.Read(b.Context(), source, 0, size, f)
		})},
		{"store/sftp", peer("sftp", "get "+source+" "+target, tuned...)},
		{"store/scp", peer("scp", "", host+":"+source, target)},
		{"restore/gridms", ours(func(c Conn) error {
			f, err := os.Open(source)
			must(b, err)
			defer f.Close()
			return c.Write(b.Context(), target, 0, size, f)
		})},
		{"restore/sftp", peer("sftp", "put "+source+" "+target, tuned...)},
		{"restore/scp", peer("scp", "", source, host+":"+target)},
	} {
		b.Run(contender.name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				must(b, contender.run())
				b.StopTimer()
				must(b, os.Remove(target))
				b.StartTimer()
			}
		})
	}
}

// BenchmarkSmallFile makes the calls of a store of 4 KiB, on a pooled connection.
func BenchmarkSmallFile(b *testing.B) {
	s := stockNode(b)
	p, path := s.pool(), s.sparse("a/b/c/file", 4096)
	s.dial(p).Close()
	for b.Loop() {
		c := s.dial(p)
		info, err := c.Stat(b.Context(), path)
		must(b, err)
		must(b, c.Read(b.Context(), path, 0, info.Size, io.Discard))
		c.Close()
	}
}
