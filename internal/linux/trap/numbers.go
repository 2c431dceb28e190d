//go:build linux

package trap

import "golang.org/x/sys/unix"

// Range is the descriptor numbers from First up to, but without, End.
type Range struct{ First, End int }

// Reserve is the numbers kept for one kind of descriptor, in order of preference.
// The filter sees only numbers, so descriptors whose calls it must catch get
// numbers that ordinary ones seldom reach.
type Reserve [2]Range

// Numbers are all the reserves.
type Numbers struct {
	Devices Reserve // fstat and dup are caught
	Streams Reserve // so are read and write
	Sockets Reserve // sends and dup are caught
	// Directory is where a chdir's descriptor is put. Nothing on it is caught.
	Directory int
	// Lifeline is that of the descriptor which ends a program when Verbena dies.
	Lifeline int
}

// ChooseNumbers puts the reserves below 1024, for select, with an overflow
// below 4096. Under a lower hard limit, they end at that.
func ChooseNumbers() Numbers {
	limit := unix.Rlimit{Max: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // else the usual limit will do
	low := int(min(limit.Max, 1024))
	return Numbers{
		Devices:   Reserve{{low - low*6/64, low - low/64}, {3072, 4032}},
		Streams:   Reserve{{low - low*9/64, low - low*6/64 - 1}, {2560, 3072}},
		Sockets:   Reserve{{low - low/64, low}, {4032, 4096}},
		Lifeline:  low - low*9/64 - 1,
		Directory: low - low*6/64 - 1,
	}
}

// HighFirst returns the reserve for descriptors that select never sees.
func (r Reserve) HighFirst() Reserve { return Reserve{r[1], r[0]} }

// Has reports whether a number is in the reserve.
func (r Reserve) Has(fd int) bool {
	return fd >= r[0].First && fd < r[0].End || fd >= r[1].First && fd < r[1].End
}
