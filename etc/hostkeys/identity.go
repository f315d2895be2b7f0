package hostkeys

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
)

// An Identity is a private key and, if the file KEY-cert.pub lies beside it, its certificate.
// The certificate is read again at each use, so that it can be renewed at any time.
type Identity struct {
	Key ssh.Signer

	role        Role
	certificate *Reread[ssh.Certificate]
	warned      atomic.Bool // of the certificate file's present fault
	certified   atomic.Bool // there was a certificate at the last use
}

// NewIdentity returns the identity of key, which was read from path. As in ssh, a certificate
// that cannot be used is no error, since the key alone may be enough. LoadError reports it.
func NewIdentity(path string, key ssh.Signer, role Role) *Identity {
	id := &Identity{Key: key, role: role}
	id.certificate, _ = NewReread(path+"-cert.pub", id.readCertificate)
	id.certified.Store(id.certificate.Last() != nil)
	return id
}

// LoadError returns why NewIdentity could not use the certificate file. It is nil if there was no such file.
func (id *Identity) LoadError() error { return id.certificate.firstErr }

// ReadIdentity is ReadPrivateKey and NewIdentity.
func ReadIdentity(path string, role Role) (*Identity, error) {
	key, err := ReadPrivateKey(path)
	if err != nil {
		return nil, err
	}
	return NewIdentity(path, key, role), nil
}

// readCertificate returns nil if there is no such file.
func (id *Identity) readCertificate(path string) (*ssh.Certificate, error) {
	text, err := etc.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text) // after an error, key is nil
	cert, ok := key.(*ssh.Certificate)
	switch {
	case !ok:
		return nil, fmt.Errorf("%s is not an OpenSSH certificate", path)
	case !bytes.Equal(cert.Key.Marshal(), id.Key.PublicKey().Marshal()):
		return nil, fmt.Errorf("%s is the certificate of another key", path)
	}
	return cert, nil
}

// Signers returns what to offer to the peer: the certificate, if there is one, and then the key.
//
// If the file exists but cannot be used, as while it is being rewritten, the last good certificate
// stands in. If it has been removed, the key is offered alone. Signers calls warn, unless that is
// nil, once when either begins.
func (id *Identity) Signers(warn func(error)) []ssh.Signer {
	cert, err := id.certificate.Current()
	warned, certified := id.warned.Swap(err != nil), id.certified.Swap(cert != nil)
	switch {
	case warn == nil:
	case err != nil && !warned:
		warn(err)
	case cert == nil && certified:
		warn(id.goneError())
	}
	if cert != nil {
		if signer, err := ssh.NewCertSigner(cert, id.Key); err == nil { // readCertificate has compared the keys
			return []ssh.Signer{signer, id.Key}
		}
	}
	return []ssh.Signer{id.Key}
}

// CheckStillCertified returns an error if id has no certificate, while old, an earlier reading of the same file, was offered with one.
func (id *Identity) CheckStillCertified(old *Identity) error {
	if id.certificate.path == old.certificate.path && old.certified.Load() && id.certificate.Last() == nil {
		return id.goneError()
	}
	return nil
}

func (id *Identity) goneError() error {
	return fmt.Errorf("%s is gone, so the key is offered without a certificate", id.certificate.path)
}

// CheckCertificate returns an error if there is a certificate that cannot be used, that any peer
// would refuse, or that is about to expire.
func (id *Identity) CheckCertificate() error {
	if err := id.checkUsable(); err != nil {
		return err
	}
	if cert := id.certificate.Last(); cert != nil && expiresSoon(cert) {
		return fmt.Errorf("%s is about to expire, at %s", id.certificate.path, formatValidity(cert.ValidBefore))
	}
	return nil
}

// checkUsable returns an error if there is a certificate that cannot be used, or that any peer would refuse now.
func (id *Identity) checkUsable() error {
	cert, err := id.certificate.Current()
	if err != nil || cert == nil {
		return err
	}
	var options []string // the peer decides which it knows
	for option := range cert.CriticalOptions {
		options = append(options, option)
	}
	if err := CheckCertificate(cert, id.role, options...); err != nil {
		return fmt.Errorf("%s does not hold: %w", id.certificate.path, err)
	}
	return nil
}

// ExplainRefusal says why a peer may have refused the certificate. It returns "" if there is none.
func (id *Identity) ExplainRefusal() string {
	if err := id.checkUsable(); err != nil {
		return err.Error()
	}
	cert := id.certificate.Last()
	if cert == nil {
		return ""
	}
	return fmt.Sprintf("its certificate was refused too, so check that the authority %s and one of the principals %q are trusted there",
		ssh.FingerprintSHA256(cert.SignatureKey), cert.ValidPrincipals)
}
