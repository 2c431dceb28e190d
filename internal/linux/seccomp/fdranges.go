//go:build linux

package seccomp

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Range is the descriptor numbers from First up to, but without, End.
type Range struct{ First, End int }

// Has reports whether a number is in the range.
func (r Range) Has(fd int) bool { return fd >= r.First && fd < r.End }

// The numbers at which the preloaded library keeps descriptors of its own. They lie just above
// the usual soft limit, where they cost a program nothing. Calls that close them are caught.
const (
	PrivateFirst = 1024
	PrivateEnd   = PrivateFirst + 128
)

// Private returns the range of the library's own descriptors.
func Private() Range { return Range{PrivateFirst, PrivateEnd} }

// RangeList is the numbers at which the calls on one kind of descriptor are caught, in order of
// preference. The filter sees only numbers, so a program without the preloaded library gets
// its served descriptors there.
type RangeList []Range

// Has reports whether a number is in the reserve.
func (r RangeList) Has(fd int) bool {
	return slices.ContainsFunc(r, func(part Range) bool { return part.Has(fd) })
}

// From returns the part of the reserve that starts at a number.
func (r RangeList) From(least int) RangeList {
	rest := slices.Clone(r)
	for i := range rest {
		rest[i].First = max(rest[i].First, least)
	}
	return rest
}

// FDRanges are all the reserves.
type FDRanges struct {
	Devices  RangeList // uverbsN
	CharDevs RangeList // reads and writes are caught
	Sockets  RangeList // sends and receives are caught

	first int // no reserve starts before it; from there on, fstat and dup are caught
}

func (n FDRanges) all() RangeList { return RangeList{{n.first, math.MaxInt32}} }

const (
	// selectLimit is FD_SETSIZE.
	selectLimit = 1024
	// highestChosen bounds the numbers that are chosen. The kernel's table of a process's
	// descriptors grows with the highest, and fork copies it.
	highestChosen = 1 << 16
)

// ChooseFDRanges returns the reserves that suit this process's hard limit on open files.
func ChooseFDRanges() FDRanges {
	limit := unix.Rlimit{Max: selectLimit}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // else the usual limit will do
	return fdRangesBelow(int(min(limit.Max, highestChosen)))
}

// fdRangesBelow gives streams and sockets a few numbers that select can take, and many at the
// limit, which ordinary descriptors seldom reach.
func fdRangesBelow(limit int) FDRanges {
	low := min(limit, selectLimit)
	few := max(low/64, 1)
	many := limit / 64
	n := FDRanges{
		first:    low / 4,
		Devices:  RangeList{{PrivateEnd, limit - 9*many}, {low / 4, low - 2*few}, {low - 2*few, limit}},
		CharDevs: RangeList{{low - 2*few, low - few}, {limit - 9*many, limit - many}},
		Sockets:  RangeList{{low - few, low}, {limit - many, limit}},
	}
	// Without a socket there are no devices, so a program that lowers its limit still finds one.
	for end := 2 * selectLimit; end < limit; end *= 2 {
		n.Sockets = append(n.Sockets, Range{end - 4, end})
	}
	return n
}

func (r RangeList) String() string {
	var parts []string
	for _, part := range r {
		if part.First < part.End {
			parts = append(parts, fmt.Sprintf("%d to %d", part.First, part.End-1))
		}
	}
	return strings.Join(slices.Compact(parts), " or ")
}
