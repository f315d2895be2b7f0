package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gridms/checksum"
	"gridms/test/site"
	"gridms/test/testutil"
)

var transports = []string{"sftp", "direct", "direct-clear", "gridftp"}

// A track is a site of one DM, and of one pool that is known under the name of
// each transport. The peers log in to the same sshd.
type track struct {
	*site.Site
	b      *testing.B
	adler  string
	ssh    []string // options that lead to the pool
	globus func(words ...string) *exec.Cmd
	laps   int
}

func newTrack(b *testing.B, o site.Options) *track {
	o.Plain, o.Transport = true, "gridftp"
	s := site.New(b, o)
	for _, name := range transports {
		s.Configure(fmt.Sprintf("[[fes]]\nname = %q\ntransport = %[1]q\naddress = %q\nlogin = %q\npaths = [%q]\nagent = %q",
			name, s.Pool.Address, s.Pool.Login, s.Pool.Dir, site.Shipped(b, "gridms")))
	}
	s.Configure("[[user]]\nname = 'lofar'\nfes = ['*']")
	if *slotCount != "auto" {
		s.Configure("[schedule]\nslots = " + *slotCount)
	}
	s.DM.LaunchShipped()
	s.DM.Ready()
	host, port, _ := net.SplitHostPort(s.Pool.Address)
	ssh := []string{"-F", s.Path("ssh_config"), "-i", s.Path("mover_key"), "-oUser=" + s.Pool.Login, "-oHostName=" + host, "-oPort=" + port}
	return &track{Site: s, b: b, adler: buildAdler(b), ssh: ssh, globus: site.Globus(b, ssh)}
}

// A course is files that are to go from one directory to another, again and again.
type course struct {
	*track
	verb     string // store or restore
	from, to string // to is new for each lap, or a repeat would find its work done
	names    []string
	sums     []string
	size     int64 // of each
}

// course writes the files. Those for a restore are stored by GridMS, with their checksums.
func (t *track) course(verb string, files int, size int64) *course {
	t.laps++
	c := &course{track: t, verb: "store", from: t.Pool.File(fmt.Sprint("source", t.laps)).Path, size: size}
	testutil.Must(t.b, os.Mkdir(c.from, 0o755))
	block := testutil.Data("bench", int(min(size, 16*miB)))
	for i := range files {
		name, sum := fmt.Sprint("f", i), checksum.Empty
		f, err := os.Create(filepath.Join(c.from, name))
		testutil.Must(t.b, err)
		for n := range size / int64(len(block)) {
			copy(block, fmt.Sprint(i, n)) // no two are alike
			_, err := f.Write(block)
			testutil.Must(t.b, err)
			sum = sum.Update(block)
		}
		testutil.Must(t.b, f.Sync())
		testutil.Must(t.b, f.Close())
		c.names, c.sums = append(c.names, name), append(c.sums, sum.String())
	}
	c.nextRound()
	if verb == "restore" {
		c.ours("direct-clear").run()
		testutil.Must(t.b, os.RemoveAll(c.from))
		c.verb, c.from = verb, c.to
		c.nextRound()
	}
	return c
}

func (c *course) nextRound() {
	c.laps++
	c.to = c.Archive(fmt.Sprint("lofar/", c.laps)).Path
	if c.verb == "restore" {
		c.to = c.Pool.File(fmt.Sprint(c.laps)).Path
	}
	testutil.Must(c.b, os.MkdirAll(c.to, 0o755))
}

func (c *course) bytes() int64 { return c.size * int64(len(c.names)) }

// ends returns a file's source and destination, with a prefix for either machine.
func (c *course) ends(name, dm, pool string) (from, to string) {
	from, to = filepath.Join(c.from, name), filepath.Join(c.to, name)
	if c.verb == "store" {
		return pool + from, dm + to
	}
	return dm + from, pool + to
}

// check compares every byte, and makes room for the next lap.
func (c *course) check() {
	a, b := make([]byte, miB), make([]byte, miB)
	for _, name := range c.names {
		from, to := c.ends(name, "", "")
		source, err := os.Open(from)
		testutil.Must(c.b, err)
		delivered, err := os.Open(to)
		testutil.Must(c.b, err)
		for n := 1; n > 0; {
			n, _ = io.ReadFull(source, a)
			if m, _ := io.ReadFull(delivered, b); !bytes.Equal(a[:n], b[:m]) {
				c.b.Fatalf("%s differs from %s", to, from)
			}
		}
		source.Close()
		delivered.Close()
	}
	testutil.Must(c.b, os.RemoveAll(c.to))
	c.nextRound()
}

