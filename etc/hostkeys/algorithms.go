package hostkeys

import (
	"errors"
	"fmt"

	"gridms/etc"

	"golang.org/x/crypto/ssh"
)

// KeyExchanges returns the key exchanges that GridMS's servers and clients offer: the SSH library's
// defaults, except the one that uses SHA-1.
func KeyExchanges() []string {
	return []string{
		ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519,
		ssh.KeyExchangeECDHP256, ssh.KeyExchangeECDHP384, ssh.KeyExchangeECDHP521, ssh.KeyExchangeDH14SHA256,
	}
}

var errDSA = errors.New("a DSA key signs only with SHA-1, which is off; replace it with one from ssh-keygen -t ecdsa")

// RefuseDSA returns an error if key is a DSA key, since DSA can sign only with SHA-1.
func RefuseDSA(key ssh.PublicKey) error {
	if key.Type() == ssh.InsecureKeyAlgoDSA { //nolint:staticcheck // named only to be refused
		return errDSA
	}
	return nil
}

// ReadPrivateKey reads a key that has no passphrase. The signer never uses SHA-1.
func ReadPrivateKey(path string) (ssh.Signer, error) {
	pem, err := etc.ReadText(path)
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(pem)
	if err != nil {
		return nil, fmt.Errorf("%s is not a private key without a passphrase: %w", path, err)
	}
	if key, err = WithoutSHA1(key); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// WithoutSHA1 returns a signer for key that never signs with SHA-1, or an error for a DSA key. By
// default, the SSH library signs with SHA-1 if the peer offers nothing better for an RSA key.
func WithoutSHA1(key ssh.Signer) (ssh.Signer, error) {
	if rsa, ok := key.(ssh.AlgorithmSigner); ok && key.PublicKey().Type() == ssh.KeyAlgoRSA {
		return ssh.NewSignerWithAlgorithms(rsa, []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256})
	}
	return key, RefuseDSA(key.PublicKey())
}
