package sa

// This file serves MCMemberRecords: a Get lists groups and members, a Set joins and a Delete leaves.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// groupMatches reports whether a group's parameters are as the query describes them.
func (q *query) groupMatches(g *group, want *wire.MCMemberRecord) bool {
	const exact = wire.MemberQKey | wire.MemberMLID | wire.MemberTrafficClass | wire.MemberSL |
		wire.MemberFlowLabel | wire.MemberHopLimit | wire.MemberScope
	selection := wire.Selection(want, q.mask&exact)
	record := make([]byte, len(selection))
	wire.Pack(record, &g.MCMemberRecord)
	switch {
	case !equalUnderMask(record, q.template, selection):
		return false
	case q.mask.Has(wire.MemberPKey) && want.PKey.Partition() != g.PKey.Partition():
		return false
	case q.mask.Has(wire.MemberMTUSelector|wire.MemberMTU) &&
		!want.MTU.Selector.Admits(cmp.Compare(g.MTU.Value, want.MTU.Value)):
		return false
	case q.mask.Has(wire.MemberRateSelector|wire.MemberRate) &&
		!want.Rate.Selector.Admits(compareRates(g.Rate.Value, want.Rate.Value)):
		return false
	}
	return true
}

// listGroups adds the records of the groups that match, in the partitions that the requester may see.
func (q *query) listGroups() {
	want := wire.Unpack[wire.MCMemberRecord](q.template)
	byMGID := q.mask.Has(wire.MemberMGID)
	if byMGID && q.groupByMGID(want.MGID) == nil {
		q.whyEmpty = fmt.Sprintf("there is no group %v", want.MGID)
	}
	for _, g := range q.groups {
		if g == nil || byMGID && g.MGID != want.MGID {
			continue
		}
		visible := q.trusted || q.requester.PKey(g.PKey) != 0
		if visible && q.groupMatches(g, &want) {
			q.listMembers(g, &want)
		}
	}
}

// listMembers shows a group's members only to a query that is trusted, or that names one. Any other
// gets one record for the group, without a port.
func (q *query) listMembers(g *group, want *wire.MCMemberRecord) {
	named := q.mask.Has(wire.MemberPortGID)
	if !named && (!q.trusted || len(g.members) == 0) {
		q.add(&g.MCMemberRecord)
		return
	}
	for _, guid := range slices.Sorted(maps.Keys(g.members)) {
		r := g.recordOf(q.subnet.ByGUID[guid])
		if !named || r.PortGID == want.PortGID {
			q.add(r)
		}
	}
}

// changeMembership serves a join or a leave. The first join of a group creates it.
func (q *query) changeMembership() {
	want := wire.Unpack[wire.MCMemberRecord](q.template)
	port := q.subnet.PortByGID(want.PortGID)
	g := q.groupByMGID(want.MGID)
	switch {
	case !q.mask.Has(wire.MemberPortGID | wire.MemberState):
		q.refuse(wire.StatusTooFewComponents, "it needs the components PortGID and JoinState")
	case port == nil:
		q.refuse(wire.StatusInvalidGID, "no port has the PortGID %v", want.PortGID)
	case want.State == 0:
		q.refuse(wire.StatusInvalidRequest, "its JoinState may not be 0")
	case !q.mayActFor(port, g, &want):
		q.refuse(wire.StatusInvalidRequest, "without the SM_Key, a port may join or leave for another "+
			"only in a partition that they share, and only if that one has not joined for itself")
	case q.method == wire.MethodDelete && (g == nil || want.State&^g.members[port.GUID] != 0):
		q.refuse(wire.StatusInvalidRequest,
			"the port is not in the group %v with that JoinState", want.MGID)
	case q.method == wire.MethodDelete:
		q.leave(g, port.GUID, want.State)
	case g == nil:
		g = q.createGroupFor(port, &want)
	default:
		q.join(g, port, &want)
	}
	if q.status != wire.StatusOK {
		return
	}
	q.add(g.recordOf(port))
	q.changedGroup = g.MLID
}