// ours is one ssh to the DM, as a pool's script would run it.
func (c *course) ours(transport string) side {
	return side{name: "GridMS `" + transport + "`", check: c.check, daemons: []int{c.DM.PID()}, run: func() {
		var list strings.Builder
		for i, name := range c.names {
			from, to := c.ends(name, "", transport+":")
			fmt.Fprintf(&list, "%s\t%s\t%s\n", from, to, c.sums[i])
		}
		run(c.b, c.As("lofar").Input(list.String()).Command(c.verb+" --batch"))
	}}
}

// peer is a copy that is followed by a checksum of what arrived.
func (c *course) peer(name string, copyAll func()) side {
	return side{name: name, run: copyAll, check: c.check, then: func() {
		sum := exec.Command(c.adler, append([]string{"sum"}, c.names...)...)
		sum.Dir = c.to
		run(c.b, sum).Want(0, strings.Join(c.sums, "\n"))
	}}
}

// openSSH runs scp or sftp once for each file.
func (c *course) openSSH(name, program string, flags ...string) side {
	return c.peer(name, func() {
		for _, file := range c.names {
			from, to := c.ends(file, "", "pool:")
			cmd := exec.Command(program, slices.Concat(flags, c.ssh, []string{from, to})...)
			if program == "sftp" && c.verb == "restore" {
				cmd = exec.Command(program, slices.Concat(flags, c.ssh, []string{"-b-", "pool"})...)
				cmd.Stdin = strings.NewReader("put " + from + " " + strings.TrimPrefix(to, "pool:") + "\n")
			}
			run(c.b, cmd)
		}
	})
}

func (c *course) scp() side { return c.openSSH("`scp`", "scp") }

func (c *course) sftp() side {
	return c.openSSH("`sftp`, tuned", "sftp", "-c", "aes128-gcm@openssh.com", "-B", "261120", "-R", "64")
}

func (c *course) gridFTP(flags ...string) side {
	words := append([]string{"globus-url-copy"}, flags...)
	return c.peer("`"+strings.Join(words, " ")+"`", func() {
		from, to := c.ends(c.names[0], "file://", "sshftp://pool")
		if len(c.names) > 1 {
			from, to = strings.TrimSuffix(from, c.names[0]), strings.TrimSuffix(to, c.names[0])
		}
		cmd := c.globus(append(words, from, to)...)
		cmd.Env = append(cmd.Env, "GLOBUS_REMOTE_SSHFTP="+c.Path("pool01_home/.globus/sshftp"))
		if c.Pool.SiteIP != "" {
			cmd.Env = append(cmd.Env, "GLOBUS_FTP_CLIENT_DATA_IP="+c.Pool.SiteIP)
		}
		run(c.b, cmd)
	})
}

// rawTCP moves the files over one connection each, by sendfile and plain writes,
// with no login, checksum or fsync.
func (c *course) rawTCP() side {
	listener, err := net.Listen("tcp", c.IP(200)+":0")
	testutil.Must(c.b, err)
	c.b.Cleanup(func() { listener.Close() })
	buffer := make([]byte, 256<<10)
	return side{name: "raw TCP", check: c.check, run: func() {
		for _, name := range c.names {
			from, to := c.ends(name, "", "")
			source, err := os.Open(from)
			testutil.Must(c.b, err)
			target, err := os.Create(to)
			testutil.Must(c.b, err)
			out, err := net.Dial("tcp", listener.Addr().String())
			testutil.Must(c.b, err)
			in, err := listener.Accept()
			testutil.Must(c.b, err)
			go func() {
				_, _ = io.Copy(out, source) // check would notice
				out.Close()
				source.Close()
			}()
			_, err = io.CopyBuffer(struct{ io.Writer }{target}, struct{ io.Reader }{in}, buffer)
			testutil.Must(c.b, err)
			in.Close()
			target.Close()
		}
	}}
}

func (c *course) dd() side {
	return side{name: "`dd conv=fsync`", check: c.check, run: func() {
		from, to := c.ends(c.names[0], "", "")
		run(c.b, exec.Command("dd", "if="+from, "of="+to, "bs=1M", "conv=fsync"))
	}}
}
