package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gridms/etc"
	"gridms/queue/job"
)

func TestFormsOnlyWhenEveryListedDMIsUp(t *testing.T) {
	s := newSite(t, 3)
	s.dms[0].start()
	s.dms[1].start()
	s.dms[0].troubled("no answer from dm3")
	_, err := s.dms[0].Propose(within(t, 4*testTimeout), nil)
	says(t, err, "waiting to form the cluster")

	late := s.dms[2]
	listed := late.cfg.Members
	late.cfg.Members = listed[1:]
	late.start()
	s.dms[0].troubled("dm3 lists the DMs [dm2 dm3]")
	late.stop()
	late.cfg.Members = listed
	late.start()
	s.voting(3)
	s.equal(late.put("a")...)
	must(t, s.dms[0].Trouble())
}

func TestFounderDiesWhileForming(t *testing.T) {
	s := newSite(t, 3)
	var reached atomic.Bool
	founder := s.dms[0]
	founder.at("cluster.form", func() error { reached.Store(true); return errors.New("not yet") })
	for _, d := range s.dms {
		d.start()
	}
	eventually(t, "the log is begun", reached.Load)
	founder.stop()
	founder.hook.Store(nil)
	s.dms[1].wipe()
	s.dms[1].start()
	founder.start()
	s.voting(3)
	s.equal(founder.put("a")...)
}

func TestStrangersAreRefusedOnBothSides(t *testing.T) {
	for words, change := range map[string]func(*Config){
		"different cluster secret": func(c *Config) { c.Secret = []byte(strings.Repeat("x", 40)) },
		"its cluster name is":      func(c *Config) { c.Name = "other" },
	} {
		t.Run(words, func(t *testing.T) {
			s := newSite(t, 2)
			server, client := s.dms[0], s.dms[1]
			change(&client.cfg)
			server.cfg.Members = server.cfg.Members[:1] // so it calls nobody
			server.start()
			client.start()
			client.troubled(words)
			greet := func(from Config, m Member) error {
				_, err := Greet(t.Context(), from, m)
				return err
			}
			says(t, greet(client.cfg, server.cfg.Members[0]), words)
			must(t, greet(server.cfg, server.cfg.Members[0]))
			says(t, greet(server.cfg, Member{"dm7", server.address()}), "leads to dm1")
			for range 5 {
				if _, err := client.hello(t.Context(), client.locate("dm1/")); !errors.Is(err, errWrongSecret) {
					t.Fatalf("hello gave %v", err)
				}
			}
			for _, d := range s.dms {
				d.logged(words)
				if n := strings.Count(d.logs.String(), "refused a peer"); n != 1 {
					t.Errorf("%s logged the refusal %d times", d.cfg.Node, n)
				}
			}

			// A client that trusts the server gains nothing by it.
			trusting, err := newPeers(t.Context(), client.cfg, client.warnings)
			must(t, err)
			trusting.accepted = server.peers.Load().accepted
			c := &Cluster{cfg: client.Cluster.cfg, ctx: t.Context(), store: client.store}
			c.peers.Store(trusting)
			if _, err := c.hello(t.Context(), target{"dm1/", server.address()}); err == nil {
				t.Error("the server answered a stranger")
			}
		})
	}
}

func TestEmptyDMComesBackUnderItsOldName(t *testing.T) {
	s := newSite(t, 3).snapshotEvery(10).start()
	founder := s.dms[0]
	items := founder.put("a", "b")
	founder.wipe()
	s.leader().compacted()
	founder.start()
	s.voting(3)
	s.equal(items...)
}

func TestEmptyDMThatListsOnlyItselfDoesNotRunBesideItsCluster(t *testing.T) {
	s := newSite(t, 3).start()
	d := s.dms[0]
	d.wipe()
	d.cfg.Members = d.cfg.Members[:1]
	d.start()
	d.troubled("has started a cluster of its own")
	s.dms[1].put("a")
}

