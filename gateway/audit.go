package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// Records that cost their cause nothing, such as refusals, are rationed: a burst,
// and then so many a second. The others are counted, and the count is recorded.
const (
	auditBurst    = 100
	auditRate     = 1
	auditCounting = time.Minute

	maxAuditText = 1024 // characters of a command or a reason
)

// An audit writes the gateway's part of the audit log.
type audit struct {
	log *slog.Logger

	mu      sync.Mutex
	rations map[rationKey]*ration
}

// Each user has a ration of its own, so that none can hide another's refusals.
// Callers who have proved no name share one.
type rationKey struct{ event, user string }

type ration struct {
	*rate.Limiter
	dropped int
}

func newAudit(log *slog.Logger) *audit {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &audit{log: log, rations: map[rationKey]*ration{}}
}

func (a *audit) record(event string, who identity, details ...any) {
	if a.log.Enabled(context.Background(), slog.LevelInfo) {
		a.log.Info(event, append(who.attributes(), details...)...)
	}
}

// allow reports whether a rationed record may be written, and else counts it.
func (a *audit) allow(event, user string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.rations[rationKey{event, user}]
	if r == nil {
		r = &ration{Limiter: rate.NewLimiter(auditRate, auditBurst)}
		a.rations[rationKey{event, user}] = r
	}
	allowed := r.Allow()
	if !allowed {
		r.dropped++
	}
	return allowed
}

// count records how many records were dropped since it last did.
func (a *audit) count(log *slog.Logger) {
	dropped := map[rationKey]int{}
	a.mu.Lock()
	for key, r := range a.rations {
		if r.dropped > 0 {
			dropped[key], r.dropped = r.dropped, 0
		} else if r.Tokens() >= auditBurst {
			delete(a.rations, key)
		}
	}
	a.mu.Unlock()
	for key, n := range dropped {
		details := []any{"dropped", n}
		if key.user != "" {
			details = append(details, "user", key.user)
		}
		a.log.Info(key.event, details...)
		log.Warn("there were too many to log each "+key.event, details...)
	}
}

func (who identity) attributes() []any {
	all := []any{"user", fmt.Sprintf("%.200s", who.user), "door", who.door()}
	if who.from.IsValid() {
		all = append(all, "from", who.from.String())
	}
	if key, err := ssh.ParsePublicKey(who.key); err == nil {
		all = append(all, "key", ssh.FingerprintSHA256(key))
	}
	return all
}

func (who identity) door() string {
	switch {
	case who.local:
		return "local"
	case who.relayed:
		return "relay"
	}
	return "ssh"
}

func brief(text string) string { return fmt.Sprintf("%.*s", maxAuditText, text) }

// loggedIn records a login. That of a local viewer is rationed, since it costs
// no key exchange.
func (g *Gateway) loggedIn(who identity, details ...any) {
	if !who.local || who.admin || g.audit.allow("login", who.user) {
		g.audit.record("login", who, details...)
	}
	g.noteCall(who, archive.Calls{Login: now("as " + who.user)})
}

// turnedAway records that a caller who claims to be who was not let in.
func (g *Gateway) turnedAway(who identity, why error) {
	if g.audit.allow("refusal", "") {
		g.opts.Log.Warn("login refused", append(who.attributes(), "reason", brief(why.Error()))...)
		g.audit.record("refusal", who, "reason", brief(why.Error()))
	}
	if who.user != "" {
		why = fmt.Errorf("as %.64s: %w", who.user, why)
	}
	g.noteCall(who, archive.Calls{RefusedLogin: now(why.Error())})
}

func (g *Gateway) noteCall(who identity, call archive.Calls) {
	if g.opts.Archive != nil && !who.local {
		g.opts.Archive.NoteCall(who.from, call)
	}
}

func now(what string) job.Event { return job.Event{At: time.Now(), What: fmt.Sprintf("%.300s", what)} }

// A witness is the archive.Witness of one caller.
type witness struct {
	*Gateway
	who   identity
	typed bool // at the prompt, where a refusal says nothing about a FES node's scripts
}

func (w witness) Refused(command string, why error) {
	if w.audit.allow("refusal", w.who.user) {
		w.Did(command, "refusal", "reason", brief(why.Error()))
	}
	if !w.typed {
		w.noteCall(w.who, archive.Calls{RefusedCommand: now(why.Error())})
	}
}

func (w witness) Did(command, event string, details ...any) {
	w.audit.record(event, w.who, withCommand(command, details)...)
}

func (w witness) Durably(command, event string, details ...any) error {
	if w.opts.DurableAudit == nil {
		w.Did(command, event, details...)
		return nil
	}
	return w.opts.DurableAudit(event, append(w.who.attributes(), withCommand(command, details)...)...)
}

func withCommand(command string, details []any) []any {
	if command == "" {
		return details
	}
	return append([]any{"command", brief(command)}, details...)
}
