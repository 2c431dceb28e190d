package sa

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// pathEnds returns the ports that the source, or the destination, of a path query can mean: the
// one with the GID and the LID that the mask selects, or all if it selects neither.
func (q *query) pathEnds(byGID, byLID wire.ComponentMask, gid ib.GID, lid ib.LID) []*subnet.Port {
	var p *subnet.Port
	switch {
	case q.mask.Has(byGID):
		p = q.subnet.PortByGID(gid)
		if q.mask.Has(byLID) && p != q.subnet.PortByLID(lid) {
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

// listPaths adds the PathRecords that match.
func (q *query) listPaths() {
	want := wire.Unpack[wire.PathRecord](q.template)
	sources := q.pathEnds(wire.PathSGID, wire.PathSLID, want.SGID, want.SLID)
	toGroup := q.mask.Has(wire.PathDGID) && want.DGID.IsMulticast() ||
		q.mask.Has(wire.PathDLID) && want.DLID.IsMulticast()
	if toGroup {
		q.groupPath(&want, sources)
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
		return fmt.Sprintf("no port that the manager can reach has the GID %v, "+
			"with the LID if one is given", want.DGID)
	case len(targets) == 0:
		return fmt.Sprintf("no port that the manager can reach has the LID %d", want.DLID)
	}
	from, to := sources[0], targets[0]
	ends := fmt.Sprintf("LID %d and LID %d", from.LID(), to.LID())
	_, reached := q.subnet.Trace(from, to.LID())
	_, returned := q.subnet.Trace(to, from.LID())
	key := q.commonPKey(from, to, want.PKey)
	switch {
	case key == 0 && q.mask.Has(wire.PathPKey) && want.PKey != 0:
		return fmt.Sprintf("%s must both be in partition %v, and one of them as a full member",
			ends, want.PKey)
	case key == 0:
		return ends + " must share a partition, and one of them be a full member of it"
	case !q.maySee(from) || !q.maySee(to):
		return "the port that asks must share a partition with both " + ends
	case !reached || !returned:
		return "the switches must have routes both ways between " + ends
	}
	return "no path between " + ends + " has the MTU, rate and lifetime that are asked for"
}

// commonPKey returns the source's P_Key of a partition in which two ports may communicate, or 0. If
// the query asks for a partition, it must be that one.
func (q *query) commonPKey(from, to *subnet.Port, want ib.PKey) ib.PKey {
	anyPartition := !q.mask.Has(wire.PathPKey) || want == 0
	for _, k := range from.PKeys {
		shared := k.Admits(to.PKey(k)) || from == to && k.Partition() != 0
		if shared && (anyPartition || k.Partition() == want.Partition()) {
			return from.PKey(k)
		}
	}
	return 0
}

// pathsBetween adds a path for each pair of the two ports' LIDs, as far as the query wants them.
// Paths that have no LID in common come first.
func (q *query) pathsBetween(from, to *subnet.Port, want *wire.PathRecord) {
	key := q.commonPKey(from, to, want.PKey)
	if key == 0 {
		return
	}
	pairs := from.NumLIDs() * to.NumLIDs()
	wanted := pairs
	if q.method == wire.MethodGet {
		wanted = 1
	} else if q.mask.Has(wire.PathPaths) && want.Paths != 0 {
		wanted = int(want.Paths)
	}
	for i := 0; i < pairs && wanted > 0; i++ {
		a, b := pairInTurn(i, from.NumLIDs(), to.NumLIDs())
		slid, dlid := from.LID()+ib.LID(a), to.LID()+ib.LID(b)
		if q.mask.Has(wire.PathSLID) && slid != want.SLID {
			continue
		}
		if q.mask.Has(wire.PathDLID) && dlid != want.DLID {
			continue
		}
		there, reached := q.subnet.Trace(from, dlid)
		back, returned := q.subnet.Trace(to, slid)
		r := wire.PathRecord{
			SGID: from.GID(), SLID: slid,
			DGID: to.GID(), DLID: dlid,
			PKey: key, Reversible: true,
		}
		if reached && returned && q.addPath(&r, want, there.Meet(back)) {
			wanted--
		}
	}
}

// pairInTurn returns the i'th of all pairs of a source and a target, those with nothing in common
// first. Both advance together, and the source slips by one in each round.
func pairInTurn(i, sources, targets int) (source, target int) {
	round, target := i/targets, i%targets
	return (target + round) % sources, target
}

// addPath completes a record that has its addresses, and adds it. It reports false if the path
// cannot have the MTU, rate and lifetime that the query wants.
func (q *query) addPath(r, want *wire.PathRecord, path subnet.PathLimits) bool {
	components := selectors{
		mtu:      wire.PathMTUSelector,
		rate:     wire.PathRateSelector,
		lifetime: wire.PathLifetimeSelector,
	}
	wanted := limits{mtu: want.MTU, rate: want.Rate, lifetime: want.Lifetime}
	got, ok := q.selectLimits(components, wanted, path)
	if !ok {
		return false
	}
	r.MTU = got.mtu
	r.Rate = got.rate
	r.Lifetime = got.lifetime
	copyComponent(q, wire.PathService, &r.Service, want.Service)
	copyComponent(q, wire.PathSL, &r.SL, want.SL)
	copyComponent(q, wire.PathFlowLabel, &r.FlowLabel, want.FlowLabel)
	copyComponent(q, wire.PathTrafficClass, &r.TrafficClass, want.TrafficClass)
	q.add(r)
	return true
}

// groupPath adds the path to a multicast group. It starts at the query's source if that is one
// port, and otherwise at the requester.
func (q *query) groupPath(want *wire.PathRecord, sources []*subnet.Port) {
	from := q.requester
	if len(sources) == 1 {
		from = sources[0]
	}
	for _, g := range q.groups {
		if g == nil || from.PKey(g.PKey) == 0 {
			continue
		}
		gidMatches := !q.mask.Has(wire.PathDGID) || g.MGID == want.DGID
		lidMatches := !q.mask.Has(wire.PathDLID) || g.MLID == want.DLID
		if gidMatches && lidMatches {
			r := wire.PathRecord{
				SGID: from.GID(), SLID: from.LID(),
				DGID: g.MGID, DLID: g.MLID,
				PKey: g.PKey, SL: g.SL, HopLimit: g.HopLimit,
			}
			q.addPath(&r, want, g.limits())
		}
	}
}