func TestDMThatCannotCatchUpGetsNoVote(t *testing.T) {
	s := newSite(t, 3).start()
	d := s.dms[2]
	d.put("a")
	d.wipe()
	d.list.fail = errors.New("broken")
	d.start()
	d.troubled("broken")
	_, err := d.Propose(t.Context(), nil)
	says(t, err, "broken")
	if etc.Sleep(t.Context(), 3*testTimeout); s.dms[0].Members()[2].Voter {
		t.Error("it votes")
	}
}

// An entry is on two of three DMs. One of them is wiped and the other is down,
// so the third must not be elected with the vote of the one that forgot.
func TestForgottenPromisesElectNobody(t *testing.T) {
	s := newSite(t, 3).start()
	leader, followers := s.roles()
	behind, wiped := followers[0], followers[1]
	behind.stop()
	leader.put("precious")
	leader.stop()
	wiped.wipe()
	wiped.start()
	behind.start()
	wiped.troubled("knows no leader")
	if _, err := behind.Propose(within(t, 8*testTimeout), []byte("usurper")); !errors.Is(err, errNoQuorum) {
		t.Fatalf("Propose gave %v", err)
	}
	leader.start()
	s.voting(3)
	s.equal("precious")
}

func TestOneGrowsToThreeAndMoves(t *testing.T) {
	s := newSite(t, 3)
	first, listed, secret := s.dms[0], s.dms[0].cfg.Members, s.dms[0].cfg.Secret
	first.cfg.Members, first.cfg.Secret = nil, nil
	first.start()
	first.put("a")
	first.stop()
	first.cfg.Members, first.cfg.Secret = listed[:1], secret
	first.start()

	ctx := within(t, patience)
	must(t, first.Add(ctx, listed[1]))
	if got := first.Members(); len(got) != 2 || got[1].Voter {
		t.Fatalf("before dm2 runs, the members are %v", got)
	}
	says(t, first.Add(ctx, Member{"dm4", listed[1].Address}), "is the address of dm2")
	first.put("b")
	s.dms[1].start()
	s.dms[2].start()
	s.voting(3)
	must(t, s.dms[1].Add(ctx, listed[2]))

	// dm1 does not list dm3, and learns its new address from dm3 itself.
	must(t, first.HandOver(ctx, "dm1"))
	moved := s.dms[2]
	moved.stop()
	moved.cfg.Members[2].Address = freeAddress(t)
	moved.start()
	s.equal(moved.put("c")[0], "a", "b")
	eventually(t, "all addresses are known", func() bool {
		return slices.EqualFunc(first.Members(), moved.cfg.Members, func(s MemberState, m Member) bool { return s == MemberState{m, true} })
	})

	first.stop()
	first.cfg.Secret = nil
	_, err := Open(first.cfg, first.list)
	says(t, err, "needs the cluster secret")
}

func TestRemovedDMStaysOutUntilItIsAdded(t *testing.T) {
	s := newSite(t, 3).start()
	gone, others := s.roles()
	ctx := within(t, patience)
	if err := gone.Remove(ctx, "dm9"); !errors.Is(err, job.ErrNotFound) {
		t.Errorf("removing a stranger gave %v", err)
	}
	must(t, gone.Remove(ctx, gone.cfg.Node))
	gone.stop()
	gone.start()
	gone.troubled("was removed")
	others[0].put("a")
	if members := others[0].Members(); len(members) != 2 {
		t.Fatalf("the members are %v", members)
	}
	must(t, others[0].Add(ctx, Member{gone.cfg.Node, gone.address()}))
	s.voting(3)
	s.equal("a")
}

func TestRemoveKeepsTheQuorum(t *testing.T) {
	s := newSite(t, 3).calm().start()
	leader, followers := s.roles()
	ctx := within(t, patience)
	followers[0].stop()
	says(t, leader.Remove(ctx, followers[1].cfg.Node), "no quorum")
	must(t, followers[1].Remove(ctx, followers[0].cfg.Node))
	must(t, leader.Remove(ctx, followers[1].cfg.Node))
	leader.put("a")
}

