package test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gridms/test/site"
)

// copiers are the programs that reach the archive by scp or SFTP.
var copiers = []string{"scp", "scp -O", "sftp", "rclone"}

// A copier is one of those programs, logged in as a client.
type copier struct {
	t       *testing.T
	program string
	site    *site.Site
	client  site.Client
}

// startCopying starts a site on which lofar has a directory, and the pool one for
// what comes back.
func startCopying(t *testing.T, o site.Options) (*site.Site, site.Client) {
	t.Helper()
	s, lofar := start(t, o)
	must(t, os.MkdirAll(s.Archive("lofar").Path, 0o755))
	must(t, os.MkdirAll(s.Pool.File("back").Path, 0o755))
	return s, lofar
}

// withEachCopier runs a scenario once for each program, one after the other.
func withEachCopier(t *testing.T, s *site.Site, client site.Client, scenario func(t *testing.T, c copier, name string)) {
	for _, program := range copiers {
		t.Run(program, func(t *testing.T) {
			scenario(t, copier{t, program, s, client}, strings.ReplaceAll(program, " ", ""))
		})
	}
}

func (c copier) put(from, to site.File, flags ...string) *site.Process {
	return c.start("put", from.Path, to.Path, flags)
}

func (c copier) get(from, to site.File, flags ...string) *site.Process {
	return c.start("get", from.Path, to.Path, flags)
}

// start takes scp's flags -r and -p, and gives each program its own.
func (c copier) start(verb, from, to string, flags []string) *site.Process {
	c.t.Helper()
	words := strings.Fields(c.program)
	site.Need(c.t, words[0])
	remote := map[string]*string{"put": &to, "get": &from}[verb]
	switch words[0] {
	case "sftp":
		return c.batch(fmt.Sprintf("%s %s %q %q", verb, strings.Join(flags, " "), from, to))
	case "rclone":
		*remote = ":sftp:" + *remote
		return c.rclone("copyto", "--ignore-times", from, to)
	default:
		*remote = "dm:" + *remote
		return site.Spawn(c.t, exec.Command("scp", slices.Concat(words[1:], c.client.Options(), flags, []string{from, to})...))
	}
}

// batch runs sftp, which stops at the first line that fails.
func (c copier) batch(lines ...string) *site.Process {
	cmd := exec.Command(site.Need(c.t, "sftp"), append(c.client.Options(), "-b", "-", "dm")...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	return site.Spawn(c.t, cmd)
}

// rclone has its own SSH client, so it is given what ssh would make of the options.
func (c copier) rclone(args ...string) *site.Process {
	option := func(name string) string {
		options := c.client.Options()
		at := slices.IndexFunc(options, func(o string) bool { return strings.HasPrefix(o, "-o"+name+"=") })
		return strings.TrimPrefix(options[at], "-o"+name+"=")
	}
	hostKey, err := os.ReadFile(c.site.Path("host_key.pub"))
	must(c.t, err)
	known := c.t.TempDir() + "/known_hosts"
	host, port := option("HostName"), option("Port")
	must(c.t, os.WriteFile(known, fmt.Appendf(nil, "[%s]:%s %s", host, port, hostKey), 0o600))
	return site.Spawn(c.t, exec.Command(site.Need(c.t, "rclone"), append(args,
		"--config", "", "--retries", "1", "--low-level-retries", "1", "--sftp-host", host, "--sftp-port", port,
		"--sftp-user", option("User"), "--sftp-key-file", c.site.Key("lofar"), "--sftp-known-hosts-file", known)...))
}

// wantFailure waits for a program that must fail, and say these phrases.
func wantFailure(t *testing.T, p *site.Process, phrases ...string) {
	t.Helper()
	r := p.Wait()
	if r.Exit == 0 {
		t.Fatalf("want a failure from %v", r)
	}
	r.Want(r.Exit, phrases...)
}

// throughLink returns a client whose connections can be frozen and cut.
func throughLink(t *testing.T, s *site.Site, c site.Client) (site.Client, *site.Link) {
	link := site.NewLink(t, s.IP(1)+":0", s.DM.SSH)
	host, port, _ := net.SplitHostPort(s.DM.SSH)
	_, linkPort, _ := net.SplitHostPort(link.Address)
	return c.With("-oPort="+linkPort, fmt.Sprintf("-oHostKeyAlias=[%s]:%s", host, port)), link
}

// awaitJobs waits until n jobs are in this state, and returns them.
func awaitJobs(t *testing.T, c site.Client, n int, state string) (jobs []site.Job) {
	t.Helper()
	site.Until(t, fmt.Sprintf("%d jobs are %s", n, state), func() bool {
		jobs = c.Jobs("--state", state)
		return len(jobs) == n
	})
	return jobs
}
