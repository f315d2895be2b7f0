package etc

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A PortRange is a span of TCP ports, both ends included. The zero value leaves
// the choice to the kernel.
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
		return fmt.Errorf(`%.40q is not a range of ports from 1 to 65535, such as "50000-51000"`, text)
	}
	*r = PortRange{uint16(first), uint16(last)}
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (r PortRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r PortRange) String() string {
	if r == (PortRange{}) {
		return ""
	}
	return fmt.Sprintf("%d-%d", r.first, r.last)
}

// All yields each port once, or 0 for the zero value. It starts at a random one,
// so that a late connection for a listener that is gone is unlikely to meet another.
func (r PortRange) All() iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		count := int(r.last-r.first) + 1
		start := rand.N(count)
		for i := range count {
			if !yield(r.first + uint16((start+i)%count)) {
				return
			}
		}
	}
}
