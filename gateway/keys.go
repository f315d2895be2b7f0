package gateway

import (
	"bytes"
	"crypto/rsa"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/etc/hostkeys"
)

// Keys are the gateway's host keys, and the keys of those who may log in.
type Keys struct {
	hosts   []*hostkeys.Identity
	users   map[string][]authorizedKey
	revoked *revocations // nil without gateway.revoked_keys

	entries []string

	// Skipped holds an error for each line of an authorized_keys file that was ignored as invalid.
	Skipped []error
}

// An authorizedKey is one line of an authorized_keys file.
type authorizedKey struct {
	key     []byte
	from    []source // the from= option; nil allows any address
	expires time.Time
	noPTY   bool

	authority  bool     // key signs certificates, and does not log in itself
	principals []string // the principals= option
}

// LoadKeys reads the host keys, the authorized_keys file of each user and, unless revokedKeys is "", the
// list of revoked keys and certificates. Its error names every file that cannot be used. As in sshd,
// an invalid line of authorized_keys is not an error: it is listed in Keys.Skipped.
func LoadKeys(hostKeys []string, authorizedKeys map[string]string, revokedKeys string) (*Keys, error) {
	k := &Keys{users: map[string][]authorizedKey{}}
	var errs []error
	for _, file := range hostKeys {
		errs = append(errs, k.addHost(file))
	}
	for _, user := range slices.Sorted(maps.Keys(authorizedKeys)) {
		errs = append(errs, k.addUser(user, authorizedKeys[user]))
	}
	if revokedKeys != "" {
		errs = append(errs, k.addRevoked(revokedKeys))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Keys) addRevoked(file string) error {
	revoked, err := readRevocations(file)
	if err == nil {
		err = checkWriters(file, "undo a revocation")
	}
	if err != nil {
		return fmt.Errorf("gateway.revoked_keys: %w", err)
	}
	k.revoked, k.entries = revoked, append(k.entries, fmt.Sprintf("revoked %x", revoked.digest))
	return nil
}

// HostKeys returns the gateway's own keys.
func (k *Keys) HostKeys() []*hostkeys.Identity { return k.hosts }

// OnlyEd25519 reports whether the gateway has no host key that a client in FIPS mode accepts.
func (k *Keys) OnlyEd25519() bool {
	return len(k.hosts) == 1 && k.hosts[0].Key.PublicKey().Type() == ssh.KeyAlgoED25519
}

// Count returns how many keys may log in as user.
func (k *Keys) Count(user string) int { return len(k.users[user]) }

// Entries returns each line of each user's authorized_keys after the user's name, for comparing
// DMs. It leaves out blank lines and comments. One more entry stands for the revoked keys.
func (k *Keys) Entries() []string { return k.entries }

func (k *Keys) addHost(file string) error {
	host, err := hostkeys.ReadIdentity(file, hostkeys.Host)
	if err != nil {
		return fmt.Errorf("host key: %w; make one with ssh-keygen -t ecdsa -N '' -f FILE", err)
	}
	kind := host.Key.PublicKey().Type()
	if slices.ContainsFunc(k.hosts, func(other *hostkeys.Identity) bool { return other.Key.PublicKey().Type() == kind }) {
		return fmt.Errorf("host key %s is the second of type %s; SSH can offer only one of each", file, kind)
	}
	k.hosts = append(k.hosts, host)
	return nil
}

func (k *Keys) addUser(user, file string) error {
	text, err := etc.ReadText(file)
	if err == nil || errors.Is(err, etc.ErrNotText) { // a crash can leave NULs; only their line is skipped
		err = checkWriters(file, "log in as this user")
	}
	if err != nil {
		return fmt.Errorf("authorized_keys of the user %s: %w", user, err)
	}
	refused := map[string]bool{}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		k.entries = append(k.entries, user+" "+string(line))
		g, err := parseAuthorizedKey(line)
		if err != nil {
			k.Skipped = append(k.Skipped, fmt.Errorf("%s:%d: %w", file, i+1, err))
			refused[string(g.key)] = true
			continue
		}
		k.users[user] = append(k.users[user], g)
	}
	// If a key's line was skipped, drop its other lines too: they might bypass that line's restrictions.
	k.users[user] = slices.DeleteFunc(k.users[user], func(g authorizedKey) bool { return refused[string(g.key)] })
	return nil
}

