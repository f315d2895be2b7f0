package gateway

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/crypto/ssh"

	"gridms/etc/hostkeys"
)

// sourceAddress is the only critical option of a certificate that the gateway honours. In
// particular it runs no force-command, and must not give the holder more than that command.
const sourceAddress = "source-address"

// checkUserCertificate checks all that does not depend on authorized_keys.
func checkUserCertificate(cert *ssh.Certificate, from netip.Addr) error {
	if err := hostkeys.CheckCertificate(cert, hostkeys.User, sourceAddress); err != nil {
		return err
	}
	if err := checkStrength(cert.Key); err != nil {
		return err
	}
	list, restricted := cert.CriticalOptions[sourceAddress]
	if !restricted {
		return nil
	}
	sources, err := parseSources(list)
	if err != nil || slices.ContainsFunc(sources, func(s source) bool { return s.negated || s.pattern != "" }) {
		return fmt.Errorf("its source-address %.200q is not a list of addresses and networks", list)
	}
	if !admits(sources, from) {
		return fmt.Errorf("its source-address does not admit %s", from)
	}
	return nil
}

// wantedPrincipals returns the names of which a certificate needs one to log in as user by this line.
func (g authorizedKey) wantedPrincipals(user string) []string {
	if g.principals != nil {
		return g.principals
	}
	return []string{user}
}

func hasPrincipal(cert *ssh.Certificate, wanted []string) bool {
	return slices.ContainsFunc(cert.ValidPrincipals, func(p string) bool { return slices.Contains(wanted, p) })
}