// mayActFor reports whether the requester may change a port's membership in a group, which is nil
// if it has yet to be made. Doing so for another port is a proxy join.
func (q *query) mayActFor(port *subnet.Port, g *group, want *wire.MCMemberRecord) bool {
	switch {
	case port == q.requester || q.trusted:
		return true
	case !q.requester.SharesPartition(port):
		return false
	case g == nil:
		return !q.mask.Has(wire.MemberPKey) || q.requester.PKey(want.PKey) != 0
	}
	return q.requester.PKey(g.PKey) != 0 && (g.members[port.GUID] == 0 || g.proxied[port.GUID])
}

// join adds a port to a group that exists, or refuses the query.
func (q *query) join(g *group, port *subnet.Port, want *wire.MCMemberRecord) {
	switch {
	case port.PKey(g.PKey) == 0:
		q.refuse(wire.StatusInvalidRequest,
			"to join %v, the port must be in partition %v", g.MGID, g.PKey)
	case port.Limits().MTU < g.MTU.Value:
		q.refuse(wire.StatusInvalidRequest,
			"to join %v, the port needs an MTU of %d, and its link has %d",
			g.MGID, g.MTU.Value.Bytes(), port.Limits().MTU.Bytes())
	case !q.groupMatches(g, want):
		q.refuse(wire.StatusInvalidRequest,
			"a join must agree with the group in the components that it gives, "+
				"and %v has Q_Key %v, P_Key %v, SL %d, an MTU of %d and %v Gb/s",
			g.MGID, g.QKey, g.PKey, g.SL, g.MTU.Value.Bytes(), g.Rate.Value.Gbps())
	default:
		g.add(port.GUID, want.State, port != q.requester)
	}
}

// createGroupFor makes the group that a port asks to join, with the port as its member. Otherwise
// it refuses the query and returns nil.
func (q *query) createGroupFor(port *subnet.Port, want *wire.MCMemberRecord) *group {
	const required = wire.MemberQKey | wire.MemberPKey | wire.MemberSL | wire.MemberFlowLabel |
		wire.MemberTrafficClass
	g, limitsOK := q.proposeGroup(port, want)
	switch {
	case !want.State.Full():
		q.refuse(wire.StatusInvalidRequest,
			"there is no group %v, and only a full member can make one", g.MGID)
	case !q.mask.Has(required):
		q.refuse(wire.StatusTooFewComponents, "there is no group %v, "+
			"and making one needs the components Q_Key, P_Key, SL, FlowLabel and TClass", g.MGID)
	case !limitsOK:
		q.refuse(wire.StatusInvalidRequest,
			"the port cannot have the MTU, rate or lifetime that the new group is to have")
	case port.PKey(g.PKey) == 0:
		q.refuse(wire.StatusInvalidRequest,
			"to make a group in partition %v, the port must be in it", g.PKey)
	case whyInvalidMGID(g.MGID) != "":
		q.refuse(wire.StatusInvalidRequest, "an MGID must %s, unlike %v", whyInvalidMGID(g.MGID), g.MGID)
	}
	if q.status != wire.StatusOK {
		return nil
	}
	if !q.addGroup(g) {
		q.refuse(wire.StatusNoResources, "the switches have room for %d groups", fabric.MulticastCap)
		return nil
	}
	g.add(port.GUID, want.State, port != q.requester)
	return g
}

// proposeGroup returns the group that a join describes, and reports whether the port can have its
// MTU, rate and lifetime.
func (q *query) proposeGroup(port *subnet.Port, want *wire.MCMemberRecord) (*group, bool) {
	possible := port.Limits()
	possible.Gbps = max(possible.Gbps, want.Rate.Value.Gbps()) // a group may be faster than the port
	components := selectors{
		mtu:      wire.MemberMTUSelector,
		rate:     wire.MemberRateSelector,
		lifetime: wire.MemberLifetimeSelector,
	}
	wanted := limits{mtu: want.MTU, rate: want.Rate, lifetime: want.Lifetime}
	got, ok := q.selectLimits(components, wanted, possible)
	g := &group{MCMemberRecord: wire.MCMemberRecord{
		QKey:         want.QKey,
		PKey:         want.PKey.Full(),
		SL:           want.SL,
		FlowLabel:    want.FlowLabel,
		TrafficClass: want.TrafficClass,
		MTU:          got.mtu,
		Rate:         got.rate,
		Lifetime:     got.lifetime,
	}}
	copyComponent(q, wire.MemberMGID, &g.MGID, want.MGID)
	copyComponent(q, wire.MemberHopLimit, &g.HopLimit, want.HopLimit)
	return g, ok
}
