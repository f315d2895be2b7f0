package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/mover/gridftp"
	"gridms/test/site"
)

// globusHost is the address from which the kernel opens connections on loopback.
// globus-url-copy cannot be told another, so its ssh must come from there too.
const globusHost = "127.0.0.1"

// A globus runs programs for which both ssh and sshftp:// lead to one server.
type globus struct {
	t    testing.TB
	wrap func(words ...string) *exec.Cmd
	ip   string // that the client names in PORT
}

func newGlobus(t testing.TB, c site.Client) globus {
	t.Helper()
	return globus{t, site.Globus(t, c.Options()), globusHost}
}

func (g globus) command(words ...string) *exec.Cmd {
	cmd := g.wrap(words...)
	cmd.Env = append(cmd.Env, "GLOBUS_FTP_CLIENT_DATA_IP="+g.ip)
	return cmd
}

// start runs globus-url-copy with these flags and then these URLs.
func (g globus) start(flags string, urls ...string) *site.Process {
	g.t.Helper()
	return site.Spawn(g.t, g.command(append(strings.Fields("globus-url-copy "+flags), urls...)...))
}

func (g globus) copy(flags string, urls ...string) site.Result {
	g.t.Helper()
	return g.start(flags, urls...).Wait()
}

// pipe uploads a file in such a way that the client cannot announce its size.
func (g globus) pipe(flags string, from, to site.File) site.Result {
	g.t.Helper()
	return site.Spawn(g.t, g.command("sh", "-c", `cat "$0" | globus-url-copy `+flags+` - "$1"`, from.Path, sshftpURL(to))).Wait()
}

func fileURL(f site.File) string   { return "file://" + strings.ReplaceAll(f.Path, " ", "%20") }
func sshftpURL(f site.File) string { return "sshftp://dm" + strings.ReplaceAll(f.Path, " ", "%20") }

// startGlobus starts a site on which lofar has a directory, and calls from globusHost.
func startGlobus(t *testing.T, o site.Options) (*site.Site, site.Client, globus) {
	t.Helper()
	s, lofar := start(t, o)
	must(t, os.MkdirAll(s.Archive("lofar").Path, 0o755))
	must(t, os.MkdirAll(s.Pool.File("back").Path, 0o755))
	lofar = lofar.From(globusHost)
	return s, lofar, newGlobus(t, lofar)
}

// An ftp is a GridFTP session over the real ssh, for what globus-url-copy would
// never send, or not at a chosen moment.
type ftp struct {
	t       *testing.T
	ssh     *site.Process
	stdin   io.WriteCloser
	replies *gridftp.Reader
}

func dialFTP(t *testing.T, c site.Client) *ftp {
	t.Helper()
	cmd := c.Command("/etc/grid-security/sshftp")
	cmd.Stdin = nil
	stdin, err := cmd.StdinPipe()
	must(t, err)
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { r.Close() })
	must(t, r.SetReadDeadline(time.Now().Add(site.Patience)))
	cmd.Stdout = w
	f := &ftp{t, site.Spawn(t, cmd), stdin, gridftp.NewReader(r)}
	w.Close()
	f.want(220)
	return f
}

func (f *ftp) send(format string, args ...any) {
	f.t.Helper()
	_, err := fmt.Fprintf(f.stdin, format+"\r\n", args...)
	must(f.t, err)
}

// want reads past any markers to the next reply, which must have this code and
// hold these phrases.
func (f *ftp) want(code int, phrases ...string) gridftp.Reply {
	f.t.Helper()
	for {
		reply, err := f.replies.Reply()
		if err != nil {
			f.t.Fatalf("want %d, got %v; ssh says %q", code, err, f.ssh.Stderr())
		}
		if reply.Code == 112 && code != 112 {
			continue
		}
		for _, phrase := range append(phrases, "") {
			if reply.Code != code || !strings.Contains(string(reply.Bytes()), phrase) {
				f.t.Fatalf("want %d with %q, got %s", code, phrase, reply.Bytes())
			}
		}
		return reply
	}
}

func (f *ftp) do(code int, format string, args ...any) gridftp.Reply {
	f.t.Helper()
	f.send(format, args...)
	return f.want(code)
}

func (f *ftp) passive() netip.AddrPort {
	f.t.Helper()
	_, text, _ := strings.Cut(f.do(227, "PASV").Text, "(")
	at, err := gridftp.ParseAddress(strings.TrimSuffix(text, ")"))
	must(f.t, err)
	return at
}

// connect opens a data connection from a loopback address, and sends these bytes.
func (f *ftp) connect(from string, to netip.AddrPort, data ...[]byte) *net.TCPConn {
	f.t.Helper()
	conn, err := new(net.Dialer).DialTCP(f.t.Context(), "tcp", netip.AddrPortFrom(netip.MustParseAddr(from), 0), to)
	must(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	must(f.t, conn.SetDeadline(time.Now().Add(site.Patience)))
	for _, p := range data {
		_, err := conn.Write(p)
		must(f.t, err)
	}
	return conn
}

// lines runs a listing in stream mode.
func (f *ftp) lines(format string, args ...any) (lines []string) {
	f.t.Helper()
	conn := f.connect(globusHost, f.passive())
	f.do(150, format, args...)
	for in := bufio.NewScanner(conn); in.Scan(); {
		lines = append(lines, in.Text())
	}
	f.want(226)
	return lines
}

// ftpBlock returns a block of mode E.
func ftpBlock(flags gridftp.Flags, offset int, data string) []byte {
	b := make([]byte, gridftp.HeaderSize)
	gridftp.Header{Flags: flags, Length: uint64(len(data)), Offset: uint64(offset)}.Put(b)
	return slices.Concat(b, []byte(data))
}
