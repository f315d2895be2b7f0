package ledger

import (
	"strings"
	"testing"

	"gridms/queue/job"
	"gridms/test/testutil"
)

// lap walks a disk that holds files, and on which the paths in unreadable cannot be read.
func (b *bench) lap(files []Seen, unreadable ...string) {
	var w Walk
	b.do(&OpenWalk{}, &w)
	b.do(read(b, func(v *View) *Walked { return v.Walked(w.Epoch, w.After, "", files, unreadable) }), nil)
}

func (b *bench) holdingAt(path string) Holding {
	return read(b, func(v *View) Holding { return v.Holding(v.Groups().Of(path)) })
}

// reserveStore starts a store of size bytes over the file before, and reserves room for it.
func (b *bench) reserveStore(path string, before Amount, size int64) (job.ID, Grant) {
	id := b.submit(store(path, size))
	b.start(id)
	var grant Grant
	b.do(&Reserve{Attempt: b.attempt(id), Changes: []Change{{path, before, OneFile(size)}}}, &grant)
	return id, grant
}

func wantRefusal(t *testing.T, grant Grant, code job.Code, phrase string) {
	t.Helper()
	if grant.Err == nil || grant.Err.Code != code || !strings.Contains(grant.Err.Message, phrase) {
		t.Fatalf("the refusal is %v, want %s with %q", grant.Err, code, phrase)
	}
}

func TestARefusalIsFinalOnlyIfTheFilesHeldLeaveNoRoom(t *testing.T) {
	b := newBench(t)
	b.do(&SetGroups{Groups{{"g", []string{"/g"}, Amount{Bytes: 10}}}}, nil)
	_, grant := b.reserveStore("/g/early", Amount{}, 1)
	wantRefusal(t, grant, job.ErrUnavailable, "still being counted")

	b.lap([]Seen{{Path: "/g/old", Size: 4}})
	racer, grant := b.reserveStore("/g/a", Amount{}, 6)
	testutil.Equal(t, "the refusal of a file that just fits", grant.Err, nil)
	_, grant = b.reserveStore("/g/b", Amount{}, 1)
	wantRefusal(t, grant, job.ErrUnavailable, "other jobs have reserved")
	_, grant = b.reserveStore("/g/c", Amount{}, 7)
	wantRefusal(t, grant, job.ErrImpossible, "max_bytes is 10")

	b.do(&Report{Attempt: b.attempt(racer), Err: errorf(job.ErrMismatch, "no luck")}, nil)
	_, grant = b.reserveStore("/g/d", Amount{}, 6)
	testutil.Equal(t, "the refusal once the other store has failed", grant.Err, nil)
}

func TestAGroupBeyondItsQuotaMayReplaceAFileByOneThatIsNoLarger(t *testing.T) {
	b := newBench(t)
	b.do(&SetGroups{Groups{{"g", []string{"/g"}, Amount{1, 10}}}}, nil)
	b.lap([]Seen{{Path: "/g/a", Size: 20}, {Path: "/g/b", Size: 20}})
	_, grant := b.reserveStore("/g/a", OneFile(20), 20)
	testutil.Equal(t, "the refusal", grant.Err, nil)
	_, grant = b.reserveStore("/g/b", OneFile(20), 21)
	wantRefusal(t, grant, job.ErrImpossible, "quota exceeded")
}

func TestALapThatCannotReadADirectoryLowersNoCounterOfItsGroups(t *testing.T) {
	b := newBench(t)
	b.do(&SetGroups{Groups{{Name: "g", Paths: []string{"/g"}}, {Name: "nested", Paths: []string{"/g/d/n"}}, {Name: "h", Paths: []string{"/h"}}}}, nil)
	b.lap([]Seen{{"/g/d/a", 5, true}, {"/g/d/n/a", 6, true}, {"/h/a", 7, true}})
	b.lap(nil, "/g/d")
	testutil.Equal(t, "g", b.holdingAt("/g").Count, Count{Amount: OneFile(5), Unreadable: 1})
	testutil.Equal(t, "nested", b.holdingAt("/g/d/n").Count, Count{Amount: OneFile(6), Unreadable: 1})
	testutil.Equal(t, "h", b.holdingAt("/h").Count, Count{})
}

func TestAQuotaAdmitsNothingUntilOneLapHasReadAllOfItsGroup(t *testing.T) {
	b := newBench(t)
	b.do(&SetGroups{Groups{{"g", []string{"/g"}, Amount{Bytes: 10}}}}, nil)
	for _, path := range []string{"/g/a", "/g/b"} {
		b.lap(nil, "/g/d")
		_, grant := b.reserveStore(path, Amount{}, 1)
		wantRefusal(t, grant, job.ErrUnavailable, "could not be counted")
	}
	// Otherwise the walk would repeat the short lap for ever, and send no file to tape.
	testutil.Equal(t, "groups that wait for a short lap", len(read(b, (*View).UncountedQuotas)), 0)

	b.lap([]Seen{{Path: "/g/d/old", Size: 9}})
	b.lap(nil, "/g/d")
	_, grant := b.reserveStore("/g/c", Amount{}, 1)
	testutil.Equal(t, "the refusal after one complete count", grant.Err, nil)
}

func TestOnlyTheGroupsThatGainOrLoseADirectoryAreCountedAnew(t *testing.T) {
	b := newBench(t)
	g, h := Group{Name: "g", Paths: []string{"/g"}}, Group{Name: "h", Paths: []string{"/h"}}
	b.do(&SetGroups{Groups{g, h}}, nil)
	b.lap(nil)
	h.Quota.Files = 5
	b.do(&SetGroups{Groups{g, h, {"new", []string{"/g/new"}, Amount{Files: 1}}}}, nil)
	counted := func() [3]bool {
		return [3]bool{b.holdingAt("/g").Counted(), b.holdingAt("/g/new").Counted(), b.holdingAt("/h").Counted()}
	}
	testutil.Equal(t, "whether g, new and h are counted", counted(), [3]bool{false, false, true})
	b.lap(nil)
	testutil.Equal(t, "the same after the short lap", counted(), [3]bool{false, true, true})

	b.do(&Recovered{}, nil)
	testutil.Equal(t, "the same after a recovery", counted(), [3]bool{})
}
