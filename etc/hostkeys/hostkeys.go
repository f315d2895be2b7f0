// Package hostkeys reads SSH keys and certificates, and checks host keys against a known_hosts
// file as OpenSSH's client does.
//
// x/crypto's knownhosts would refuse servers that ssh accepts: it compares host names
// case-sensitively, applies a line without a port to port 22 only, and reads neither a byte order
// mark nor UTF-16. It also silently skips a malformed @revoked line.
package hostkeys

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"gridms/etc"
)

// The markers that may begin a line.
const (
	plain     = ""
	authority = "cert-authority"
	revoked   = "revoked"
)

// A File is the content of a known_hosts file.
type File struct {
	path       string
	entries    []entry
	unreadable int // the number of the first line that could not be parsed, or 0
}

type entry struct {
	line   int
	marker string
	hosts  []string
	key    ssh.PublicKey
}

// Read reads a known_hosts file. It skips lines that it cannot parse, since OpenSSH supports more key types. But
// such a line is an error if it has a marker other than @cert-authority: it may be meant to revoke a key.
func Read(path string) (*File, error) {
	text, err := etc.ReadText(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path}
	for i, line := range strings.Split(string(text), "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		e, ok := parse(words)
		e.line = i + 1
		switch {
		case ok:
			f.entries = append(f.entries, e)
		case e.marker != plain && e.marker != authority:
			return nil, fmt.Errorf("%s, line %d: write @revoked or @cert-authority, then HOSTS TYPE KEY", path, e.line)
		default:
			f.unreadable = cmp.Or(f.unreadable, e.line)
		}
	}
	return f, nil
}

func parse(words []string) (e entry, ok bool) {
	if marker, marked := strings.CutPrefix(words[0], "@"); marked {
		e.marker, words = marker, words[1:]
	}
	if len(words) < 3 || !slices.Contains([]string{plain, authority, revoked}, e.marker) {
		return e, false
	}
	blob, err := base64.StdEncoding.DecodeString(words[2])
	if err == nil {
		e.key, err = ssh.ParsePublicKey(blob)
	}
	e.hosts = strings.Split(words[0], ",")
	return e, err == nil && e.key.Type() == words[1]
}

// Entries describes each key of the file with its marker and hosts, for comparing files.
func (f *File) Entries() (entries []string) {
	for _, e := range f.entries {
		entries = append(entries, fmt.Sprint(e.marker, e.hosts, ssh.FingerprintSHA256(e.key)))
	}
	return entries
}

