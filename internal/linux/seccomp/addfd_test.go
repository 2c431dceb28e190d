//go:build linux

package seccomp

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

func tableWith(open int, soft, hard uint64, shared bool) procmem.FileTable {
	return procmem.FileTable{
		Count: open, IsOpen: func(fd int) bool { return fd < open },
		Limit: unix.Rlimit{Cur: soft, Max: hard}, Shared: shared,
	}
}

func TestAChosenNumberIsOutOfOtherThreadsReach(t *testing.T) {
	const none = -1
	streams := fdRangesBelow(4096).CharDevs
	for name, c := range map[string]struct {
		table procmem.FileTable
		want  int
	}{
		"one thread":                      {tableWith(990, 1024, 4096, false), 992},
		"one thread, with the low in use": {tableWith(2000, 4096, 4096, false), 3520},
		"threads, far from the reserve":   {tableWith(10, 1024, 4096, true), 1007},
		"threads, near the reserve":       {tableWith(940, 4096, 4096, true), 4031},
		"threads, near the soft limit":    {tableWith(940, 1024, 4096, true), 4031},
		"threads, near the hard limit":    {tableWith(940, 1024, 1024, true), none},
		"a limit below every reserve":     {tableWith(3, 100, 100, false), none},
	} {
		number, found := streams.safeNumber(c.table, ampleMargin)
		if !found {
			number = none
		}
		if number != c.want {
			t.Errorf("%s: got %d, want %d", name, number, c.want)
		}
	}
}

func TestReservesFitTheirLimitAndTheFilter(t *testing.T) {
	for _, limit := range []int{64, 200, 1024, 1100, 4096, 20000, highestChosen} {
		n := fdRangesBelow(limit)
		for fd := range limit + 1 {
			isStream, isSocket := n.CharDevs.Has(fd), n.Sockets.Has(fd)
			if (isStream || isSocket || n.Devices.Has(fd)) && (!n.all().Has(fd) || fd == limit) {
				t.Fatalf("under a limit of %d, %d is reserved", limit, fd)
			}
		}
		for _, realAdapter := range []bool{false, true} {
			if size := len(filterConfig{n, realAdapter}.compile()); size > unix.BPF_MAXINSNS {
				t.Errorf("under a limit of %d, the filter has %d instructions", limit, size)
			}
		}
	}
}
