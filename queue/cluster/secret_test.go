package cluster

import (
	"bytes"
	"errors"
	"testing"
)

func TestTheSecretChangesOnlyByStepsThatCutNobodyOff(t *testing.T) {
	s := newSite(t, 3).start()
	old, fresh := s.dms[0].cfg.Secret, bytes.Repeat([]byte("n"), MinSecret)
	first := s.dms[0]
	// leftBehind keeps the old secret, and a connection that it has made with it.
	leftBehind := &Cluster{cfg: first.Cluster.cfg, ctx: t.Context(), store: first.store}
	oldPeers, err := newPeers(t.Context(), first.cfg, first.warnings)
	must(t, err)
	leftBehind.peers.Store(oldPeers)
	greet := func(from *Cluster, to int) error {
		_, err := from.hello(t.Context(), target{serverID(s.dms[to].cfg.Node, ""), s.dms[to].address()})
		return err
	}
	must(t, greet(leftBehind, 1))

	for _, step := range []struct{ hasty, next Secrets }{
		{hasty: Secrets{fresh, old}, next: Secrets{old, fresh}},
		{hasty: Secrets{Own: fresh}, next: Secrets{fresh, old}},
		{hasty: Secrets{}, next: Secrets{Own: fresh}},
	} {
		for _, d := range s.dms {
			if _, err := d.ChangeSecrets(step.hasty); !errors.Is(err, errSecretChange) {
				t.Fatalf("%s should refuse %q: %v", d.cfg.Node, step.hasty, err)
			}
			if inForce, err := d.ChangeSecrets(step.next); !inForce {
				t.Fatalf("%s should take %q: %v", d.cfg.Node, step.next, err)
			}
			for i, from := range s.dms {
				must(t, greet(from.Cluster, (i+1)%3))
				must(t, greet(from.Cluster, (i+2)%3))
			}
		}
	}
	s.equal(first.put("a")...)
	says(t, greet(leftBehind, 1), "not a DM of this cluster")
}

func TestAFirstSecretWaitsForARestart(t *testing.T) {
	if inForce, err := new(Cluster).ChangeSecrets(Secrets{Own: bytes.Repeat([]byte("n"), MinSecret)}); inForce || err != nil {
		t.Errorf("want neither a change nor an error, got %v, %v", inForce, err)
	}
}