var firstEntry = []byte("first")

// Two DMs can lose neither: the survivor cannot tell what the other agreed to.
func TestOneOfTwoIsWipedAndTheSurvivorRecovered(t *testing.T) {
	s := newSite(t, 2).start()
	wiped, survivor := s.dms[0], s.dms[1]
	survivor.put("a")
	wiped.wipe()
	eventually(t, "the lead is lost", func() bool { return survivor.Leader() == "" })
	wiped.start()
	wiped.troubled("run gridmsd recover")
	survivor.stop()
	must(t, Recover(survivor.cfg, survivor.list, nil, firstEntry))
	survivor.start()
	s.voting(2)
	s.equal("a", "first")
}

func TestRecoveryShutsOutTheOldCluster(t *testing.T) {
	s := newSite(t, 3).snapshotEvery(10).start()
	survivor, old := s.dms[0], s.dms[1:]
	survivor.compacted()
	survivor.put("a")
	for _, d := range s.dms {
		d.stop()
	}
	survivor.list = new(list) // its own log must supply everything
	survivor.at("snapshot.persist", func() error { return errors.New("power cut") })
	says(t, Recover(survivor.cfg, survivor.list, nil, firstEntry), "power cut")
	_, err := Open(survivor.cfg, survivor.list)
	says(t, err, "run gridmsd recover again")
	survivor.hook.Store(nil)
	must(t, Recover(survivor.cfg, survivor.list, nil, firstEntry))
	survivor.start()
	survivor.put("b")

	for _, d := range old { // together they would be a majority of the old cluster
		d.start()
	}
	for _, d := range old {
		d.troubled("from before its recovery")
		_, err := d.Propose(t.Context(), []byte("old"))
		says(t, err, "from before its recovery")
	}
	survivor.logged("holds the state of another cluster")
	var refusal error
	eventually(t, "dm2 answers in time to be refused", func() bool {
		if refusal = survivor.Add(within(t, patience), survivor.cfg.Members[1]); refusal == nil {
			must(t, survivor.Remove(within(t, patience), "dm2")) // it was taken for a DM that is not up yet
		}
		return refusal != nil
	})
	says(t, refusal, "cannot add dm2")
	for _, d := range old {
		d.stop()
		must(t, os.RemoveAll(d.cfg.Dir))
		d.start()
	}
	s.voting(3)
	s.equal("a", "first", "b")
}

func TestRecoverFromABackup(t *testing.T) {
	s := newSite(t, 2).start()
	d := s.dms[1]
	items := d.put(numbered("a", 20)...)
	backup, err := json.Marshal(d.list.copy())
	must(t, err)
	for _, d := range s.dms {
		d.wipe()
	}
	says(t, Recover(d.cfg, d.list, nil, firstEntry), "nothing to recover")
	says(t, Recover(d.cfg, d.list, bytes.NewReader(backup[:20]), firstEntry), "unexpected EOF")
	_, err = Open(d.cfg, d.list)
	says(t, err, "run gridmsd recover again")
	must(t, Recover(d.cfg, d.list, bytes.NewReader(backup), firstEntry))
	s.start().voting(2)
	s.equal(append(append(items, "first"), s.dms[0].put("b")...)...)
}

func TestRecoveryThatDiesBeforeItsFirstEntryIsUnusableUntilItIsRunAgain(t *testing.T) {
	d := newSite(t, 1).dms[0]
	d.list.state = listState{Applied: 20, Items: []string{"a"}} // a backup
	d.list.fail = errors.New("power cut")
	says(t, Recover(d.cfg, d.list, nil, firstEntry), "power cut")
	d.list.fail = nil
	_, err := Open(d.cfg, d.list)
	says(t, err, "run gridmsd recover again")

	must(t, Recover(d.cfg, d.list, nil, firstEntry))
	d.list = new(list) // the state directory alone must hold it
	d.start()
	if got := d.list.copy().Items; len(got) != 2 || got[1] != "first" {
		t.Errorf("the recovered machine holds %q", got)
	}
}
