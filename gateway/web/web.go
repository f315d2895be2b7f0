// Package web is a DM's HTTP port: /metrics for Prometheus, /healthz, and a
// read-only dashboard. It answers from this DM's replica and memory, so it needs
// no quorum, and the work of each request is bounded.
package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"gridms/gateway/archive"
)

const (
	maxConnections = 256
	maxHeader      = 16 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute

	// maxReaders is how many scrapes and dashboard requests may read the queue at once. /metrics
	// needs no password, and must not use up the few database readers, which the jobs need.
	maxReaders = 2
)

// securityPolicy lets a page load only this DM's own files, and forbids its script to make HTML or code from a string.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; " +
	"base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Options are the parts of a Server that a reload does not change.
type Options struct {
	Cluster, Version string

	Monitor  *archive.Monitor
	Outcomes *Outcomes

	Log       *slog.Logger
	Audit     *slog.Logger
	AuditLost func() int64 // returns how many audit lines could not be written
}

// A Server is safe for concurrent use.
type Server struct {
	opts     Options
	access   atomic.Pointer[Access]
	nodes    atomic.Pointer[[]Node]
	readers  chan struct{}
	refusals rate.Sometimes

	trend trend
	terms atomic.Int64 // Raft terms in which this DM was the leader
}

// New returns a Server that does nothing until Serve.
func New(access *Access, opts Options) *Server {
	s := &Server{opts: opts, readers: make(chan struct{}, maxReaders), refusals: rate.Sometimes{First: 10, Interval: time.Second}}
	s.Reload(access)
	s.SetNodes(nil)
	return s
}

// Reload puts a new password in force at once, and a new certificate for new
// connections.
func (s *Server) Reload(access *Access) { s.access.Store(access) }

// Serve answers HTTP on l until ctx ends, and then closes l.
func (s *Server) Serve(ctx context.Context, l net.Listener) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() { s.trend.follow(ctx, s.opts.Monitor) })
	wg.Go(func() { s.opts.Outcomes.loadFailures(s.opts.Monitor) })
	wg.Go(func() { s.opts.Monitor.Lead(ctx, func(context.Context) { s.terms.Add(1) }) })

	var open atomic.Int64
	server := &http.Server{
		Handler: s.routes(), MaxHeaderBytes: maxHeader,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		// Log at debug level, since anyone could fill the log with failed TLS handshakes.
		ErrorLog:    slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				wg.Add(1)
				if open.Add(1) > maxConnections {
					_ = conn.Close()
				}
			case http.StateClosed:
				open.Add(-1)
				wg.Done()
			default:
			}
		},
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener{l, &s.access}); ctx.Err() == nil {
		s.opts.Log.Error("the http address no longer answers", "error", err)
	}
}

// A listener wraps each new connection in TLS if the current config has a certificate.
type listener struct {
	net.Listener
	access *atomic.Pointer[Access]
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if config := l.access.Load().tls; err == nil && config != nil {
		conn = tls.Server(conn, config)
	}
	return conn, err
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.health)
	mux.Handle("GET /metrics", s.limitReaders(s.metrics()))
	for pattern, fill := range pages {
		mux.Handle("GET "+pattern, s.guard(s.limitReaders(s.dashboard(fill))))
	}
	mux.Handle("GET /static/", s.guard(http.FileServerFS(static)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", securityPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// limitReaders lets at most maxReaders requests run next at once. A request releases its place when
// it starts to write its response, so that a slow client does not hold up the others.
func (s *Server) limitReaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.readers <- struct{}{}:
			done := sync.OnceFunc(func() { <-s.readers })
			defer done()
			next.ServeHTTP(notifyingWriter{w, done}, r)
		case <-r.Context().Done():
		case <-time.After(readTimeout):
			http.Error(w, "too many requests at once; try again", http.StatusServiceUnavailable)
		}
	})
}

type notifyingWriter struct {
	http.ResponseWriter
	onWrite func()
}

func (a notifyingWriter) Write(p []byte) (int, error) {
	a.onWrite()
	return a.ResponseWriter.Write(p)
}

// health serves /healthz, which says whether this DM can accept and carry out a request. It needs
// no password, so its response must never include a path.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	var faults []string
	summary := s.opts.Monitor.Summary()
	if summary.Leader == "" {
		faults = append(faults, "no leader")
	}
	if summary.Halted {
		faults = append(faults, "the queue has halted")
	}
	if summary.NoDisk {
		faults = append(faults, "no shared disk")
	}
	if len(faults) > 0 {
		http.Error(w, strings.Join(faults, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
