package test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gridms/test/site"
)

// A dcachePool drives gridms-dcache as a dCache pool drives its HSM script. Its
// methods may be called from any goroutine, but for those that say "want".
type dcachePool struct {
	t       testing.TB
	site    *site.Site
	fes     *site.FES
	script  string
	options []string
	delay   time.Duration // p:delay
	slots   chan struct{} // c:puts and c:gets
}

const (
	inProgress = 72
	terminated = 128 + int(syscall.SIGTERM)
)

// newPool is "hsm create osm sara" on the first FES node. Later options win.
func newPool(t testing.TB, s *site.Site, options ...string) dcachePool {
	var dms []string
	for _, dm := range s.DMs {
		dms = append(dms, dm.SSH)
	}
	p := dcachePool{t: t, site: s, fes: s.Pool, script: site.Shipped(t, "gridms-dcache"), delay: 100 * time.Millisecond, slots: make(chan struct{}, 24)}
	return p.with("-dm="+strings.Join(dms, ","), "-user=lofar", "-identity="+s.Key("lofar"), "-knownHosts="+s.KnownHosts(),
		"-hsmBase="+s.Archive("lofar/dcache").Path, "-hsmInstance=sara", "-fes="+s.Pool.Name, "-timeout=1m",
		"-config="+os.DevNull, "-someSiteOption=1", "-verbose").with(options...)
}

func (p dcachePool) with(options ...string) dcachePool {
	p.options = slices.Concat(p.options, options)
	return p
}

// withConfig gives the script a client.toml, in which $ROOT is the shared disk.
func (p dcachePool) withConfig(text string) dcachePool {
	file := p.t.TempDir() + "/client.toml"
	must(p.t, os.WriteFile(file, []byte(strings.ReplaceAll(text, "$ROOT", p.site.Root)), 0o600))
	return p.with("-config=" + file)
}

// A dcacheFile is what dCache's name space knows of a file.
type dcacheFile struct {
	pnfsid, store, group string
	data                 []byte
	keys                 string // the middle of its storage info
	uris                 []string

	replica, archived site.File
}

// file returns a file that is not yet anywhere.
func (p dcachePool) file(name string, size int) *dcacheFile {
	digest := sha256.Sum256([]byte(name))
	f := &dcacheFile{pnfsid: fmt.Sprintf("0000%X", digest[:16]), store: "lofar", group: "raw", data: site.Data(name, size)}
	f.keys = "path=/pnfs/" + name + ";uid=1000;flag-c=1:" + site.Sum(f.data) + ";"
	f.replica, f.archived = p.fes.File("data/"+f.pnfsid), p.site.Archive("lofar/dcache/lofar/raw/"+f.pnfsid)
	return f
}

// precious returns a file that is only in the pool.
func (p dcachePool) precious(name string, size int) *dcacheFile {
	f := p.file(name, size)
	f.replica.Write(f.data)
	return f
}

// flushed returns a file that is only in the archive.
func (p dcachePool) flushed(name string, size int) *dcacheFile {
	p.t.Helper()
	f := p.precious(name, size)
	p.flush(p.t.Context(), f).want(0)
	must(p.t, os.Remove(f.replica.Path))
	return f
}

func (f *dcacheFile) args(operation string) []string {
	info := fmt.Sprintf("size=%d;new=false;stored=%t;sClass=%s:%s;cClass=-;hsm=osm;accessLatency=NEARLINE;retentionPolicy=CUSTODIAL;%s",
		len(f.data), f.uris != nil, f.store, f.group, f.keys)
	var uris []string
	for _, uri := range f.uris {
		info += uri + ";"
		if u, err := url.Parse(uri); err == nil && u.Scheme == "osm" && u.Host == "sara" && operation == "get" {
			uris = append(uris, "-uri="+uri)
		}
	}
	info += fmt.Sprintf("store=%s;group=%s;bfid=<Unknown>;", f.store, f.group)
	return append([]string{operation, f.pnfsid, f.replica.Path, "-si=" + info}, uris...)
}

// A scriptRun is how one run of the script ended.
type scriptRun struct {
	t              testing.TB
	args           []string
	exit           int // as Java tells it: 128 + n after a signal
	stdout, stderr string
	cpu            time.Duration
}

func (r scriptRun) String() string {
	return fmt.Sprintf("%q\nexit %d\nstdout: %s\nstderr: %s", r.args, r.exit, r.stdout, r.stderr)
}

func (r scriptRun) want(exit int, phrases ...string) scriptRun {
	r.t.Helper()
	if r.exit != exit || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(r.stderr, p) }) {
		r.t.Fatalf("want exit %d and %q from %v", exit, phrases, r)
	}
	return r
}

// errKill, as the cause of a context, ends the script without warning.
var errKill = errors.New("SIGKILL")

