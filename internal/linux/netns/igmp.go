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

func (l *link) Groups() (groups []netip.Addr) {
	for _, file := range l.space.igmpFiles {
		text, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<20)) // what it lacks is found next time
		groups = append(groups, parseGroups(string(text), l.device.Attrs().Index)...)
	}
	return groups
}

// parseGroups reads /proc/net/igmp, in which an interface's line is followed by its
// groups', or igmp6, in which each line has both.
func parseGroups(text string, index int) (groups []netip.Addr) {
	ours := false
	for line := range strings.Lines(text) {
		fields := append(strings.Fields(line), "", "", "")
		if line[0] != '\t' {
			ours, fields = fields[0] == strconv.Itoa(index), fields[2:]
		}
		b, _ := hex.DecodeString(fields[0])
		if len(b) == net.IPv4len {
			slices.Reverse(b) // it is printed as a little-endian number
		}
		if a, _ := netip.AddrFromSlice(b); ours && a.IsMulticast() && !a.IsInterfaceLocalMulticast() {
			groups = append(groups, a)
		}
	}
	return groups
}
