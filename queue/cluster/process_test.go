package cluster

import (
	"encoding/json"
	"flag"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A child is a member in a process of its own, which can really be killed.
type child struct {
	Name, Node, Dir string
	Secret          []byte
	Members         []Member
	SnapshotEvery   uint64
	KillAt          string
}

const childVariable = "GRIDMS_TEST_MEMBER"

func TestMain(m *testing.M) {
	if text := os.Getenv(childVariable); text != "" {
		runChild(text)
		return
	}
	// The scenarios mostly wait for timeouts, so more fit than there are cores.
	if err := flag.Set("test.parallel", "3"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func runChild(text string) {
	var c child
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		log.Fatal(err)
	}
	_, err := Open(Config{
		Name: c.Name, Node: c.Node, Dir: c.Dir, Secret: c.Secret, Members: c.Members,
		SnapshotEvery: c.SnapshotEvery, ElectionTimeout: testTimeout,
		Hook: func(step string) error {
			if step == c.KillAt {
				return syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
			return nil
		},
	}, openList(c.Dir+".list"))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // until the parent has gone
}

// spawn runs d in a child, and returns it with a test for its death by SIGKILL.
func (d *dm) spawn(killAt string) (process *os.Process, killed func() bool) {
	cfg := d.cfg
	text, err := json.Marshal(child{cfg.Name, cfg.Node, cfg.Dir, cfg.Secret, cfg.Members, cfg.SnapshotEvery, killAt})
	must(d.t, err)
	cmd := exec.CommandContext(d.t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(text)), &d.logs
	_, err = cmd.StdinPipe()
	must(d.t, err)
	must(d.t, cmd.Start())
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	d.t.Cleanup(func() { <-done })
	return cmd.Process, func() bool {
		select {
		case <-done:
			return cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
		default:
			return false
		}
	}
}

func TestKillDuringASnapshotLeavesReplicasEqual(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"snapshot.take", "snapshot.persist", "snapshot.restore"} {
		t.Run(step, func(t *testing.T) {
			s := newSite(t, 3).snapshotEvery(10)
			victim := s.dms[2]
			victim.list = openList(victim.cfg.Dir + ".list")
			s.start()
			items := victim.put("a")
			victim.stop()
			s.leader().compacted()

			_, killed := victim.spawn(step)
			eventually(t, "it is killed", func() bool {
				items = append(items, s.dms[0].put(numbered("b", 2)...)...)
				return killed()
			})
			victim.list = openList(victim.cfg.Dir + ".list")
			victim.start()
			s.equal(items...)
			victim.stop()
			if left, _ := filepath.Glob(filepath.Join(victim.cfg.Dir, snapshotsDir, "*.tmp")); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestStoppedLeaderHoldsNobodyUp(t *testing.T) {
	s := newSite(t, 3)
	d := s.dms[0]
	process, _ := s.dms[2].spawn("")
	d.start()
	s.dms[1].start()
	d.put("a")
	eventually(t, "dm3 leads", func() bool { return d.HandOver(within(t, patience), "dm3") == nil })
	must(t, process.Signal(syscall.SIGSTOP))
	// Less than a call's own time limit: it is the election that ends the wait.
	_, err := d.Propose(within(t, callTimeout-time.Second), make([]byte, 200<<10))
	must(t, err)
	must(t, process.Signal(syscall.SIGCONT))
	eventually(t, "dm3 has caught up", func() bool {
		h, err := d.hello(t.Context(), d.locate("dm3/"))
		return err == nil && h.Applied == d.Index()
	})
}
