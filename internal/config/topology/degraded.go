package topology

// This file deals with links that run below the rate that both of their ends support. In a Fabric
// their ports have the supported rate, and a fault holds the link down to the active one.

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/ib"
)

// rateSource says what a file knows of a port's rate.
type rateSource uint8

const (
	configured rateSource = iota // the file asks for the rate, or has none
	observed                     // a tool has seen the link run at it
	compared                     // a tool has also seen what both ends support
)

// observe records the rate that a port was seen to run at, unless that is unknown.
func (p *recordPort) observe(rate ib.Rate) {
	if rate != (ib.Rate{}) {
		p.Rate = rate
		p.rateSource = observed
	}
}

// compare is observe for a tool that also says what the link could run at.
func (p *recordPort) compare(rate, couldBe ib.Rate) {
	if rate != (ib.Rate{}) {
		p.Rate = rate
		p.rateSource = compared
		p.couldBe = couldBe
	}
}

func (l *recordLink) rateSource() rateSource { return max(l.near.rateSource, l.far.rateSource) }

// findDegraded works out what each link supports, and gives its ports that rate.
func (b *builder) findDegraded(links []recordLink) {
	seen := gatherEvidence(links)
	for i := range links {
		l := &links[i]
		switch l.rateSource() {
		case compared:
			l.supported = higher(l.active, higher(l.near.couldBe, l.far.couldBe))
		case observed:
			l.supported = ib.Rate{Width: seen.width(l), Speed: seen.speed(l)}
		case configured:
		}
		// Only ports whose best speed is FDR10 offer it, so no fault can hold a link down to that.
		if l.active.Speed == ib.FDR10 && l.supported.Speed != ib.FDR10 {
			if l.rateSource() == compared {
				b.warnf(l.near.line, "%v could run at %v, but gets its FDR10 as its best speed",
					l.near, l.supported.Speed)
			}
			l.supported.Speed = ib.FDR10
		}
		if l.supported != l.active {
			l.near.Rate = l.supported
			l.far.Rate = l.supported
		}
	}
}

// evidence is what the links of a dump show of its nodes.
type evidence struct {
	fastest  map[*record]ib.Speed
	hasSplit map[*record]bool
	// slowest is the lowest speed above SDR of any adapter of a model. Adapters with one chip are sold
	// for several speeds, so only this much can be taken for granted.
	slowest map[ib.Model]ib.Speed
}

func gatherEvidence(links []recordLink) evidence {
	e := evidence{
		fastest:  map[*record]ib.Speed{},
		hasSplit: map[*record]bool{},
		slowest:  map[ib.Model]ib.Speed{},
	}
	for _, l := range links {
		if l.rateSource() == observed {
			e.add(l.near.node, l.active)
			e.add(l.far.node, l.active)
		}
	}
	return e
}

func (e evidence) add(r *record, rate ib.Rate) {
	e.fastest[r] = max(e.fastest[r], rate.Speed)
	if rate.Width == 2 && rate.Speed >= ib.HDR {
		e.hasSplit[r] = true
	}
	isRealModel := r.Model.Device != 0 && r.Model.Vendor != ib.VendorID
	if r.Type == ib.NodeCA && isRealModel && rate.Speed > ib.SDR {
		e.slowest[r.Model] = min(cmp.Or(e.slowest[r.Model], rate.Speed), rate.Speed)
	}
}

// width returns the least width that a link is meant to have. Ports have four lanes, but from HDR
// on they can be split in two, and each plane of an XDR port has one lane.
func (e evidence) width(l *recordLink) ib.Width {
	switch {
	case l.active.Speed == ib.XDR:
		return l.active.Width
	case e.hasSplit[l.near.node] || e.hasSplit[l.far.node]:
		return max(l.active.Width, 2)
	}
	return max(l.active.Width, 4)
}

// speed returns the highest speed that both ends of a link are known to support.
func (e evidence) speed(l *recordLink) ib.Speed {
	of := func(r *record) ib.Speed { return max(e.fastest[r], e.slowest[r.Model]) }
	return max(l.active.Speed, min(of(l.near.node), of(l.far.node)))
}

// impair adds the fault of a degraded link, and warns if the dump has not said so outright.
func (b *builder) impair(f *Fabric, l recordLink, places Places) {
	near, far := places.OfPort(l.near.end()), places.OfPort(l.far.end())
	f.Faults = append(f.Faults, fault.Degraded(near, l.active, l.supported))
	if l.rateSource() == observed {
		b.warnf(l.near.line, "the link from %s to %s runs at %v, and is taken for a degraded one of %v",
			near, far, l.active, l.supported)
	}
}
