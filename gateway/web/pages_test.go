package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/gateway/archive"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestEveryPageNeedsThePassword(t *testing.T) {
	t.Parallel()
	p := serve(t, false)
	for pattern := range pages {
		p.want(call{url: "http://@@" + strings.TrimSuffix(pattern, "{$}")}, http.StatusUnauthorized)
	}
}

func TestABadSearchGetsAPageThatSaysWhy(t *testing.T) {
	t.Parallel()
	p := serve(t, false)
	for _, c := range []struct {
		page   string
		status int
		phrase string
	}{
		{"job?id=7", http.StatusNotFound, "there is no job 7"},
		{"job?id=x", http.StatusBadRequest, "is not a job&#39;s id"},
		{"job", http.StatusBadRequest, "is not a job&#39;s id"},
		{"set?name=x", http.StatusNotFound, "no job has the name"},
		{"set", http.StatusBadRequest, "name of the set is missing"},
		{"pool?name=x", http.StatusNotFound, "no FES node"},
		{"jobs?state=x", http.StatusBadRequest, "is not a state"},
		{"jobs?before=-1", http.StatusBadRequest, "is not a job&#39;s id"},
		{"jobs?path=/a/../b", http.StatusBadRequest, "may not hold .."},
		{"search?q=" + strings.Repeat("x", job.MaxPath+1), http.StatusBadRequest, "longer than 4095 bytes"},
		{"jobs?text=%00%ff%25", http.StatusOK, `value="\x00\xff%"`},
		{"search?q=+", http.StatusSeeOther, ""},
	} {
		p.want(call{url: "http://@@/" + c.page, password: password}, c.status, c.phrase)
	}
}

func TestTheStarvedGroupComesFirst(t *testing.T) {
	shares := []groupShare{
		{Share: archive.Share{Group: "idle", Target: 20}},
		{Share: archive.Share{Group: "content", Target: 20, Used: 30, Running: 1}},
		{Share: archive.Share{Group: "greedy", Target: 20, Used: 50, Running: 9, Waiting: 1000}},
		{Share: archive.Share{Group: "behind", Target: 20, Used: 5, Running: 1, Waiting: 10}},
		{Share: archive.Share{Group: "new", Target: 20, Waiting: 100}, oldest: time.Now()},
		{Share: archive.Share{Group: "starved", Target: 20, Used: 15, Waiting: 1}, oldest: time.Now().Add(-time.Hour)},
	}
	slices.SortFunc(shares, byNeed)
	var got []string
	for _, s := range shares {
		got = append(got, s.Group)
	}
	if want := []string{"starved", "new", "behind", "greedy", "content", "idle"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALinkToAnotherDMLeadsToThatDM(t *testing.T) {
	for _, c := range []struct {
		peer, http string
		tls        bool
		want       peerLink
	}{
		{"a:2223", "b:2224", true, peerLink{URL: "https://b:2224/"}},
		{"a:2223", ":2224", true, peerLink{URL: "https://a:2224/"}},
		{"[2001:db8::1]:2223", "[::]:2224", true, peerLink{URL: "https://[2001:db8::1]:2224/"}},
		{"127.0.0.2:2223", "127.0.0.2:2224", false, peerLink{URL: "http://127.0.0.2:2224/"}},
		{"a:2223", "127.0.0.1:2224", false, peerLink{Tunnel: "ssh -L 2224:127.0.0.1:2224 a"}},
		{"a:2223", "", false, peerLink{}},
	} {
		testutil.Equal(t, fmt.Sprintf("the link for %+v", c), Node{Peer: c.peer, HTTP: c.http}.link(c.tls), c.want)
	}
}
