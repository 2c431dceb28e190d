package sa

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// This file chooses an MTU, a rate and a packet lifetime by a query's selectors, for paths and for
// multicast groups.

// packetLifetime is about 67 ms. Connection managers derive their ACK timeouts from it.
const packetLifetime ib.Timeout = 14

// limits holds the fields that a PathRecord and an MCMemberRecord have in common.
type limits struct {
	mtu      wire.Selected[ib.MTU]
	rate     wire.Selected[ib.RateCode]
	lifetime wire.Selected[ib.Timeout]
}

// selectors holds the components of a record's three selectors. The component of each value is the
// one after its selector's.
type selectors struct{ mtu, rate, lifetime wire.ComponentMask }

func compareRates(a, b ib.RateCode) int { return cmp.Compare(a.Gbps(), b.Gbps()) }

// selectLimits returns the best values that a path can offer and that the query's selectors admit.
// It reports false if there are none.
func (q *query) selectLimits(s selectors, want limits, path subnet.PathLimits) (limits, bool) {
	const codes = 64 // a value has six bits
	mtu, mtuOK := selectValue(q, s.mtu, want.mtu, path.MTU, ib.MTU4096+1, cmp.Compare)
	rate, rateOK := selectValue(q, s.rate, want.rate, ib.RateCodeOf(path.Gbps), codes, compareRates)
	lifetime, lifetimeOK := selectValue(q, s.lifetime, want.lifetime, packetLifetime, codes,
		cmp.Compare)
	if !lifetimeOK {
		// A packet takes no time, so any lifetime will do. Try again with the order reversed.
		reversed := func(a, b ib.Timeout) int { return cmp.Compare(b, a) }
		lifetime, lifetimeOK = selectValue(q, s.lifetime, want.lifetime, 0, codes, reversed)
	}
	got := limits{mtu: wire.Exact(mtu), rate: wire.Exact(rate), lifetime: wire.Exact(lifetime)}
	return got, mtuOK && rateOK && lifetimeOK && mtu.Valid() && rate.Gbps() > 0
}

// selectValue returns the greatest value, up to most, that a query's selector admits. It tries the
// codes from 0 to choices-1, and order compares two of them.
func selectValue[T ~uint8](
	q *query, selector wire.ComponentMask, want wire.Selected[T], most, choices T, order func(a, b T) int,
) (best T, ok bool) {
	value := selector << 1
	if !q.mask.Has(value) {
		return most, true
	}
	if !q.mask.Has(selector) {
		want.Selector = wire.Exactly
	}
	for v := range choices {
		admitted := order(v, most) <= 0 && want.Selector.Admits(order(v, want.Value))
		if admitted && (!ok || order(v, best) > 0) {
			best, ok = v, true
		}
	}
	return best, ok
}