// checkWriters returns an error if other accounts could change file. harm says what they could then do.
func checkWriters(file, harm string) error {
	name, err := etc.OpenToOthers(file)
	if name != "" {
		return fmt.Errorf("others can write %s, and so %s; run chmod go-w %[1]s", name, harm)
	}
	return err
}

// authenticate returns the authorized_keys line by which key, which may be a certificate, logs in as user.
func (k *Keys) authenticate(user string, key ssh.PublicKey, from netip.Addr) (authorizedKey, error) {
	line, err := k.authorize(user, key, from)
	cert, certified := key.(*ssh.Certificate)
	if err != nil || !certified {
		return line, err
	}
	if err := checkUserCertificate(cert, from); err != nil {
		return authorizedKey{}, fmt.Errorf("%w: its certificate does not hold: %w", errRestricted, err)
	}
	if _, permitted := cert.Extensions["permit-pty"]; !permitted {
		line.noPTY = true
	}
	return line, nil
}

// authorize returns user's first authorized_keys line that has key or its authority, allows the address from,
// and has not expired. It decides whether a caller who has logged in may stay. A login needs authenticate,
// which also checks the certificate itself: as in sshd, a connection may outlast its certificate.
func (k *Keys) authorize(user string, key ssh.PublicKey, from netip.Addr) (authorizedKey, error) {
	if k.revoked != nil && k.revoked.revokes(key) {
		return authorizedKey{}, fmt.Errorf("%w: gateway.revoked_keys revokes it", errRestricted)
	}
	cert, certified := key.(*ssh.Certificate)
	if certified {
		key = cert.SignatureKey
	}
	listed := key.Marshal()
	why := errors.New("no key offered is in this user's authorized_keys")
	for _, g := range k.users[user] {
		switch {
		case g.authority != certified || !bytes.Equal(g.key, listed):
		case g.from != nil && !admits(g.from, from):
			why = fmt.Errorf("%w: its from= does not admit %s", errRestricted, from)
		case !g.expires.IsZero() && time.Now().After(g.expires):
			why = fmt.Errorf("%w: it expired at %s", errRestricted, g.expires.Format(time.RFC3339))
		case certified && !hasPrincipal(cert, g.wantedPrincipals(user)):
			why = fmt.Errorf("%w: its certificate has none of the principals %q", errRestricted, g.wantedPrincipals(user))
		default:
			return g, nil
		}
	}
	return authorizedKey{}, why
}

var errRestricted = errors.New("the key is known, but restricted")

// anotherKey matches a public key inside the comment of an authorized_keys line. That happens when
// a key is appended to a file that does not end in a newline.
var anotherKey = regexp.MustCompile(`(ssh-|ecdsa-)\S+\s+AAAA\S{20}`)

// parseAuthorizedKey parses a line of authorized_keys. For a bad option it returns both the key and an error.
func parseAuthorizedKey(line []byte) (authorizedKey, error) {
	key, comment, options, _, err := ssh.ParseAuthorizedKey(line)
	if err != nil {
		return authorizedKey{}, errors.New("not a public key; a line reads [OPTIONS] TYPE KEY [COMMENT], as in a .pub file")
	}
	if anotherKey.MatchString(comment) {
		return authorizedKey{}, errors.New("a second key follows the first, and would count as its comment; give each a line")
	}
	if _, ok := key.(*ssh.Certificate); ok {
		return authorizedKey{}, errors.New("this is a certificate; list its authority's key after cert-authority, or the key itself")
	}
	if err := checkStrength(key); err != nil {
		return authorizedKey{}, err
	}
	g := authorizedKey{key: key.Marshal()}
	for _, option := range options {
		if err := g.apply(option); err != nil {
			return g, err
		}
	}
	if g.principals != nil && !g.authority {
		return g, errors.New("principals= needs cert-authority")
	}
	return g, nil
}

