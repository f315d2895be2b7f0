// Package keyfile makes the keys of a new site, in OpenSSH's formats. It never
// overwrites a file.
package keyfile

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"gridms/etc/hostkeys"

	"golang.org/x/crypto/ssh"
)

// Write creates the file at path, unless it already exists, and reports whether it created it.
func Write(path string, content []byte, mode fs.FileMode) (made bool, err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		// Remove the partly written file, or the next run would keep it as if it were complete.
		return false, errors.Join(err, os.Remove(path))
	}
	return true, nil
}

// Key returns the private key at path, first generating one if the file does not exist. It also writes
// the public key to path.pub, if that is missing. New keys are ECDSA, since FIPS hosts refuse Ed25519.
func Key(path string) (key ssh.Signer, made bool, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, false, err
	}
	block, err := ssh.MarshalPrivateKey(private, "gridms "+filepath.Base(path))
	if err != nil {
		return nil, false, err
	}
	if made, err = Write(path, pem.EncodeToMemory(block), 0o600); err != nil {
		return nil, false, err
	}
	if key, err = hostkeys.ReadPrivateKey(path); err != nil {
		return nil, false, err
	}
	_, err = Write(path+".pub", ssh.MarshalAuthorizedKey(key.PublicKey()), 0o644)
	return key, made, err
}

// NewSecret returns a random cluster secret or password.
func NewSecret() string { return rand.Text() + rand.Text() }
