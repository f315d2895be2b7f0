package web

import (
	"net/http"
	"testing"

	"gridms/queue"
	"gridms/test/testutil"
)

func TestTheDashboardShowsADamagedFileAsAProblem(t *testing.T) {
	t.Parallel()
	p := serve(t, false)
	testutil.Must(t, p.Queue.NoteDamage(t.Context(), []queue.Damage{{Path: "/archive/<b>", Cause: "it is short"}}, nil))
	p.want(call{url: "http://@@/", password: password}, http.StatusOK, "<h1>critical</h1>", "/archive/&lt;b&gt; is damaged: it is short")
}
