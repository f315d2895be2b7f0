package web

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

var (
	//go:embed static
	static embed.FS

	//go:embed templates
	templateFiles embed.FS

	templates = template.Must(template.New("").Funcs(formats).ParseFS(templateFiles, "templates/*.html"))
)

// pages has the function that fills each page of the dashboard. All pages are in one directory, and
// link to each other by relative URLs, so they also work behind a proxy that adds a prefix.
var pages = map[string]func(*page, context.Context){
	"/{$}":      (*page).overview,
	"/problems": (*page).allProblems,
	"/waiting":  (*page).allWaiting,
	"/pools":    (*page).allPools,
	"/groups":   (*page).allGroups,
	"/tapes":    (*page).allTapes,
	"/damaged":  (*page).allDamaged,
	"/search":   (*page).search,
	"/jobs":     (*page).jobs,
	"/job":      (*page).job,
	"/set":      (*page).set,
	"/pool":     (*page).pool,
}

// A page is the answer to one request: a frame with the site's verdict, around some sections. Its
// exported fields and methods are for templates/frame.html.
type page struct {
	Name, Title      string // Name is the last part of the URL's path
	Cluster, Version string
	Time             time.Time
	Status           archive.Status
	Health           archive.Health
	Problems         list[archive.Problem]
	Peers            []peerLink
	Meanings         []meaning // of what was typed into the search box

	server  *Server
	monitor *archive.Monitor
	query   url.Values

	sections []section
	redirect string
	err      error // the first error. It takes the place of the sections.
}

// A section is a template and its data.
type section struct {
	template string
	data     any
}

func (p *page) add(template string, data any) {
	p.sections = append(p.sections, section{template, data})
}

// ok reports whether err is nil, and otherwise makes the page show it.
func (p *page) ok(err error) bool {
	p.err = cmp.Or(p.err, err)
	return err == nil
}

// dashboard serves the page that fill fills.
func (s *Server) dashboard(fill func(*page, context.Context)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		st, err := s.opts.Monitor.Status(r.Context())
		if err != nil {
			unavailable(w, err)
			return
		}
		p := s.newPage(r, st)
		if p.ok(checkQuery(p.query)) {
			p.findMeanings()
			fill(p, r.Context())
		}
		p.send(w)
	}
}

func (s *Server) newPage(r *http.Request, st archive.Status) *page {
	p := &page{
		Cluster: s.opts.Cluster, Version: s.opts.Version, Time: time.Now(), Status: st, Health: archive.Judge(st), Peers: s.peerLinks(),
		server: s, monitor: s.opts.Monitor, query: r.URL.Query(),
	}
	_, p.Name = path.Split(r.URL.Path)
	p.Problems = cut(p.Health.Problems, problemsElsewhere, "problems")
	return p
}

func checkQuery(query url.Values) error {
	for key := range query {
		if len(query.Get(key)) > job.MaxPath {
			return job.Errorf(job.ErrUsage, "the text to search for is longer than %d bytes", job.MaxPath)
		}
	}
	return nil
}

func (p *page) send(w http.ResponseWriter) {
	status := http.StatusOK
	switch {
	case errors.Is(p.err, job.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(p.err, job.ErrUsage), errors.Is(p.err, job.ErrDenied):
		status = http.StatusBadRequest
	case p.err != nil:
		unavailable(w, p.err)
		return
	case p.redirect != "":
		w.Header().Set("Location", p.redirect) // http.Redirect would make it absolute
		w.WriteHeader(http.StatusSeeOther)
		return
	}
	if p.err != nil {
		p.sections = []section{{"error", p.err.Error()}}
	}
	var html bytes.Buffer
	for _, s := range slices.Concat([]section{{"top", p}}, p.sections, []section{{"bottom", p}}) {
		if err := templates.ExecuteTemplate(&html, s.template, s.data); err != nil {
			unavailable(w, err)
			return
		}
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // fails only if the browser has disconnected
}

// unavailable answers with an error instead of a page. A browser that has a page keeps it, as stale.
func unavailable(w http.ResponseWriter, err error) {
	w.Header().Set("Refresh", "5")
	http.Error(w, fmt.Sprint("this DM cannot read the queue: ", err), http.StatusServiceUnavailable)
}

// Live reports whether the page refreshes itself.
func (p *page) Live() bool { return !p.query.Has("still") }

// Query returns a parameter of the page's URL.
func (p *page) Query(key string) string { return p.query.Get(key) }

// With returns a link to this page with one parameter changed. An empty value removes it.
func (p *page) With(key, value string) string {
	query := maps.Clone(p.query)
	query.Set(key, value)
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return "./" + p.Name + "?" + query.Encode()
}

// Count returns how many jobs of the site are in a state.
func (p *page) Count(state job.State) (n int) {
	for _, total := range p.Status.Totals {
		if total.State == state {
			n += total.Jobs
		}
	}
	return n
}

// Waiting returns how many jobs of the site are neither running nor finished.
func (p *page) Waiting() int {
	return p.Count(job.Held) + p.Count(job.Queued) + p.Count(job.Recalling) + p.Count(job.Archiving)
}
