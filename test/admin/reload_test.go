package admin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// A manyPools is a site of three DMs and 48 pools, whose config is written out as an administrator
// would write it. The pools are directories behind one sshd.
type manyPools struct {
	*site.Site
	t *testing.T
}

const (
	manyPoolsConfig = `include = ["conf.d/*.toml"]
node = [
$NODES]
[cluster]
secret_file = "cluster.key"
[gateway]
host_keys = ["host_key"]
[web]
password_file = "web_password"
[disk]
root = "archive"
keep_free = 0
[mover]
identity = "mover_key"
known_hosts = "pool_hosts"
`
	manyPoolsTables = `[[fes]]
name = "pool[01-48]"
address = "$ADDRESS"
login = "$LOGIN"
paths = ["$POOLS/{name}"]

[[user]]
name = "ops"
authorized_keys = "keys/ops.pub"
role = "admin"
fes = ["pool*"]

[[user]]
name = "lofar"
authorized_keys = "keys/lofar.pub"
paths = ["archive/lofar"]
fes = ["pool*"]
fes_paths = ["/"]
`
)

func startManyPools(t *testing.T) manyPools {
	t.Parallel()
	s := manyPools{site.New(t, site.Options{DMs: 3, Plain: true}), t}
	var nodes string
	for _, dm := range s.DMs {
		nodes += fmt.Sprintf("  {name = %q, ssh = %q, peer = %q, http = %q, state_dir = %q},\n", dm.Name, dm.SSH, dm.Peer, dm.HTTP, dm.StateDir)
	}
	fill := strings.NewReplacer("$NODES", nodes, "$ADDRESS", s.Pool.Address, "$LOGIN", s.Pool.Login, "$POOLS", s.Pool.Dir).Replace
	testutil.Must(t, os.Mkdir(s.Path("conf.d"), 0o700))
	s.write("gridms.toml", fill(manyPoolsConfig))
	s.write("conf.d/site.toml", fill(manyPoolsTables))
	s.write("pool_hosts", s.read("known_hosts"))
	for _, dm := range s.DMs {
		dm.Launch()
	}
	site.Leader(s.DMs...)
	return s
}

func (s manyPools) read(name string) string { return string(testutil.Value(os.ReadFile(s.Path(name)))) }

func (s manyPools) write(name, text string) {
	testutil.Must(s.t, os.WriteFile(s.Path(name), []byte(text), 0o600))
}

// edit replaces some text in a file, and returns a function that undoes it.
func (s manyPools) edit(name, old, text string) (undo func()) {
	before := s.read(name)
	s.write(name, strings.Replace(before, old, text, 1))
	return func() { s.write(name, before) }
}

func (s manyPools) revoke(user string) (undo func()) { return s.edit("keys/"+user+".pub", "", "#") }

func (s manyPools) reload() site.Result { return s.As("ops").Run("reload") }

// store stores a new file from a pool, through a DM.
func (s manyPools) store(dm *site.DM, pool string) site.Result {
	name := pool + "/" + dm.Name
	source := s.Pool.File(name).Write([]byte(name))
	return s.As("lofar").On(dm).Run("store", pool+":"+source.Path, name)
}

// problems returns the kinds of problem that the first DM shows now. It leaves out the
// refused logins that follow from revoking a key.
func (s manyPools) problems() string {
	type status struct {
		Health struct{ Problems []struct{ Kind string } }
	}
	var kinds []string
	for _, p := range site.JSON[status](s.As("ops").Run("status", "--json").Want(0))[0].Health.Problems {
		if p.Kind != "fes_refused" {
			kinds = append(kinds, p.Kind)
		}
	}
	return strings.Join(slices.Compact(kinds), " ")
}

// awaitProblem waits until the metrics of every DM show this kind of problem.
func (s manyPools) awaitProblem(kind string) {
	for _, dm := range s.DMs {
		testutil.Until(s.t, dm.Name+" shows "+kind, func() bool {
			return dm.Metrics()[`gridms_cluster_problem{kind="`+kind+`",severity="warning"}`] == 1
		})
	}
}

