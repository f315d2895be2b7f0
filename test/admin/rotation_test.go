package admin

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// A rotation is a site of three DMs under load, on which a test follows docs/keys.md.
type rotation struct {
	keyDir
	site   *site.Site
	manual string
	stored [3]atomic.Int64 // by the client of each DM
}

// startLoad stores files through every DM until stop is called. No client has another DM to fall back on.
func (r *rotation) startLoad() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var clients sync.WaitGroup
	for i, dm := range r.site.DMs {
		gridms := r.site.Failover("lofar", testutil.Timeout, dm)
		clients.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				name := fmt.Sprint(dm.Name, "-", n)
				source := r.site.Pool.File(name).Write([]byte(name))
				result := gridms.Run(r.t.Context(), "store", source, name, "--adler32", site.Sum([]byte(name)))
				if result.Exit != 0 || !r.site.Archive("lofar/"+name).Holds([]byte(name)) {
					r.t.Errorf("a store failed: %v", result)
				}
				r.stored[i].Add(1)
			}
		})
	}
	stop = func() { cancel(); clients.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// awaitStores waits until each client has begun and finished a store.
func (r *rotation) awaitStores() {
	r.t.Helper()
	for i := range r.stored {
		goal := r.stored[i].Load() + 2
		testutil.Until(r.t, "stores go on", func() bool { return r.stored[i].Load() >= goal })
	}
	if r.t.Failed() {
		r.t.FailNow()
	}
}

// reload also ends the DMs' idle connections to the pool, so the next stores must log in again.
func (r *rotation) reload() {
	r.t.Helper()
	if said := r.site.As("ops").Run("reload").Want(0); said.Says("restart") {
		r.t.Fatalf("a step needs a restart: %v", said)
	}
	r.awaitStores()
}

// fromManual runs the manual's one command that matches pattern, after replacing each old word in it by the new one.
func (r *rotation) fromManual(pattern string, oldNew ...string) {
	r.t.Helper()
	commands := regexp.MustCompile(pattern).FindAllString(r.manual, -1)
	if len(commands) != 1 {
		r.t.Fatalf("the manual has %q for %s", commands, pattern)
	}
	r.run("sh", "-ec", strings.NewReplacer(oldNew...).Replace(commands[0])).Want(0)
}

// newKeyFromManual makes NAME.new, and returns the line of its .pub file.
func (r *rotation) newKeyFromManual(name string) string {
	r.fromManual(`ssh-keygen .* -f ` + name + `\.new`)
	return r.read(name + ".new.pub")
}

func (r *rotation) add(file, line string) { r.write(file, r.read(file)+line) }

func (r *rotation) deleteLines(file, publicKey string) {
	lines := regexp.MustCompile(`(?m)^.*` + regexp.QuoteMeta(strings.Fields(publicKey)[1]) + `.*\n`)
	if !lines.MatchString(r.read(file)) {
		r.t.Fatalf("%s lacks %s", file, publicKey)
	}
	r.write(file, lines.ReplaceAllString(r.read(file), ""))
}

func TestEveryKeyIsRotatedUnderLoadByTheManualsSteps(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{DMs: 3, Plain: true})
	r := &rotation{keyDir: keyDir{t, s.Dir}, site: s, manual: string(testutil.Value(os.ReadFile("../../docs/keys.md")))}
	r.write("sshd_authorized", r.read("mover_key.pub"))
	pool := r.startSSHD(s, "")
	r.write("pool_hosts", pin(pool.address, r.read("sshd_key.pub")))
	s.Configure(fmt.Sprintf("mover.known_hosts = 'pool_hosts'\n[[fes]]\nname = 'pool01'\naddress = %q", pool.address))
	testutil.Must(t, os.Rename(s.Key("lofar"), r.path("lofar_key")))
	testutil.Must(t, os.Symlink(r.path("lofar_key"), s.Key("lofar")))
	for _, dm := range s.DMs {
		dm.Launch()
	}
	for _, dm := range s.DMs {
		dm.Ready()
	}
	// This client waits through all rotations, and loses its connection with its key.
	held := s.Gridms("lofar", s.DMs, "store", s.Pool.File("held").Write([]byte("held")), "held", "--hold", "--name", "held")
	testutil.Until(t, "the job is held", func() bool { return len(s.As("ops").Jobs("--name", "held")) == 1 })
	stopLoad := r.startLoad()
	r.awaitStores()

	t.Log("the DMs' host key")
	old, fresh := r.read("host_key.pub"), r.newKeyFromManual("host_key")
	for _, dm := range s.DMs {
		r.add("known_hosts", pin(dm.SSH, fresh))
	}
	r.awaitStores()
	r.fromManual(`mv host_key\.new .* host_key\.pub`)
	r.reload()
	r.deleteLines("known_hosts", old)
	r.awaitStores()

	t.Log("a user's key")
	old, fresh = r.read("keys/lofar.pub"), r.newKeyFromManual("lofar_key")
	r.add("keys/lofar.pub", fresh)
	r.reload()
	r.write("lofar_key.pub", old)
	r.fromManual(`cp -p lofar_key .* mv \S+ lofar_key`)
	r.awaitStores()
	r.deleteLines("keys/lofar.pub", old)
	r.reload()
	r.ssh("lofar_key", "lofar", s.DMs[2].SSH, "true").Want(0)
	r.ssh("lofar_key.old", "lofar", s.DMs[2].SSH, "true").Want(255, "Permission denied")

	t.Log("the mover's key")
	old, fresh = r.read("mover_key.pub"), r.newKeyFromManual("mover_key")
	r.add("sshd_authorized", fresh)
	r.fromManual(`ssh -n .* true`, "known_hosts", "pool_hosts", "dcache@pool01", "ssh://"+s.Pool.Login+"@"+pool.address)
	r.fromManual(`cp -p mover_key .* mover_key\.pub`)
	r.reload()
	r.deleteLines("sshd_authorized", old)
	r.reload()

	t.Log("a pool's host key")
	old, fresh = r.read("sshd_key.pub"), r.newKey("sshd_key.new", "ecdsa")
	r.add("pool_hosts", pin(pool.address, fresh))
	r.reload()
	r.run("sh", "-ec", "rm sshd_key.pub; mv sshd_key.new sshd_key").Want(0)
	pool.reload()
	r.deleteLines("pool_hosts", old)
	r.reload()

	t.Log("the cluster secret")
	r.fromManual(`\(umask 077.*`)
	steps := regexp.MustCompile("(?m)^\\| \\d \\| `(.+?)` \\| (?:`(.+?)`|none) \\|$").FindAllStringSubmatch(r.manual, -1)
	testutil.Equal(t, "steps", len(steps), 3)
	configure := func(step []string) {
		s.Configure(fmt.Sprintf("[cluster]\nsecret_file = %s\nsecond_secret_file = %q", step[1], strings.Trim(step[2], `"`)))
	}
	configure(steps[2])
	s.As("ops").Run("reload").Want(1, "cluster.secret_file", "skipped", "a restart would cut this DM off")
	r.awaitStores()
	for _, step := range steps {
		configure(step)
		r.reload()
	}
	stopLoad()

	s.As("ops").Run("resume", "--name", "held").Want(0)
	held.Wait().Want(0)
	for _, dm := range s.DMs {
		if refusals := dm.Logged("refused a peer"); len(refusals) > 0 {
			t.Errorf("%s logged %s", dm.Name, refusals)
		}
	}

	t.Log("the new secret is the one in force")
	testutil.Must(t, os.Remove(r.path("cluster.key")))
	s.DMs[2].Restart()
	s.As("ops").On(s.DMs[2]).Run("reload").Want(0)
}
