package etc

import (
	"math"
	"testing"
)

func TestNoUserTakesAllPlacesAndAdminsHaveTheirOwn(t *testing.T) {
	var (
		p        Places
		releases []func()
	)
	for _, c := range []struct {
		user  string
		admin bool
		gets  int
	}{{"a", false, 900}, {"b", false, 90}, {"c", false, 9}, {"d", false, 1}, {"e", false, 0}, {"ops", true, 57}, {"root", true, 6}} {
		before := p.Used()
		for range 2000 {
			if release, ok := p.Take(c.user, c.admin, 1000); ok {
				releases = append(releases, release)
			}
		}
		if got := p.Used() - before; got != c.gets {
			t.Errorf("%s got %d places, want %d", c.user, got, c.gets)
		}
	}
	for _, release := range releases {
		release()
	}
	if p.Used() != 0 || len(p.common.byUser)+len(p.reserved.byUser) != 0 {
		t.Errorf("after every release, there remain %v and %v", p.common, p.reserved)
	}
	for range 2 {
		if _, ok := p.Take("a", false, math.MaxInt); !ok {
			t.Error("the largest limit gave no place")
		}
	}
}