// once runs the script with no shell and no input, until it has ended and closed
// both its streams. When ctx ends, the script loses its pipes and gets SIGTERM,
// and 15 s later SIGKILL.
func (p dcachePool) once(ctx context.Context, args ...string) scriptRun {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	r := scriptRun{t: p.t, args: args, exit: -1}
	ctx, cancel := context.WithTimeout(ctx, site.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.script, slices.Concat(args, p.options)...)
	cmd.Env = []string{}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	cmd.WaitDelay = 15 * time.Second
	cmd.Cancel = func() error {
		if errors.Is(context.Cause(ctx), errKill) {
			return cmd.Process.Kill()
		}
		return errors.Join(cmd.Process.Signal(syscall.SIGTERM), stdout.Close(), stderr.Close())
	}
	if err := errors.Join(errIn, errOut, errErr, cmd.Start()); err != nil {
		r.stderr = err.Error()
		return r
	}
	stdin.Close()
	var reading sync.WaitGroup
	reading.Go(func() { r.stdout = firstLines(stdout) })
	reading.Go(func() { r.stderr = firstLines(stderr) })
	reading.Wait()
	cmd.Wait()

	r.exit, r.cpu = cmd.ProcessState.ExitCode(), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		r.exit = 128 + int(status.Signal())
	}
	if slices.Contains([]int{41, 42, 43, 204, 210}, r.exit) {
		p.t.Errorf("dCache would disable the pool, or take a failure for success, after %v", r)
	}
	if r.stdout != "" && args[0] != "put" || r.stdout != "" && r.exit != 0 && ctx.Err() == nil {
		p.t.Errorf("want nothing on stdout from %v", r)
	}
	return r
}

func firstLines(r io.Reader) (text string) {
	lines := bufio.NewScanner(r)
	for n := 0; lines.Scan(); n++ {
		if n < 200 {
			text += lines.Text() + "\n"
		}
	}
	return text
}

// run repeats the script for as long as it says 72. As in dCache, it is not told
// of a cancel between two polls.
func (p dcachePool) run(ctx context.Context, args ...string) scriptRun {
	for deadline := time.Now().Add(2 * site.Patience); ; {
		r := p.once(ctx, args...)
		if r.exit != inProgress || time.Now().After(deadline) {
			return r
		}
		select {
		case <-time.After(p.delay):
		case <-ctx.Done():
			return r
		}
	}
}

// flush takes every line that put prints for a location of the file.
func (p dcachePool) flush(ctx context.Context, f *dcacheFile) scriptRun {
	r := p.run(ctx, f.args("put")...)
	if r.exit != 0 {
		return r
	}
	f.uris = strings.Fields(r.stdout)
	if u, err := url.Parse(strings.TrimSpace(r.stdout)); err != nil || len(f.uris) != 1 || u.Scheme != "osm" || u.Host != "sara" {
		p.t.Errorf("want one URI of this HSM from %v", r)
	}
	if !f.archived.Holds(f.data) {
		p.t.Errorf("the pool would now drop its copy, but %v does not hold the file after %v", f.archived, r)
	}
	return r
}

// stage checks the file and takes away its checksum. After a failure dCache would
// delete the file; here it stays, so that a test can see what the script left.
func (p dcachePool) stage(ctx context.Context, f *dcacheFile) scriptRun {
	r := p.run(ctx, f.args("get")...)
	if r.exit != 0 {
		return r
	}
	if !f.replica.Holds(f.data) {
		p.t.Errorf("%v does not hold the file after %v", f.replica, r)
	}
	sum, err := os.ReadFile(f.replica.Path + ".crcval")
	if err != nil || string(sum) != site.Sum(f.data)+"\n" {
		p.t.Errorf("the .crcval holds %q (%v) after %v", sum, err, r)
	}
	os.Remove(f.replica.Path + ".crcval")
	return r
}

func (p dcachePool) remove(ctx context.Context, uri string) scriptRun {
	return p.run(ctx, "remove", "-uri="+uri)
}

// A scriptCall is an operation that runs beside the test.
type scriptCall struct {
	wait   func() scriptRun
	cancel context.CancelCauseFunc
}

func (p dcachePool) begin(operation func(context.Context, *dcacheFile) scriptRun, f *dcacheFile) scriptCall {
	ctx, cancel := context.WithCancelCause(p.t.Context())
	ended := make(chan scriptRun, 1)
	go func() { ended <- operation(ctx, f) }()
	call := scriptCall{sync.OnceValue(func() scriptRun { return <-ended }), cancel}
	p.t.Cleanup(func() { call.wait() })
	return call
}

// wantOnly checks that the pool holds these files, and nothing else.
func (p dcachePool) wantOnly(files ...*dcacheFile) {
	p.t.Helper()
	p.site.Settle()
	for _, f := range files {
		f.replica.Want(f.data)
	}
	if found := filesBelow(p.t, p.fes.Dir); len(found) != len(files) {
		p.t.Fatalf("the pool holds %d files, want %d: %.500q", len(found), len(files), strings.Join(found, " "))
	}
}
