package gateway

import (
	"fmt"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc/hostkeys"
	"gridms/gateway/archive"
	"gridms/gateway/audit"
	"gridms/queue/job"
)

const maxAuditText = 1024 // characters of a command or a reason that an audit line keeps

func (g *Gateway) record(event string, who identity, details ...any) {
	g.opts.Audit.Info(event, append(who.attributes(), details...)...)
}

func (who identity) attributes() []any {
	all := []any{"user", fmt.Sprintf("%.200s", who.user), "door", who.door()}
	if who.from.IsValid() {
		all = append(all, "from", who.from.String())
	}
	if who.key != nil {
		all = append(all, "key", fingerprint(who.key))
	}
	if cert, ok := who.key.(*ssh.Certificate); ok {
		// The serial is a string, since many readers of JSON would round a number of 64 bits.
		all = append(all, "cert_id", fmt.Sprintf("%.200s", cert.KeyId), "cert_serial", strconv.FormatUint(cert.Serial, 10),
			"cert_authority", fingerprint(cert.SignatureKey))
	}
	return all
}

// fingerprint returns what ssh-keygen -l prints for a key or a certificate.
func fingerprint(key ssh.PublicKey) string { return ssh.FingerprintSHA256(hostkeys.PlainKey(key)) }

func (who identity) door() string {
	switch {
	case who.local:
		return "local"
	case who.relayed:
		return "relay"
	}
	return "ssh"
}

func truncate(text string) string { return fmt.Sprintf("%.*s", maxAuditText, text) }

// loggedIn records a login in the audit log. The logins of local viewers are rate-limited: they
// need no key exchange, so they are cheap enough to flood the log.
func (g *Gateway) loggedIn(who identity, details ...any) {
	if !who.local || who.admin || g.auditLimit.Allow(audit.Login, who.user) {
		g.record(audit.Login, who, details...)
	}
	g.noteCall(who, archive.Calls{Login: eventNow("as " + who.user)})
}

// refuseLogin logs a refused login, subject to the rate limit. who is the identity that the caller claimed.
func (g *Gateway) refuseLogin(who identity, why error) {
	if g.auditLimit.Allow(audit.Refusal, "") {
		g.opts.Log.Warn("login refused", append(who.attributes(), "reason", truncate(why.Error()))...)
		g.record(audit.Refusal, who, "reason", truncate(why.Error()))
	}
	if who.user != "" {
		why = fmt.Errorf("as %.64s: %w", who.user, why)
	}
	g.noteCall(who, archive.Calls{RefusedLogin: eventNow(why.Error())})
}

func (g *Gateway) noteCall(who identity, call archive.Calls) {
	if g.opts.Archive != nil && !who.local {
		g.opts.Archive.NoteCall(who.from, call)
	}
}

func eventNow(what string) job.Event {
	return job.Event{At: time.Now(), What: fmt.Sprintf("%.300s", what)}
}

// An auditor is the archive.Auditor of one caller.
type auditor struct {
	*Gateway
	who   identity
	typed bool // the command was typed at the prompt, so a refusal is not noted against the FES node
}

func (a auditor) Refused(command string, why error) {
	if a.auditLimit.Allow(audit.Refusal, a.who.user) {
		a.Did(command, audit.Refusal, "reason", truncate(why.Error()))
	}
	if !a.typed {
		a.noteCall(a.who, archive.Calls{RefusedCommand: eventNow(why.Error())})
	}
}

func (a auditor) Did(command, event string, details ...any) {
	a.record(event, a.who, withCommand(command, details)...)
}

func (a auditor) Durably(command, event string, details ...any) error {
	return a.opts.DurableAudit(event, append(a.who.attributes(), withCommand(command, details)...)...)
}

func withCommand(command string, details []any) []any {
	if command == "" {
		return details
	}
	return append([]any{"command", truncate(command)}, details...)
}
