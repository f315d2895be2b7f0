package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"gridms/test/site"
)

func TestDCacheChecksFilesThatHaveNoAdler32(t *testing.T) {
	inBothModes(t, site.Options{}, func(t *testing.T, s *site.Site, p dcachePool) {
		for name, flag := range map[string]func([]byte) string{
			"MD5":        func(data []byte) string { return "2:" + md5Of(data) },
			"forged MD5": func(data []byte) string { return "2:" + md5Of(nil) + ";flag-c=2:" + md5Of(data) },
			"SHA-256":    func(data []byte) string { return fmt.Sprintf("5:%x", sha256.Sum256(data)) },
		} {
			bad := p.precious("bad "+name, 9000)
			bad.keys = "flag-c=" + flag(bad.data) + ";"
			overwrite(t, bad.replica.Path, 0, []byte("rot"))
			p.flush(t.Context(), bad).want(32)
			bad.archived.WantAbsent()

			f := p.precious(name, 9000)
			f.keys = "flag-c=" + flag(f.data) + ";"
			p.flush(t.Context(), f).want(0)
			must(t, os.Remove(f.replica.Path))
			p.stage(t.Context(), f).want(0)

			// Now only dCache knows what the file should hold.
			must(t, os.Remove(f.replica.Path))
			s.Tape.Online(f.archived)
			must(t, unix.Removexattr(f.archived.Path, "user.gridms"))
			overwrite(t, f.archived.Path, 0, []byte("rot"))
			p.stage(t.Context(), f).want(4)
			f.replica.WantAbsent()
		}
	})
}

func TestDCacheGetsNoChecksumForAnUnverifiedFile(t *testing.T) {
	inBothModes(t, site.Options{}, func(t *testing.T, _ *site.Site, p dcachePool) {
		f := p.flushed("a", 9000)
		f.keys = ""
		must(t, unix.Removexattr(f.archived.Path, "user.gridms"))
		p.run(t.Context(), f.args("get")...).want(0, "unverified")
		p.wantOnly(f)
	})
}