// checkStrength refuses DSA keys and short RSA keys.
func checkStrength(key ssh.PublicKey) error {
	if plain, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := plain.CryptoPublicKey().(*rsa.PublicKey); ok && r.N.BitLen() < 1024 {
			return fmt.Errorf("an RSA key of %d bits is too short; make a new one", r.N.BitLen())
		}
	}
	return hostkeys.RefuseDSA(key)
}

func (g *authorizedKey) apply(option string) (err error) {
	name, value, hasValue := strings.Cut(option, "=")
	name = strings.ToLower(name)
	if hasValue {
		if len(value) < 2 || value[0] != '"' || value[len(value)-1] != '"' {
			return fmt.Errorf("the value of the option %q needs double quotes", name)
		}
		name, value = name+"=", value[1:len(value)-1]
	}
	switch name {
	case "from=":
		if g.from != nil {
			return errors.New("from= is given twice; join the lists with a comma")
		}
		g.from, err = parseSources(value)
	case "expiry-time=":
		var at time.Time
		if at, err = parseExpiry(value); g.expires.IsZero() || at.Before(g.expires) {
			g.expires = at
		}
	case "cert-authority":
		g.authority = true
	case "principals=":
		if g.principals != nil {
			return errors.New("principals= is given twice; join the lists with a comma")
		}
		if g.principals = strings.Split(value, ","); slices.Contains(g.principals, "") {
			return errors.New("principals= has an empty name")
		}
	case "restrict", "no-pty":
		g.noPTY = true
	case "pty":
		g.noPTY = false
	case "no-port-forwarding", "no-agent-forwarding", "no-x11-forwarding", "no-user-rc", "permitopen=", "permitlisten=":
		// These options restrict features that the gateway does not have, so there is nothing to do.
	default:
		return fmt.Errorf("the option %q cannot be honoured here; remove it", name)
	}
	return err
}

func parseExpiry(value string) (time.Time, error) {
	zone := time.Local
	digits, utc := strings.CutSuffix(value, "Z")
	if utc {
		zone = time.UTC
	}
	if n := len(digits); n == 8 || n == 12 || n == 14 {
		if at, err := time.ParseInLocation("20060102150405"[:n], digits, zone); err == nil && at.Year() >= 1970 {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("expiry-time=%q is not YYYYMMDD[HHMM[SS]][Z]", value)
}

// A source is one entry of a from= list: a network, or a pattern with * and ?.
type source struct {
	negated bool
	network netip.Prefix
	pattern string
}

func parseSources(list string) ([]source, error) {
	var sources []source
	for entry := range strings.SplitSeq(strings.ToLower(list), ",") {
		var s source
		entry, s.negated = strings.CutPrefix(entry, "!")
		if addr, err := netip.ParseAddr(entry); err == nil {
			s.network = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
		} else if s.network, err = netip.ParsePrefix(entry); err == nil {
			if s.network != s.network.Masked() {
				return nil, fmt.Errorf("from=: %s has bits set beyond its mask; did you mean %s?", entry, s.network.Masked())
			}
		} else if addressPattern(entry) {
			s.pattern = entry
		} else {
			// Refuse host names. Like sshd without UseDNS, the gateway never looks up the caller's
			// name, so an entry such as !badhost would block nobody.
			return nil, fmt.Errorf("from=: %q is not an address, a network or a pattern of addresses; host names are not looked up", entry)
		}
		sources = append(sources, s)
	}
	return sources, nil
}

func addressPattern(s string) bool {
	alphabet := "0123456789.*?"
	if strings.Contains(s, ":") {
		alphabet += "abcdef:"
	}
	return strings.ContainsAny(s, "*?") && strings.Trim(s, alphabet) == ""
}

// admits reports whether some source matches addr, and no negated one does.
func admits(sources []source, addr netip.Addr) bool {
	found := false
	for _, s := range sources {
		if match, _ := path.Match(s.pattern, addr.String()); match || s.network.Contains(addr) {
			if s.negated {
				return false
			}
			found = true
		}
	}
	return found
}