func TestOneCommandReloadsEveryDM(t *testing.T) {
	s := startManyPools(t)
	dm1, dm2, dm3 := s.DMs[0], s.DMs[1], s.DMs[2]
	ops, lofar := s.As("ops"), s.As("lofar")

	t.Log("48 pools take under 40 lines")
	if lines := strings.Count(s.read("gridms.toml")+s.read("conf.d/site.toml"), "\n"); lines >= 40 {
		t.Errorf("the config has %d lines", lines)
	}
	s.store(dm1, "pool48").Want(0)
	lofar.Run("store", "pool47:"+s.Pool.File("pool48/dm1").Path, "other").Want(6)
	s.store(dm1, "pool49").Want(2, "pool49")
	lofar.Run("reload").Want(6)

	t.Log("a pool is added")
	s.edit("conf.d/site.toml", "01-48", "01-49")
	s.reload().Want(0, "dm1 has reloaded", "dm2 has reloaded", "dm3 has reloaded")
	for _, dm := range s.DMs {
		s.store(dm, "pool49").Want(0)
	}
	site.AwaitAudit(t, dm1.StateDir+"/audit-durable.jsonl", "event", "act", "act", "reload", "user", "ops", "outcome", "done")

	t.Log("a key is revoked: its connections close, and its jobs stay")
	held := lofar.Submit("verify", "--hold", "pool48/dm1")
	waiter := site.Spawn(t, lofar.On(dm3).Command(fmt.Sprint("echo waiting; wait ", held)))
	testutil.Until(t, "the client is logged in", func() bool { return waiter.Stdout() != "" })
	restore := s.revoke("lofar")
	s.reload().Want(0)
	for _, dm := range s.DMs {
		lofar.On(dm).Run("jobs").Want(255, "Permission denied")
	}
	waiter.Wait().Want(255)
	testutil.Equal(t, "the job's state", ops.Job(held).State, "held")
	testutil.Equal(t, "the problems", s.problems(), "")

	t.Log("a changed key that only one DM has read is a problem")
	restore()
	dm2.Signal(syscall.SIGHUP)
	s.awaitProblem("configs_differ")
	ops.Run("status").Want(0, "PROBLEM", "different configs or keys (dm1, dm3: ")
	s.reload().Want(0)
	testutil.Equal(t, "the problems", s.problems(), "")
	dm1.Tool("check").Want(1, "digest "+dm1.Nodes()[2].Digest) // most of the pools' directories are missing

	t.Log("so is a SIGHUP with a bad file")
	mend := s.edit("conf.d/site.toml", "login", "logn")
	dm2.Signal(syscall.SIGHUP)
	s.awaitProblem("reload_failed")
	ops.Run("status").Want(0, "PROBLEM", "dm2 could not reload")
	ops.Run("nodes", "--json").Want(0, "conf.d/site.toml, line 4")
	if lofar.Run("nodes", "--json").Want(0).Says("conf.d") {
		t.Error("a client sees the config's error")
	}
	testutil.Equal(t, "the metric of dm2", dm2.Metrics()["gridms_dm_reload_ok"], 0)
	s.reload().Want(1, `site.toml, line 4: unknown key "logn"`, "dm3: the same as dm1", "dm1, dm2, dm3 did not reload")
	mend()
	s.reload().Want(0)
	testutil.Equal(t, "the problems", s.problems(), "")
	testutil.Equal(t, "the metric of dm2", dm2.Metrics()["gridms_dm_reload_ok"], 1)

	t.Log("an overwritten secret fails the whole reload")
	undo := s.edit("cluster.key", "", "new")
	restore = s.revoke("lofar")
	s.reload().Want(1, "cluster.secret_file", "overwritten", "dm1, dm2, dm3 did not reload")
	lofar.Run("jobs").Want(0)
	undo()
	restore()

	t.Log("a change that needs a restart is named")
	undo = s.edit("gridms.toml", "keep_free = 0", "keep_free = 1")
	s.reload().Want(0, "restart it to apply [disk]")
	ops.Run("nodes").Want(0, "*")
	undo()

	t.Log("an admin who revokes their own key still reaches every DM")
	restore = s.revoke("ops")
	s.reload()
	for _, dm := range s.DMs {
		testutil.Until(t, dm.Name+" refuses the key", func() bool { return ops.On(dm).Run("jobs").Says("Permission denied") })
	}
	restore()
	site.Spawn(t, exec.Command(site.Program(t, "gridms"), "--config", os.DevNull, "--socket", dm1.StateDir+"/gridms.sock", "reload")).Wait().Want(0)

	t.Log("a DM that is down is named, and the others reload")
	dm3.Kill()
	s.revoke("lofar")
	ops.Run("reload", "--json").Want(1, `{"node":"dm2","reloaded":true`, `{"node":"dm3","reloaded":false`, "dm3 did not reload")
	lofar.On(dm2).Run("jobs").Want(255, "Permission denied")

	t.Log("DMs that read different files fail the command, and it needs no quorum")
	dm3.LaunchWith(dm3.OwnConfig("queue.retries = 1"))
	dm3.Ready()
	s.reload().Want(1, "different configs or keys (dm1, dm2: ")
	dm2.Kill()
	dm3.Kill()
	s.reload().Want(1, "dm1 has reloaded", "dm2, dm3 did not reload")
}

// A FIFO without a writer stands in for a hung file system: opening it blocks.
func TestFilesThatHangStopOnlyTheReload(t *testing.T) {
	s := startManyPools(t)
	hosts := s.read("pool_hosts")
	testutil.Must(t, errors.Join(os.Remove(s.Path("pool_hosts")), syscall.Mkfifo(s.Path("pool_hosts"), 0o600), syscall.Mkfifo(s.Path("conf.d/hung.toml"), 0o600)))

	reload := s.As("ops").Start("reload")
	check := site.Spawn(t, exec.Command(site.Program(t, "gridmsd"), "check", "--config", s.ConfigFile(), "--node", s.DM.Name))
	s.store(s.DM, "pool01").Want(0)
	reload.Wait().Want(1, "hung mount", "dm1, dm2, dm3 did not reload")
	check.Wait().Want(1, "hung mount")
	testutil.Equal(t, "the problems", s.problems(), "reload_failed")

	testutil.Must(t, errors.Join(os.Remove(s.Path("pool_hosts")), os.Remove(s.Path("conf.d/hung.toml"))))
	s.write("pool_hosts", hosts)
	s.reload().Want(0)
	testutil.Equal(t, "the problems", s.problems(), "")
	s.DM.Stop() // while its first reads still hang
	s.DM.AwaitLog("msg=stopped")
}
