//go:build linux

package netns

import (
	"encoding/hex"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Groups returns the multicast groups that the host's stack has joined on the device.
func (l *link) Groups() (groups []netip.Addr) {
	const maxSize = 1 << 20
	for _, file := range l.space.igmpFiles {
		// What a failed read misses is found the next time.
		text, _ := io.ReadAll(io.NewSectionReader(file, 0, maxSize))
		groups = append(groups, parseGroups(string(text), l.device.Attrs().Index)...)
	}
	return groups
}

// parseGroups returns the groups of the interface with an index, other than those that never leave
// it. In /proc/net/igmp, an interface's line is followed by an indented line for each of its groups.
// In igmp6, each line has an interface's index and name, and then a group.
func parseGroups(text string, index int) (groups []netip.Addr) {
	ours := false
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		groupField := 0
		if line[0] != '\t' {
			ours = len(fields) > 0 && fields[0] == strconv.Itoa(index)
			groupField = 2
		}
		if !ours || groupField >= len(fields) {
			continue
		}
		if a := parseHexAddr(fields[groupField]); a.IsMulticast() && !a.IsInterfaceLocalMulticast() {
			groups = append(groups, a)
		}
	}
	return groups
}

// parseHexAddr parses an address as those files print it. For anything else it returns the zero Addr.
func parseHexAddr(text string) netip.Addr {
	b, _ := hex.DecodeString(text)
	if len(b) == net.IPv4len {
		slices.Reverse(b) // it is printed as a little-endian number
	}
	a, _ := netip.AddrFromSlice(b)
	return a
}
