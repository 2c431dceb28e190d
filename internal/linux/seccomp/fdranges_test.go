//go:build linux

package seccomp

import "testing"

// Programs without the preloaded library see these numbers, and the manual lists them.
func TestTheReservedNumbers(t *testing.T) {
	usual := fdRangesBelow(4096)
	for _, c := range []struct {
		ranges RangeList
		want   string
	}{
		{usual.CharDevs, "992 to 1007 or 3520 to 4031"},
		{usual.Sockets, "1008 to 1023 or 4032 to 4095 or 2044 to 2047"},
		{fdRangesBelow(highestChosen).CharDevs, "992 to 1007 or 56320 to 64511"},
		{usual.CharDevs.From(1000), "1000 to 1007 or 3520 to 4031"},
		{usual.CharDevs.From(1008), "3520 to 4031"},
	} {
		if got := c.ranges.String(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
