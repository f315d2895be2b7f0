package command

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gridms/gateway/archive"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestPoolsListsTheTroubledFirstAndShowsAClientItsOwn(t *testing.T) {
	s := newSite(t)
	setPools := func(names ...string) {
		s.ChangeRights(func(c *archive.Config) {
			c.FES = nil
			for i, name := range names {
				c.FES = append(c.FES, fes.Node{Name: name, Address: fmt.Sprintf("127.0.0.%d:22", i+1), Paths: []string{"/pool"}})
			}
			c.Users[0].FES, c.Users[1].FES = []string{"a", "b", "e"}, []string{"*"}
		})
	}
	setPools("a", "b", "c", "d", "e", "gone", "gone-and-idle")
	s.held("lofar", "store", "b:/pool/1", "1")
	s.held("atlas", "store", "b:/pool/2", "2")
	s.held("atlas", "store", "gone:/pool/3", "3")
	s.run("atlas", "restore", "secret", "a:/pool/secret").want(3)
	s.run("admin", "pause", "--fes", "d").want(0)
	refusal := queue.Calls{RefusedLogin: job.Event{At: time.Now(), What: "a secret key \x1b[2J"}}
	testutil.Must(t, s.Queue.NoteCalls(t.Context(), map[string]queue.Calls{"e": refusal, "gone-and-idle": refusal}))
	setPools("a", "b", "c", "d", "e")

	for user, want := range map[string]string{
		"viewer": "e refused 0 true; gone removed 1 false; d paused 0 false; a idle 0 true; b busy 2 false; c idle 0 false; ",
		"atlas":  "e refused 0 false; gone removed 1 false; d paused 0 false; a idle 0 true; b busy 1 false; c idle 0 false; ",
		"lofar":  "e refused 0 false; a idle 0 false; b busy 1 false; ",
	} {
		got := ""
		for _, p := range decode[poolJSON](s.run(user, "pools", "--json").want(0)) {
			got += fmt.Sprintf("%s %s %d %t; ", p.FES, p.State, p.Jobs, strings.Contains(p.LastError.What, "secret"))
			equal(t, p.Oldest.IsZero(), p.Jobs == 0)
			equal(t, p.Troubled, p.FES == "e" || p.FES == "gone")
		}
		equal(t, got, want)
	}
	s.run("viewer", "pools").want(0, "LAST SUCCESS", `ago: a secret key \x1b[2J`, "ago: job 4: ")
}
