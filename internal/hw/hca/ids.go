package hca

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// IDAllocator hands out QP numbers, keys and PD numbers. Adapters that share one give out different
// values, so using one adapter's on another fails, and a value comes round again only after 2^24
// others. The zero value is ready.
type IDAllocator struct {
	qp, key, pd uint32 // the last that was given out

	// These let a cause say whose a number is.
	adapters []*Adapter
	qps      map[ib.QPN]*QP // the newest, should two adapters have the same number
}

// nextID advances a counter to the next 24-bit number that is free and has no special meaning.
func nextID(counter *uint32, taken func(uint32) bool) uint32 {
	const first, last = 0x10, 0xfffffe
	for {
		*counter++
		if *counter < first || *counter > last {
			*counter = first
		}
		if !taken(*counter) {
			return *counter
		}
	}
}
