package sshftp

import (
	"fmt"
	"strconv"
	"strings"
)

// Config is the [gridftp] table. The zero value is the default.
type Config struct {
	// PortRange holds the ports on which data connections are awaited.
	PortRange PortRange `toml:"port_range"`
}

// A PortRange is a span of TCP ports, both ends included. The zero value leaves
// the choice to the system.
type PortRange struct{ first, last uint16 }

// UnmarshalText reads "50000-51000", or "50000,51000" as GLOBUS_TCP_PORT_RANGE
// has it. Empty text is the zero value.
func (r *PortRange) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*r = PortRange{}
		return nil
	}
	from, to, _ := strings.Cut(strings.Replace(string(text), ",", "-", 1), "-")
	first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if err1 != nil || err2 != nil || first == 0 || first > last {
		return fmt.Errorf(`%q is not a range of ports from 1 to 65535, such as "50000-51000"`, text)
	}
	*r = PortRange{uint16(first), uint16(last)}
	return nil
}

func (r PortRange) String() string {
	if r == (PortRange{}) {
		return ""
	}
	return fmt.Sprintf("%d-%d", r.first, r.last)
}
