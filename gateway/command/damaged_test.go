package command

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gridms/gateway/archive"
	"gridms/queue"
)

func TestEachCallerLearnsOfTheDamageThatItMaySee(t *testing.T) {
	s := newSite(t)
	equal(t, s.run("lofar", "damaged").want(0).stdout, "")
	s.run("lofar", "status", "--json").want(0, `"damaged_files":0`)

	// The names of others sort before, between and after lofar's, and begin like them.
	names := []string{"lofa", "lofar.old/secret", "lofar/a", "lofar/b/\x1b[2J", "lofar0/secret"}
	for n := range queue.Chunk + 20 {
		names = append(names, fmt.Sprint("atlas/secret", n))
	}
	var found []queue.Damage
	for _, name := range names {
		s.write(name, "x") // or the walk would take the entry off the list
		found = append(found, queue.Damage{Path: s.path(name), Cause: "it is short", Found: time.Now()})
	}
	if err := s.Queue.NoteDamage(t.Context(), found, nil); err != nil {
		t.Fatal(err)
	}
	s.ChangeRights(func(c *archive.Config) { c.Users[0].Paths = append(c.Users[0].Paths, s.path("lofar/b")) })

	for user, want := range map[string]int{"lofar": 2, "atlas": queue.Chunk + 20, "viewer": len(names), "admin": len(names)} {
		equal(t, len(decode[damageJSON](s.run(user, "damaged", "--json").want(0))), want)
		equal(t, decode[overview](s.run(user, "status", "--json").want(0))[0].DamagedFiles, want)
	}
	for _, args := range [][]string{{"damaged"}, {"status", "--all"}, {"status", "--json"}, {"status", "--fes", "pool01", "--json"}} {
		r := s.run("lofar", args...).want(0, "short")
		if strings.Contains(r.stdout, "secret") || strings.Contains(r.stdout, "\x1b") {
			t.Errorf("%v shows too much", r)
		}
	}
	one := decode[damageJSON](s.run("lofar", "damaged", "a", "--json").want(0))
	if len(one) != 1 || one[0].Path != s.path("lofar/a") || one[0].Cause != "it is short" || one[0].FoundAt.IsZero() {
		t.Errorf("got %+v", one)
	}
	s.run("lofar", "damaged", s.path("atlas")).want(6)
	s.run("lofar", "damaged", "typo").want(0, "no such file")
}
