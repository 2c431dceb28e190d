package sa

import (
	"cmp"
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// packetLifetime is about 67 ms. Connection managers derive their ACK timeouts from it.
const packetLifetime ib.Timeout = 14

// selectValue returns the greatest value up to most that a query's selector admits.
// Order compares two values, and choices is how many there are.
func selectValue[T ~uint8](q *query, selector wire.Components, want wire.Selected[T], most T, choices T, order func(a, b T) int) (best T, ok bool) {
	if !q.mask.Has(selector << 1) {
		return most, true
	}
	if !q.mask.Has(selector) {
		want.Selector = wire.Exactly
	}
	for v := range choices {
		if order(v, most) <= 0 && want.Selector.Admits(order(v, want.Value)) && (!ok || order(v, best) > 0) {
			best, ok = v, true
		}
	}
	return best, ok
}

// limits is what path and member records have in common.
type limits struct {
	mtu      wire.Selected[ib.MTU]
	rate     wire.Selected[ib.RateCode]
	lifetime wire.Selected[ib.Timeout]
}

// selectors is the components of a record's three selectors. Each value's is the next.
type selectors struct{ mtu, rate, lifetime wire.Components }

func compareRates(a, b ib.RateCode) int { return cmp.Compare(a.Gbps(), b.Gbps()) }

// selectLimits returns the best that a way can do of what is wanted.
func (q *query) selectLimits(s selectors, want limits, way subnet.PathLimits) (limits, bool) {
	const codes = 64
	mtu, mtuOK := selectValue(q, s.mtu, want.mtu, way.MTU, ib.MTU4096+1, cmp.Compare)
	rate, rateOK := selectValue(q, s.rate, want.rate, ib.RateCodeOf(way.Gbps), codes, compareRates)
	// A packet's life can be said to be longer than it is, or shorter: it takes no time.
	lifetime, lifetimeOK := selectValue(q, s.lifetime, want.lifetime, packetLifetime, codes, cmp.Compare)
	if !lifetimeOK {
		lifetime, lifetimeOK = selectValue(q, s.lifetime, want.lifetime, 0, codes, func(a, b ib.Timeout) int { return cmp.Compare(b, a) })
	}
	return limits{wire.Exact(mtu), wire.Exact(rate), wire.Exact(lifetime)}, mtuOK && rateOK && lifetimeOK && mtu.Valid() && rate.Gbps() > 0
}

// pathEnds returns the ports that one side of a path query can mean.
func (q *query) pathEnds(byGID, byLID wire.Components, gid ib.GID, lid ib.LID) []*subnet.Port {
	var p *subnet.Port
	switch {
	case q.mask.Has(byGID):
		if p = q.subnet.PortByGID(gid); q.mask.Has(byLID) && p != q.subnet.PortByLID(lid) {
			p = nil
		}
	case q.mask.Has(byLID):
		p = q.subnet.PortByLID(lid)
	default:
		return q.subnet.EndPorts
	}
	if p == nil {
		return nil
	}
	return []*subnet.Port{p}
}

func (q *query) listPaths() {
	want := wire.Unpack[wire.PathRecord](q.template)
	sources := q.pathEnds(wire.PathSGID, wire.PathSLID, want.SGID, want.SLID)
	if q.mask.Has(wire.PathDGID) && want.DGID.IsMulticast() || q.mask.Has(wire.PathDLID) && want.DLID.IsMulticast() {
		q.groupPath(want, sources)
		return
	}
	targets := q.pathEnds(wire.PathDGID, wire.PathDLID, want.DGID, want.DLID)
	if len(sources)*len(targets) > maxTable/wire.Size(&want) {
		q.refuse(wire.StatusNoResources, "a response has at most %d MiB", maxTable>>20)
		return
	}
	for _, from := range sources {
		for _, to := range targets {
			if q.maySee(from) && q.maySee(to) && from.LID() != 0 {
				q.pathsBetween(from, to, &want)
			}
		}
	}
	if len(q.table) == 0 && len(sources)*len(targets) <= 1 {
		q.whyEmpty = q.whyNoPath(sources, targets, &want)
	}
}

// whyNoPath says why a query between at most two ports has found none.
func (q *query) whyNoPath(sources, targets []*subnet.Port, want *wire.PathRecord) string {
	switch {
	case len(sources) == 0:
		return "no port that the manager can reach has the source's GID or LID"
	case len(targets) == 0 && q.mask.Has(wire.PathDGID):
		return fmt.Sprintf("no port that the manager can reach has the GID %v, with the LID if one is given", want.DGID)
	case len(targets) == 0:
		return fmt.Sprintf("no port that the manager can reach has the LID %d", want.DLID)
	}
	from, to := sources[0], targets[0]
	ends := fmt.Sprintf("LID %d and LID %d", from.LID(), to.LID())
	_, reached := q.subnet.Trace(from, to.LID())
	_, returned := q.subnet.Trace(to, from.LID())
	switch {
	case q.commonPKey(from, to, want.PKey) == 0 && q.mask.Has(wire.PathPKey) && want.PKey != 0:
		return fmt.Sprintf("%s must both be in partition %v, and one of them as a full member", ends, want.PKey)
	case q.commonPKey(from, to, want.PKey) == 0:
		return ends + " must share a partition, and one of them be a full member of it"
	case !q.maySee(from) || !q.maySee(to):
		return "the port that asks must share a partition with both " + ends
	case !reached || !returned:
		return "the switches must have routes both ways between " + ends
	}
	return "no path between " + ends + " has the MTU, rate and lifetime that are asked for"
}

// commonPKey returns the source's key of a partition in which two ports may talk, or 0.
func (q *query) commonPKey(from, to *subnet.Port, want ib.PKey) ib.PKey {
	for _, k := range from.PKeys {
		if (k.Admits(to.PKey(k)) || from == to && k.Partition() != 0) && (!q.mask.Has(wire.PathPKey) || want == 0 || k.Partition() == want.Partition()) {
			return from.PKey(k)
		}
	}
	return 0
}

// pathsBetween adds a path for each pair of LIDs, those that share none first.
func (q *query) pathsBetween(from, to *subnet.Port, want *wire.PathRecord) {
	key, left := q.commonPKey(from, to, want.PKey), from.NumLIDs()*to.NumLIDs()
	if q.method == wire.MethodGet {
		left = 1
	} else if q.mask.Has(wire.PathPaths) && want.Paths != 0 {
		left = int(want.Paths)
	}
	for i := 0; key != 0 && left > 0 && i < from.NumLIDs()*to.NumLIDs(); i++ {
		slid, dlid := from.LID()+ib.LID((i+i/to.NumLIDs())%from.NumLIDs()), to.LID()+ib.LID(i%to.NumLIDs())
		if q.mask.Has(wire.PathSLID) && slid != want.SLID || q.mask.Has(wire.PathDLID) && dlid != want.DLID {
			continue
		}
		there, reached := q.subnet.Trace(from, dlid)
		back, returned := q.subnet.Trace(to, slid)
		r := wire.PathRecord{SGID: from.GID(), DGID: to.GID(), SLID: slid, DLID: dlid, PKey: key, Reversible: true}
		if reached && returned && q.addPath(&r, want, there.Meet(back)) {
			left--
		}
	}
}

func (q *query) addPath(r, want *wire.PathRecord, way subnet.PathLimits) bool {
	got, ok := q.selectLimits(selectors{wire.PathMTUSelector, wire.PathRateSelector, wire.PathLifetimeSelector}, limits{want.MTU, want.Rate, want.Lifetime}, way)
	if !ok {
		return false
	}
	r.MTU, r.Rate, r.Lifetime = got.mtu, got.rate, got.lifetime
	copyComponent(q, wire.PathService, &r.Service, want.Service)
	copyComponent(q, wire.PathSL, &r.SL, want.SL)
	copyComponent(q, wire.PathFlowLabel, &r.FlowLabel, want.FlowLabel)
	copyComponent(q, wire.PathTrafficClass, &r.TrafficClass, want.TrafficClass)
	q.add(r)
	return true
}

// copyComponent copies a component of the template, if it is chosen.
func copyComponent[T any](q *query, component wire.Components, into *T, value T) {
	if q.mask.Has(component) {
		*into = value
	}
}

func (q *query) groupPath(want wire.PathRecord, sources []*subnet.Port) {
	if len(sources) != 1 {
		sources = []*subnet.Port{q.requester}
	}
	for _, g := range q.groups {
		if from := sources[0]; g != nil && from.PKey(g.PKey) != 0 &&
			(!q.mask.Has(wire.PathDGID) || g.MGID == want.DGID) && (!q.mask.Has(wire.PathDLID) || g.MLID == want.DLID) {
			r := wire.PathRecord{SGID: from.GID(), SLID: from.LID(), DGID: g.MGID, DLID: g.MLID, PKey: g.PKey, SL: g.SL, HopLimit: g.HopLimit}
			q.addPath(&r, &want, g.limits())
		}
	}
}
