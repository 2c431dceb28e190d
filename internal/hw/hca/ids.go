package hca

import (
	"math/rand/v2"

	"github.com/verbena-ib/verbena/internal/ib"
)

// IDAllocator hands out QP numbers, keys and PD numbers. Adapters that share one give out different
// values, so using one adapter's on another fails, and a value comes round again only after 2^24
// others. The zero value is ready.
type IDAllocator struct {
	// Random makes QP numbers and keys hard to guess, for adapters that strangers can reach. The generator is
	// ChaCha8, which the runtime seeds from the operating system.
	Random bool

	qp, key, pd uint32 // the last that was given out

	// These let a cause say whose a number is.
	adapters []*Adapter
	qps      map[ib.QPN]*QP // the newest, should two adapters have the same number
}

// next advances a counter to the next 24-bit number that is free and has no special meaning.
func (ids *IDAllocator) next(counter *uint32, taken func(uint32) bool) uint32 {
	const first, last = 0x10, 0xfffffe
	if ids.Random {
		*counter = rand.Uint32N(last)
	}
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
