package fes

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"gridms/queue/job"
)

// A peephole answers Stat with the size 1, and Stats as it is told.
type peephole struct {
	Conn
	stats func([]string) (map[string]Info, error)
}

func (peephole) Stat(_ context.Context, path string) (Info, error) {
	if path == "/none" {
		return Info{}, job.ErrNotFound
	}
	return Info{Size: 1}, nil
}

func (p peephole) Stats(_ context.Context, paths []string) (map[string]Info, error) {
	return p.stats(paths)
}

func TestASharedLookGivesOnlyGoodNewsThatIsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ls looks
		l, _ := ls.join("/first")
		var found, late Info
		var missing error
		go func() { found, _ = Glance(t.Context(), sharing{peephole{}, &ls}, "/a") }()
		go func() { _, missing = Glance(t.Context(), sharing{peephole{}, &ls}, "/none") }()
		synctest.Wait()

		sharing{peephole{stats: func(paths []string) (map[string]Info, error) {
			if !slices.Contains(paths, "/a") {
				t.Errorf("the look is at %v", paths)
			}
			go func() { late, _ = Glance(t.Context(), sharing{peephole{}, &ls}, "/a") }()
			synctest.Wait()
			return map[string]Info{"/a": {Size: 2}}, nil
		}}, &ls}.take(t.Context(), l)
		synctest.Wait()
		if found.Size != 2 || late.Size != 1 || !errors.Is(missing, job.ErrNotFound) {
			t.Errorf("one that came in time got %v, one that came late %v, and one without a file %v", found, late, missing)
		}
	})
}

// What is deleted or overwritten is judged by Stat, so no other file may delay its answer.
func TestStatSharesNoLook(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	put(t, s.path("a"), noise(5))
	c := s.conn().(sharing)
	l, _ := c.looks.join(s.path("another"))
	if info, err := c.Stat(t.Context(), s.path("a")); err != nil || info.Size != 5 || len(l.paths) != 1 {
		t.Errorf("got %v and %v, and the shared look is at %v", info, err, l.paths)
	}
}

func TestALookOnADeadConnectionHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ls looks
		ls.join("/first") // and is never heard of again
		if info, err := Glance(t.Context(), sharing{peephole{}, &ls}, "/a"); err != nil || info.Size != 1 {
			t.Errorf("got %v, %v", info, err)
		}
	})
}

func TestAnothersHungDiskFailsNoLook(t *testing.T) {
	t.Parallel()
	s := oddNode(t, quirks{request: func(p packet) packet {
		if bytes.Contains(p, []byte("/hung")) {
			return packet{}
		}
		return nil
	}})
	put(t, s.path("a"), noise(5))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := s.conn().(sharing)
	l, _ := c.looks.join(s.path("hung"))
	c.looks.join(s.path("a"))
	c.take(ctx, l)
	if info, err := Glance(ctx, c, s.path("a")); err != nil || info.Size != 5 || l.found != nil {
		t.Errorf("got %v and %v, after a look that found %v", info, err, l.found)
	}
}
