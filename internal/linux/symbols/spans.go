//go:build linux

package symbols

import (
	"cmp"
	"slices"
	"sort"
)

// span gives a value to the addresses in [start, end).
type span[T any] struct {
	start, end uint64
	value      T
}

// spans maps addresses to values, once it has been sorted. Of the spans with one start, the one that was
// added last counts.
type spans[T any] []span[T]

// add ignores an empty range.
func (s *spans[T]) add(start, end uint64, value T) {
	if start < end {
		*s = append(*s, span[T]{start: start, end: end, value: value})
	}
}

func (s spans[T]) sort() {
	slices.SortStableFunc(s, func(a, b span[T]) int { return cmp.Compare(a.start, b.start) })
}

func (s spans[T]) find(address uint64) (value T, ok bool) {
	above := sort.Search(len(s), func(i int) bool { return s[i].start > address })
	if above == 0 || address >= s[above-1].end {
		return value, false
	}
	return s[above-1].value, true
}