// onlyWildcards escapes a pattern for path.Match, so that only * and ? stay special.
var onlyWildcards = strings.NewReplacer(`[`, `\[`, `\`, `\\`)

func (e entry) matches(name string) (found bool) {
	for _, host := range e.hosts {
		if hashed, ok := strings.CutPrefix(host, "|1|"); ok {
			salt, sum, _ := strings.Cut(hashed, "|")
			key, _ := base64.StdEncoding.DecodeString(salt) // a malformed salt just fails to match
			mac := hmac.New(sha1.New, key)
			mac.Write([]byte(name))
			return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
		}
		pattern, negated := strings.CutPrefix(strings.ToLower(host), "!")
		if match, _ := path.Match(onlyWildcards.Replace(pattern), name); match && negated {
			return false
		} else if match {
			found = true
		}
	}
	return found
}

// lookup returns the lines with this marker for address. If there are none, it returns
// those for the host without a port.
func (f *File) lookup(marker, address string) (found []entry, hostOnly bool) {
	address = strings.ToLower(address)
	host, _, _ := net.SplitHostPort(address)
	for i, name := range []string{knownhosts.Normalize(address), host} {
		for _, e := range f.entries {
			if e.marker == marker && e.matches(name) {
				found = append(found, e)
			}
		}
		if len(found) > 0 {
			return found, i > 0
		}
	}
	return nil, false
}

// revokes reports whether e revokes a plain key. As in ssh, a line with a certificate revokes the certified key.
func (e entry) revokes(key ssh.PublicKey) bool {
	return e.marker == revoked && bytes.Equal(PlainKey(e.key).Marshal(), key.Marshal())
}

func hasKey(entries []entry, key ssh.PublicKey) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return bytes.Equal(e.key.Marshal(), key.Marshal()) })
}

// Algorithms returns the host key algorithms to offer to the server at address, with those that known_hosts has
// for it first. A server has several keys, and might otherwise present one that is not in the file.
func (f *File) Algorithms(address string) []string {
	authorities, _ := f.lookup(authority, address)
	pinned, _ := f.lookup(plain, address)
	var first, rest []string
	for _, name := range ssh.SupportedAlgorithms().HostKeys {
		kind := name
		if name == ssh.KeyAlgoRSASHA256 || name == ssh.KeyAlgoRSASHA512 {
			kind = ssh.KeyAlgoRSA
		}
		if hasKind(pinned, kind) || len(authorities) > 0 && strings.Contains(name, "-cert-") {
			first = append(first, name)
		} else {
			rest = append(rest, name)
		}
	}
	return append(first, rest...)
}

func hasKind(entries []entry, kind string) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.key.Type() == kind })
}

// Check returns nil if the server at HOST:PORT may present key. Otherwise the error says
// what to do.
func (f *File) Check(address string, key ssh.PublicKey) error {
	cert, certified := key.(*ssh.Certificate)
	key = PlainKey(key)
	subject := fmt.Sprintf("the host key of %s (%s %s)", address, key.Type(), ssh.FingerprintSHA256(key))
	for _, e := range f.entries {
		if e.revokes(key) || certified && e.revokes(cert.SignatureKey) {
			return fmt.Errorf("%s is revoked by line %d of %s", subject, e.line, f.path)
		}
	}
	pinned, hostOnly := f.lookup(plain, address)
	if hasKey(pinned, key) {
		return nil
	}
	if authorities, _ := f.lookup(authority, address); certified && hasKey(authorities, cert.SignatureKey) {
		if err := checkHostCertificate(cert, address); err != nil {
			return fmt.Errorf("%s has a certificate that does not hold: %w", subject, err)
		}
		return nil
	}

	host, port, _ := net.SplitHostPort(address)
	advice := fmt.Sprintf("check the fingerprint on that host, then run: ssh-keyscan -p %s %s >> %s", port, host, f.path)
	if f.unreadable > 0 {
		advice = fmt.Sprintf("line %d of %s was passed over, as it is not HOSTS TYPE KEY; mend it, or %s", f.unreadable, f.path, advice)
	}
	switch old := slices.IndexFunc(pinned, func(e entry) bool { return e.key.Type() == key.Type() }); {
	case len(pinned) == 0 || hostOnly:
		return fmt.Errorf("%s is unknown; %s", subject, advice)
	case old < 0:
		return fmt.Errorf("%s is unknown, and it has no host key of a kind that is on file; %s", subject, advice)
	default:
		return fmt.Errorf("%s has changed; if that is expected, delete line %d of %s, %s", subject, pinned[old].line, f.path, advice)
	}
}

func checkHostCertificate(cert *ssh.Certificate, address string) error {
	if err := CheckCertificate(cert, Host); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(strings.ToLower(address))
	for _, principal := range cert.ValidPrincipals {
		if match, _ := path.Match(onlyWildcards.Replace(principal), host); match {
			return nil
		}
	}
	return fmt.Errorf("%s is not among its principals", host)
}

// CheckOnce returns Check for the key exchanges of one connection. Like ssh, it does not check again
// the key that it has accepted, since a long transfer may outlast the server's certificate.
func (f *File) CheckOnce() func(address string, key ssh.PublicKey) error {
	var accepted []byte
	return func(address string, key ssh.PublicKey) error {
		if bytes.Equal(key.Marshal(), accepted) {
			return nil
		}
		err := f.Check(address, key)
		if err == nil {
			accepted = key.Marshal()
		}
		return err
	}
}

// Outdated returns an error with advice if handshake failed because the server's host key can sign
// only with SHA-1. For any other error it returns nil.
func Outdated(handshake error) error {
	e, ok := errors.AsType[*ssh.AlgorithmNegotiationError](handshake)
	if !ok || e.What != "host key" || !slices.Contains(e.RequestedAlgorithms, ssh.KeyAlgoRSA) {
		return nil
	}
	return errors.New("its sshd signs only with ssh-rsa (SHA-1), as before OpenSSH 7.2; give it an ECDSA or Ed25519 host key, and pin that")
}
