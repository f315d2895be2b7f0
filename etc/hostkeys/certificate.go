package hostkeys

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

// A Role says whether a key proves a user or a host.
type Role uint32

// The roles, numbered as in a certificate.
const (
	User Role = ssh.UserCert
	Host Role = ssh.HostCert
)

// PlainKey returns the key that a certificate certifies, or key itself if it is no certificate.
func PlainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// CheckCertificate returns nil if cert is for this role, is valid now, has no critical options but
// the known ones, and bears a good signature. The caller must check that it trusts the signer, and
// that one of the principals is the right one.
func CheckCertificate(cert *ssh.Certificate, role Role, knownOptions ...string) error {
	for option := range cert.CriticalOptions {
		if !slices.Contains(knownOptions, option) {
			return fmt.Errorf("its critical option %.64q cannot be honoured here", option)
		}
	}
	switch format := cert.Signature.Format; {
	case Role(cert.CertType) != role && role == Host:
		return errors.New("it is not a host certificate; sign the key with ssh-keygen -h")
	case Role(cert.CertType) != role:
		return errors.New("it is not a user certificate; sign the key without ssh-keygen's -h")
	case !slices.Contains(ssh.SupportedAlgorithms().PublicKeyAuths, format):
		return fmt.Errorf("its authority signed with %.64q, and SHA-1 is off; sign again with ssh-keygen -t rsa-sha2-512", format)
	case len(cert.ValidPrincipals) == 0:
		return errors.New("it names no principal; sign the key with ssh-keygen -n")
	}
	switch now := uint64(time.Now().Unix()); {
	case now < cert.ValidAfter:
		return fmt.Errorf("it is not valid before %s", formatValidity(cert.ValidAfter))
	case now >= cert.ValidBefore:
		return fmt.Errorf("it expired at %s", formatValidity(cert.ValidBefore))
	}
	checker := ssh.CertChecker{SupportedCriticalOptions: knownOptions}
	return checker.CheckCert(cert.ValidPrincipals[0], cert) // verifies the signature
}

// expiresSoon reports whether a valid certificate is in the last tenth of its life, and in its last week.
// Sites renew a certificate of one day every few hours, and one of a year by hand. A certificate that is
// valid since "always" does not show how long its life is, so it gets the whole week.
func expiresSoon(cert *ssh.Certificate) bool {
	const week = 7 * 24 * 60 * 60
	notice := min((cert.ValidBefore-cert.ValidAfter)/10, week)
	return uint64(time.Now().Unix())+notice >= cert.ValidBefore
}

func formatValidity(seconds uint64) string {
	return time.Unix(int64(min(seconds, math.MaxInt64/2)), 0).UTC().Format(time.RFC3339)
}
