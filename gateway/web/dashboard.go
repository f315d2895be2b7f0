package web

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// The most running jobs, tree jobs, reasons for waiting, and groups that the dashboard lists.
const maxRunning, maxTrees, maxWaits, maxGroups = 16, 8, 8, 12

var (
	//go:embed static
	static embed.FS

	//go:embed dashboard.html
	layout string

	// html/template escapes HTML. Strings from users or other systems must also go through the
	// function "text", which escapes characters that would reorder or hide text.
	pageTemplate = template.Must(template.New("").Funcs(template.FuncMap{
		"text": etc.Printable, "bytes": etc.FormatBytes, "rate": perSecond, "since": etc.FormatAge, "percent": percent, "split": split,
		"condition": archive.ConditionOf,
		"count":     func(n int) string { return humanize.Comma(int64(n)) },
	}).Parse(layout))
)

// A page is what the dashboard shows.
type page struct {
	archive.Status
	Cluster, Version string
	Now              time.Time
	Live             bool // the page reloads itself
	archive.Health

	Throughput, SlotsChart chart
	Used, UsedOrReserved   int64 // bytes of the shared disk
	Usable                 int64

	Jobs    map[string]int // by state
	Waiting int

	Groups      []archive.Share
	Running     []runningJob
	MoreRunning int
	Trees       []job.Job
	MoreTrees   int
	Failures    []job.Job
}

type runningJob struct {
	*job.Job
	Done int64
}

func (s *Server) dashboard(w http.ResponseWriter, r *http.Request) {
	var html bytes.Buffer
	p, err := s.page(r.Context())
	if err == nil {
		p.Live = !r.URL.Query().Has("still")
		err = pageTemplate.Execute(&html, p)
	}
	if err != nil {
		w.Header().Set("Refresh", "5")
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w) // fails only if the browser has disconnected
}

func (s *Server) page(ctx context.Context) (*page, error) {
	monitor := s.opts.Monitor
	st, err := monitor.Status(ctx)
	if err != nil {
		return nil, err
	}
	shares, err := monitor.Shares(ctx)
	if err != nil {
		return nil, err
	}
	active, err := monitor.Active()
	if err != nil {
		return nil, err
	}
	trees, err := monitor.Trees()
	if err != nil {
		return nil, err
	}

	p := &page{
		Status: st, Cluster: s.opts.Cluster, Version: s.opts.Version, Now: time.Now(), Health: archive.Judge(st),
		Used: st.Total - st.Free, UsedOrReserved: st.Total - st.Free + st.Reserved, Usable: st.Total - st.KeepFree,
		Jobs: map[string]int{}, Groups: busiest(shares), Failures: s.opts.Outcomes.recentFailures(),
	}
	p.Throughput, p.SlotsChart = s.trend.charts(p.Now)
	p.Waits = fullest(archive.JoinWaits(st.Waits))
	for _, l := range st.Totals {
		p.Jobs[string(l.State)] += l.Jobs
		if !l.State.Finished() && l.State != job.Running {
			p.Waiting += l.Jobs
		}
	}
	slices.SortFunc(active, func(a, b job.Job) int { return a.Started.Compare(b.Started) })
	done := monitor.Progress(ctx)
	for i := range active[:min(len(active), maxRunning)] {
		p.Running = append(p.Running, runningJob{&active[i], done[active[i].ID]})
	}
	p.MoreRunning = len(active) - len(p.Running)
	p.Trees = trees[:min(len(trees), maxTrees)]
	p.MoreTrees = len(trees) - len(p.Trees)
	return p, nil
}

// busiest returns the maxGroups groups with the highest use, sorted by name.
func busiest(shares []archive.Share) []archive.Share {
	shares = slices.DeleteFunc(shares, func(s archive.Share) bool { return s.User != "" })
	slices.SortStableFunc(shares, func(a, b archive.Share) int { return cmp.Compare(b.Used, a.Used) })
	shares = shares[:min(len(shares), maxGroups)]
	slices.SortFunc(shares, func(a, b archive.Share) int { return cmp.Compare(a.Group, b.Group) })
	return shares
}

func fullest(waits []archive.Wait) []archive.Wait {
	slices.SortStableFunc(waits, func(a, b archive.Wait) int { return cmp.Compare(b.Jobs, a.Jobs) })
	return waits[:min(len(waits), maxWaits)]
}

func perSecond(n int64) string { return etc.FormatBytes(n) + "/s" }

// percent returns part/whole as an SVG length, from "0.0%" to "100.0%".
func percent(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", 100*min(1, float64(max(part, 0))/float64(max(whole, 1))))
}

// split divides a path so that the page can shorten its directory and keep its name.
func split(p string) (parts struct{ Dir, Name string }) {
	directory, name := path.Split(etc.Printable(p))
	parts.Dir, parts.Name = strings.TrimSuffix(directory, "/"), "/"+name
	return parts
}
