//go:build linux

package seccomp

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Range is the descriptor numbers from First up to, but not including, End.
type Range struct{ First, End int }

// Has reports whether a number is in the range.
func (r Range) Has(fd int) bool { return fd >= r.First && fd < r.End }

// The preloaded library keeps descriptors of its own from PrivateFirst up to PrivateEnd. These lie
// just above the usual soft limit, where they cost a program nothing. Calls that close them are caught.
const (
	PrivateFirst = 1024
	PrivateEnd   = PrivateFirst + 128
)

// Private returns the range of the library's own descriptors.
func Private() Range { return Range{First: PrivateFirst, End: PrivateEnd} }

// RangeList is the descriptor numbers that are reserved for one kind of served file, in order of
// preference.
type RangeList []Range

// Has reports whether a number is in any of the ranges.
func (r RangeList) Has(fd int) bool {
	return slices.ContainsFunc(r, func(part Range) bool { return part.Has(fd) })
}

// From returns the ranges without the numbers below least, as F_DUPFD needs.
func (r RangeList) From(least int) RangeList {
	rest := slices.Clone(r)
	for i := range rest {
		rest[i].First = max(rest[i].First, least)
	}
	return rest
}

// FDRanges are the reserved descriptor numbers. A filter sees only a descriptor's number, not its
// file. So a program without the preloaded library gets its served files at these numbers, and the
// filter catches calls on them whatever is open there.
type FDRanges struct {
	Uverbs   RangeList // for uverbsN
	CharDevs RangeList // for umadN, issmN and rdma_cm; reads and writes are caught
	Sockets  RangeList // for netlink; sends and receives are caught

	first int // no range starts before it; from there on, fstat and dup are caught
}

// all returns one range that covers every reserved number.
func (n FDRanges) all() RangeList { return RangeList{{First: n.first, End: math.MaxInt32}} }

const (
	// selectLimit is FD_SETSIZE.
	selectLimit = 1024
	// highestChosen bounds the numbers that are chosen. The kernel's table of a process's
	// descriptors grows with the highest, and fork copies it.
	highestChosen = 1 << 16
)

// ChooseFDRanges returns the ranges that suit this process's hard limit on open files.
func ChooseFDRanges() FDRanges {
	limit := unix.Rlimit{Max: selectLimit}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // else the usual limit will do
	return fdRangesBelow(int(min(limit.Max, highestChosen)))
}

// fdRangesBelow returns the ranges for a limit on open files. Character devices and sockets each
// get a few numbers that select can take, and many at the limit, which ordinary descriptors
// seldom reach:
//
//	... lowCharDevs ... lowSockets ... low      ... highCharDevs ... highSockets ... limit
func fdRangesBelow(limit int) FDRanges {
	low := min(limit, selectLimit)
	few := max(low/64, 1)
	lowSockets := low - few
	lowCharDevs := lowSockets - few

	many := limit / 64
	highSockets := limit - many
	highCharDevs := highSockets - 8*many

	first := low / 4
	n := FDRanges{
		first: first,
		Uverbs: RangeList{
			{First: PrivateEnd, End: highCharDevs},
			{First: first, End: lowCharDevs},
			{First: lowCharDevs, End: limit},
		},
		CharDevs: RangeList{
			{First: lowCharDevs, End: lowSockets},
			{First: highCharDevs, End: highSockets},
		},
		Sockets: RangeList{
			{First: lowSockets, End: low},
			{First: highSockets, End: limit},
		},
	}
	// Without a netlink socket a program finds no device. These few below each power of two are
	// for one that lowers its own limit.
	const spareSockets = 4
	for end := 2 * selectLimit; end < limit; end *= 2 {
		n.Sockets = append(n.Sockets, Range{First: end - spareSockets, End: end})
	}
	return n
}

// String lists the ranges for a message, as in "992 to 1007 or 3520 to 4031".
func (r RangeList) String() string {
	var parts []string
	for _, part := range r {
		if part.First < part.End {
			parts = append(parts, fmt.Sprintf("%d to %d", part.First, part.End-1))
		}
	}
	return strings.Join(slices.Compact(parts), " or ")
}
