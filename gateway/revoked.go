package gateway

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/etc/hostkeys"
)

// A key revocation list (KRL) is what ssh-keygen -k writes. OpenSSH's PROTOCOL.krl describes it.
const (
	krlMagic = "SSHKRL\n\x00"
	maxKRL   = 16 << 20 // bytes

	// The types of section.
	krlCertificates = 1
	krlKeys         = 2
	krlSHA1         = 3
	krlSHA256       = 5

	// The types of section within krlCertificates.
	krlSerialList   = 0x20
	krlSerialRange  = 0x21
	krlSerialBitmap = 0x22
	krlIDs          = 0x23
)

// revocations are the keys and certificates that may not log in, whatever authorized_keys says.
type revocations struct {
	hashes      map[string]bool                 // the SHA-256 or SHA-1 of each key
	byAuthority map[string]*revokedCertificates // by the authority's key; "" stands for any
	digest      [sha256.Size]byte               // of the content, for comparing DMs
}

// revokedCertificates are the revoked certificates of one authority.
type revokedCertificates struct {
	ids     map[string]bool
	serials map[uint64]bool
	ranges  [][2]uint64 // the first and the last serial
	bitmaps []serialBitmap
}

// In a serialBitmap, bit n is set if the serial first+n is revoked.
type serialBitmap struct {
	first uint64
	bits  *big.Int
}

// revokes reports whether key is revoked. A certificate is also revoked with its key, and with its authority.
func (r *revocations) revokes(key ssh.PublicKey) bool {
	if cert, ok := key.(*ssh.Certificate); ok {
		return r.revokes(cert.Key) || r.revokes(cert.SignatureKey) ||
			r.byAuthority[""].has(cert) || r.byAuthority[string(cert.SignatureKey.Marshal())].has(cert)
	}
	long, short := sha256.Sum256(key.Marshal()), sha1.Sum(key.Marshal())
	return r.hashes[string(long[:])] || r.hashes[string(short[:])]
}

func (c *revokedCertificates) has(cert *ssh.Certificate) bool {
	if c == nil {
		return false
	}
	serial := cert.Serial
	inRange := func(r [2]uint64) bool { return r[0] <= serial && serial <= r[1] }
	inBitmap := func(b serialBitmap) bool {
		return serial >= b.first && serial-b.first < uint64(b.bits.BitLen()) && b.bits.Bit(int(serial-b.first)) == 1
	}
	return c.ids[cert.KeyId] || c.serials[serial] || slices.ContainsFunc(c.ranges, inRange) || slices.ContainsFunc(c.bitmaps, inBitmap)
}

// readRevocations reads what sshd takes as RevokedKeys: a KRL, or public keys one to a line.
// Whatever it does not understand is an error, since it may be meant to revoke a key.
func readRevocations(file string) (*revocations, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxKRL+1))
	if err != nil {
		return nil, err
	}
	r := &revocations{hashes: map[string]bool{}, byAuthority: map[string]*revokedCertificates{}}
	switch krl, isKRL := bytes.CutPrefix(data, []byte(krlMagic)); {
	case len(data) > maxKRL:
		return nil, fmt.Errorf("%s is larger than %d MiB", file, maxKRL>>20)
	case !isKRL:
		return r, r.readKeyLines(file)
	case !r.parseKRL(krl):
		return nil, fmt.Errorf("%s is damaged, or has a kind of section that is not supported; write it again with ssh-keygen -k", file)
	}
	return r, nil
}

func (r *revocations) readKeyLines(file string) error {
	text, err := etc.ReadText(file)
	if err != nil {
		return err
	}
	r.digest = sha256.Sum256(text)
	var errs []error
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		key, comment, _, _, err := ssh.ParseAuthorizedKey(line)
		if err != nil || anotherKey.MatchString(comment) {
			errs = append(errs, fmt.Errorf("%s:%d: not one public key; to revoke by serial or id, make a list with ssh-keygen -k", file, i+1))
			continue
		}
		r.addKey(hostkeys.PlainKey(key).Marshal())
	}
	return errors.Join(errs...)
}

func (r *revocations) addKey(key []byte) {
	hash := sha256.Sum256(key)
	r.hashes[string(hash[:])] = true
}

// parseKRL parses what follows the magic number, and reports whether all of it is well formed.
func (r *revocations) parseKRL(in cryptobyte.String) bool {
	const versionDateAndFlags = 3 * 8
	var format uint32
	var reserved, comment cryptobyte.String
	if !in.ReadUint32(&format) || format != 1 || !in.Skip(versionDateAndFlags) || !readString(&in, &reserved) || !readString(&in, &comment) {
		return false
	}
	r.digest = sha256.Sum256(in) // without the date, so that each DM may write its own list
	return eachSection(in, func(kind uint8, body cryptobyte.String) bool {
		switch kind {
		case krlCertificates:
			return r.parseCertificates(body)
		case krlKeys:
			return eachString(body, r.addKey)
		case krlSHA1, krlSHA256:
			return eachString(body, func(hash []byte) { r.hashes[string(hash)] = true })
		}
		return false
	})
}

func (r *revocations) parseCertificates(in cryptobyte.String) bool {
	var authority, reserved cryptobyte.String
	if !readString(&in, &authority) || !readString(&in, &reserved) {
		return false
	}
	c := r.byAuthority[string(authority)]
	if c == nil {
		c = &revokedCertificates{ids: map[string]bool{}, serials: map[uint64]bool{}}
		r.byAuthority[string(authority)] = c
	}
	return eachSection(in, c.parseSection)
}

func (c *revokedCertificates) parseSection(kind uint8, body cryptobyte.String) bool {
	var first, last uint64
	var bits cryptobyte.String
	switch {
	case kind == krlIDs:
		return eachString(body, func(id []byte) { c.ids[string(id)] = true })
	case kind == krlSerialList:
		for body.ReadUint64(&first) {
			c.serials[first] = true
		}
	case kind == krlSerialRange && body.ReadUint64(&first) && body.ReadUint64(&last) && first <= last:
		c.ranges = append(c.ranges, [2]uint64{first, last})
	case kind == krlSerialBitmap && body.ReadUint64(&first) && readString(&body, &bits):
		c.bitmaps = append(c.bitmaps, serialBitmap{first, new(big.Int).SetBytes(bits)})
	default:
		return false
	}
	return body.Empty()
}

func eachSection(in cryptobyte.String, parse func(kind uint8, body cryptobyte.String) bool) bool {
	for !in.Empty() {
		var kind uint8
		var body cryptobyte.String
		if !in.ReadUint8(&kind) || !readString(&in, &body) || !parse(kind, body) {
			return false
		}
	}
	return true
}

func eachString(in cryptobyte.String, use func([]byte)) bool {
	for !in.Empty() {
		var s cryptobyte.String
		if !readString(&in, &s) {
			return false
		}
		use(s)
	}
	return true
}

// readString reads a string as SSH encodes it: its length in four bytes, and then its bytes.
func readString(in, s *cryptobyte.String) bool {
	var length uint32
	return in.ReadUint32(&length) && in.ReadBytes((*[]byte)(s), int(length))
}
