//go:build linux

package seccomp

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/linux/procmem"
)

// tableWith returns a table whose lowest descriptors are open.
func tableWith(open int, soft, hard uint64, shared bool) procmem.FileTable {
	return procmem.FileTable{
		Count:  open,
		IsOpen: func(fd int) bool { return fd < open },
		Limit:  unix.Rlimit{Cur: soft, Max: hard},
		Shared: shared,
	}
}

func TestAChosenNumberIsOutOfOtherThreadsReach(t *testing.T) {
	const none = -1
	charDevs := fdRangesBelow(4096).CharDevs
	for name, c := range map[string]struct {
		table procmem.FileTable
		want  int
	}{
		"one thread":                      {tableWith(990, 1024, 4096, false), 992},
		"one thread, with the low in use": {tableWith(2000, 4096, 4096, false), 3520},
		"threads, far from the range":     {tableWith(10, 1024, 4096, true), 1007},
		"threads, near the range":         {tableWith(940, 4096, 4096, true), 4031},
		"threads, near the soft limit":    {tableWith(940, 1024, 4096, true), 4031},
		"threads, near the hard limit":    {tableWith(940, 1024, 1024, true), none},
		"a limit below every range":       {tableWith(3, 100, 100, false), none},
	} {
		number, found := charDevs.safeNumber(c.table, ampleMargin)
		if !found {
			number = none
		}
		if number != c.want {
			t.Errorf("%s: got %d, want %d", name, number, c.want)
		}
	}
}

func TestRangesFitTheirLimitAndTheFilter(t *testing.T) {
	for _, limit := range []int{64, 200, 1024, 1100, 4096, 20000, highestChosen} {
		n := fdRangesBelow(limit)
		for fd := range limit + 1 {
			reserved := n.CharDevs.Has(fd) || n.Sockets.Has(fd) || n.Uverbs.Has(fd)
			usable := n.all().Has(fd) && fd < limit
			if reserved && !usable {
				t.Fatalf("under a limit of %d, %d is reserved", limit, fd)
			}
		}
		for _, realAdapter := range []bool{false, true} {
			config := filterConfig{FDRanges: n, realAdapter: realAdapter}
			if size := len(config.compile()); size > unix.BPF_MAXINSNS {
				t.Errorf("under a limit of %d, the filter has %d instructions", limit, size)
			}
		}
	}
}
