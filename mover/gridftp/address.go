package gridftp

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// FormatAddress spells an IPv4 address as PASV and PORT do: "127,0,0,1,195,80".
func FormatAddress(a netip.AddrPort) string {
	return fmt.Sprintf("%s,%d,%d", strings.ReplaceAll(a.Addr().String(), ".", ","), a.Port()>>8, a.Port()&0xff)
}

// ParseAddress reads what FormatAddress writes.
func ParseAddress(s string) (netip.AddrPort, error) {
	var b [6]byte
	fields := strings.Split(s, ",")
	ok := len(fields) == len(b)
	for i := 0; ok && i < len(b); i++ {
		n, err := strconv.ParseUint(fields[i], 10, 8)
		b[i], ok = byte(n), err == nil
	}
	if !ok {
		return netip.AddrPort{}, fmt.Errorf("%.80q is not an address such as 192,0,2,1,195,80", s)
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[:4])), uint16(b[4])<<8|uint16(b[5])), nil
}

// FormatExtendedAddress spells an address as EPRT does: "|2|::1|50000|".
func FormatExtendedAddress(a netip.AddrPort) string {
	family := 2
	if a.Addr().Is4() {
		family = 1
	}
	return fmt.Sprintf("|%d|%v|%d|", family, a.Addr().WithZone(""), a.Port())
}

// ParseExtendedAddress reads what FormatExtendedAddress writes, with any delimiter.
func ParseExtendedAddress(s string) (netip.AddrPort, error) {
	if fields := strings.Split(s, s[:min(1, len(s))]); len(fields) == 5 && fields[4] == "" {
		ip, err1 := netip.ParseAddr(fields[2])
		port, err2 := strconv.ParseUint(fields[3], 10, 16)
		if err1 == nil && err2 == nil && (fields[1] == "1" && ip.Is4() || fields[1] == "2" && ip.Is6()) {
			return netip.AddrPortFrom(ip.Unmap(), uint16(port)), nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("%.80q is not an address such as |2|2001:db8::1|50000|", s)
}
