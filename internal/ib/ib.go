// Package ib holds InfiniBand's value types, which every other layer shares. It has no state and
// needs no lock.
//
// Addresses, keys and link parameters have the encodings of the InfiniBand Architecture
// Specification (IBA), volume 1. Start with these:
//
//	lid.go, guid.go   addresses: LID, GUID and GID
//	keys.go           P_Key, Q_Key and M_Key
//	node.go, port.go  nodes, and the states and capabilities of their ports
//	rate.go           link widths and speeds
//	counter.go        port counters
//	path.go           address vectors and MTUs
//	psn.go            packet sequence numbers
//	timeout.go        the encodings of time
//
// The types of the verbs name their counterparts in libibverbs. Their enumerations have the values
// that Linux gives them:
//
//	qp.go             queue pairs and their attributes
//	memory.go         memory keys, access flags and windows
//	wr.go, wc.go      work requests and work completions
//	limits.go         an adapter's limits
//	event.go          asynchronous events
package ib

import (
	"fmt"
	"strings"
)

// flagNames spells a set of flags as C does. The names are those of the bits from the lowest up,
// separated by spaces. Bits without a name are shown in hexadecimal.
func flagNames[T ~uint32](set T, prefix, names string) string {
	var parts []string
	for i, name := range strings.Fields(names) {
		if set&(1<<i) != 0 {
			parts = append(parts, prefix+name)
			set &^= 1 << i
		}
	}
	if set != 0 || parts == nil {
		parts = append(parts, fmt.Sprintf("%#x", uint32(set)))
	}
	return strings.Join(parts, "|")
}
