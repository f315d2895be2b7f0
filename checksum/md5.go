package checksum

import (
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// MD5 is the RFC 1321 digest of some bytes. Some dCache pools keep no other checksum.
type MD5 [md5.Size]byte

// ParseMD5 reads 32 hex digits in either case, with or without dCache's type
// prefix "2:" or the label "MD5:".
func ParseMD5(s string) (sum MD5, err error) {
	digits := strings.ToLower(s)
	if at := strings.IndexAny(digits, ":="); at >= 0 && slices.Contains([]string{"2", "md5"}, digits[:at]) {
		digits = strings.TrimLeft(digits[at+1:], " ")
	}
	raw, err := hex.DecodeString(digits)
	if err != nil || len(raw) != len(sum) {
		return sum, fmt.Errorf("%.60q is not an MD5 checksum: give 32 hex digits", s)
	}
	return MD5(raw), nil
}

// String returns 32 lower-case hex digits.
func (m MD5) String() string { return hex.EncodeToString(m[:]) }

// MarshalText writes the checksum as String does.
func (m MD5) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads the checksum as ParseMD5 does.
func (m *MD5) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMD5(string(text))
	return err
}
