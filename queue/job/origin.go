package job

import (
	"crypto/sha256"
	"encoding/base64"
)

// An Origin is the SSH key and the address from which a job was asked for. Every job stores one,
// so the key is kept in binary.
type Origin struct {
	Key  [sha256.Size]byte `json:"key,omitzero" cbor:"1,keyasint,omitzero"` // zero if the site's own sshd checked the key
	From string            `json:"from,omitempty" cbor:"2,keyasint,omitempty"`
}

// Fingerprint returns the key's fingerprint as ssh-keygen -l prints it, or "" if the key is unknown.
func (o *Origin) Fingerprint() string {
	if o == nil || o.Key == [sha256.Size]byte{} {
		return ""
	}
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(o.Key[:])
}

// Address returns the caller's address, or "" if it is unknown.
func (o *Origin) Address() string {
	if o == nil {
		return ""
	}
	return o.From
}
