package site

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"gridms/test/testutil"
)

// A FES is a pool node: a directory behind a stock sshd, which lets the mover's key
// in as the account that runs the tests.
type FES struct {
	Name, Dir   string
	IP, Address string
	Login       string
	Link        *Link  // nil without Options.Links
	SiteIP      string // at which the node reaches the site; empty without Options.RoundTrip

	site *Site
}

func (s *Site) addFES(n int, o Options) {
	s.t.Helper()
	sshd := Need(s.t, "sshd")
	account, err := user.Current()
	testutil.Must(s.t, err)
	name, ip := fmt.Sprintf("pool%02d", n), s.IP(100+n)
	var enter []string
	var siteIP string
	sshdIP := ip // the node's clients stay on loopback, at ip
	if o.RoundTrip > 0 {
		siteIP, sshdIP, enter = s.distantNetwork(n, o.RoundTrip)
	}
	f := &FES{site: s, Name: name, Dir: s.volume(name, o.PoolSize), IP: ip, Address: address(sshdIP, sshPort), SiteIP: siteIP, Login: account.Username}

	if os.Geteuid() == 0 {
		testutil.Must(s.t, os.MkdirAll("/run/sshd", 0o755)) // root's sshd insists on it
	}
	settings, keys := s.equip(name, o)
	s.write(name+"_sshd_config", fmt.Sprintf(`ListenAddress %s
HostKey %s
AuthorizedKeysFile %s
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
Subsystem sftp internal-sftp
`, f.Address, s.newKey(name+"_key"), s.Path("mover_key.pub"))+settings)
	words := slices.Concat(enter, []string{sshd, "-D", "-e", "-f", s.Path(name + "_sshd_config")})
	server := Spawn(s.t, exec.Command(words[0], words[1:]...))
	testutil.Until(s.t, name+" listens", func() bool {
		if !server.Running() {
			s.t.Fatalf("sshd ended: %v", server.Wait())
		}
		return strings.Contains(server.Stderr(), "Server listening")
	})

	reachedAt := f.Address
	if o.Links {
		f.Link = NewLink(s.t, address(ip, linkPort), f.Address)
		reachedAt = f.Link.Address
	}
	s.trust(sshdIP, name+"_key")
	s.Configure(fmt.Sprintf("[[fes]]\nname = %q\naddress = %q\nlogin = %q\npaths = [%q]", name, reachedAt, f.Login, f.Dir) + keys)
	s.FES = append(s.FES, f)
}

// File returns the file of this name in the pool.
func (f *FES) File(name string) File { return File{f.site.t, filepath.Join(f.Dir, name), f.Name} }
