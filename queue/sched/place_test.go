package sched

import (
	"gridms/queue/job"
	"strings"
	"testing"
)

const threeDMs = `
	nodes = {dm1 = {}, dm2.labels = ["100g"], dm3 = {}}
	fes.p = {close = ["dm3"], labels = ["far"]}`

func (w *world) wantPlaces(want string) {
	w.t.Helper()
	var got string
	for _, s := range w.plan().Starts {
		got += strings.TrimPrefix(s.Node, "dm")
	}
	if got != want {
		w.t.Fatalf("jobs went to DMs %q, want %q", got, want)
	}
}

func TestPlacement(t *testing.T) {
	for config, want := range map[string]string{
		``:                                "231231", // a lone FES node keeps all DMs busy
		`require = "close"`:               "333333",
		`require = "'100g' in labels"`:    "222222",
		`require = "running < 1"`:         "231",
		`require = "size < 2e9 or close"`: "231231",
		`require = "!('far' in fes_labels) or node != 'dm2'"`: "313131",
		`rank = "close ? 1 : 0"`:                              "333333",
		`rank = "(close ? 2.5 : 0) - running"`:                "333213",
		`rank = "load"`:                                       "111111",
		`rank = "len(labels[0])"`:                             "222222",
		"rank = 'close ? 1 : 0'\nlimits.node.max_running = 3": "333212",
	} {
		t.Run(config, func(t *testing.T) {
			w := newWorld(t, 6, config+threeDMs)
			w.Nodes = []Node{{"dm1", 0.9}, {"dm2", 0.1}, {"dm3", 0.5}}
			w.add(store("a", "p"), 10, gb)
			w.wantPlaces(want)
		})
	}
}

func TestRequireRefusesOnlyWhatNoDMCanEverRun(t *testing.T) {
	w := newWorld(t, 0, `require = "close and load < 1 and size < 900e6"`+threeDMs)
	later := w.add(store("a", "p"), 1, gb/2) // dm3 is down
	tooLarge, nothingClose := w.add(store("a", "p"), 1, gb), w.add(store("a", "q"), 1, gb/2)
	r := w.plan().Refusals
	if len(r) != 2 || r[0].ID != tooLarge || r[1].ID != nothingClose || !strings.Contains(r[0].Reason, "no DM can ever meet") {
		t.Fatalf("refused %v", r)
	}
	w.Slots, w.Nodes = 1, []Node{{"dm3", 2}}
	w.wantPlaces("")
	w.wantWhy(later, "no DM that takes jobs meets require")
	w.Nodes[0].Load = 0
	w.wantPlaces("3")
}

func TestABrokenRequireFailsNoJob(t *testing.T) {
	w := newWorld(t, 1, `require = "labels[5] == 'x'"`+threeDMs)
	w.add(store("a", "p"), 1, gb)
	w.wantStarts("")
	w.wantWhy(1, "schedule.require fails for this job: index out of range")
	if len(w.waiting) != 1 {
		t.Error("the job was refused")
	}
}

func TestABoundJobStartsOnlyOnItsDMAndWaitsForNoOther(t *testing.T) {
	w := newWorld(t, 4, "nodes.dm1.max_running = 1\nusers.a.priority = 9")
	for _, node := range []string{"dm1", "dm9"} {
		l := store("a", "p")
		l.Node = node
		w.add(l, 5, gb)
	}
	l := store("b", "p")
	l.Node = "dm2"
	w.add(l, 2, gb)
	w.wantPlaces("122")
	w.wantWhy(6, "DM dm9, which its client is connected to, takes no jobs")
	w.Nodes = nil
	w.wantWhy(6, "no DM can take jobs")
}

func TestJobsThatTakeNoSlotHonourRequire(t *testing.T) {
	for _, kind := range []job.Kind{job.Remove, job.Undelete, job.Move} {
		w := newWorld(t, 1, `require = "node == 'dm2' and user != 'barred'"`+threeDMs)
		w.Nodes = []Node{{"dm1", 0}, {"dm3", 0}}
		l := store("a", "")
		l.Kind = kind
		first := w.add(l, 3, 0)
		w.wantPlaces("")
		w.wantWhy(first, "no DM that takes jobs meets require")
		w.Nodes = append(w.Nodes, Node{"dm2", 0})
		w.wantPlaces("222")

		l.User = "barred"
		barred := w.add(l, 1, 0)
		if r := w.plan().Refusals; len(r) != 1 || r[0].ID != barred {
			t.Errorf("%s: refused %v", kind, r)
		}
	}
}
