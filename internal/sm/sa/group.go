package sa

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// group is a multicast group.
type group struct {
	wire.MemberRecord // without a port
	members           map[ib.GUID]wire.JoinState
	permanent         bool
}

func (g *group) limits() subnet.PathLimits {
	return subnet.PathLimits{MTU: g.MTU.Value, Gbps: g.Rate.Value.Gbps()}
}

const linkLocalScope = 2

// applyPolicy makes the groups that a policy has, ends those that it no longer has,
// and takes ports out of the groups of partitions that they have left.
func (a *Administrator) applyPolicy(policy partition.Policy) {
	wanted := map[ib.GID]bool{}
	for _, d := range policy {
		for _, r := range d.Groups {
			if wanted[r.MGID], r.Lifetime = true, wire.Exact(packetLifetime); a.groupByMGID(r.MGID) == nil {
				a.addGroup(&group{permanent: true, MemberRecord: r})
			}
		}
	}
	for _, g := range a.groups {
		if g == nil {
			continue
		}
		for guid := range g.members {
			if p := a.subnet.ByGUID[guid]; p == nil || p.PKey(g.PKey) == 0 {
				delete(g.members, guid)
			}
		}
		g.permanent = wanted[g.MGID]
		a.leave(g, 0, 0)
	}
}

func (a *Administrator) groupByMGID(gid ib.GID) *group {
	if i := slices.IndexFunc(a.groups, func(g *group) bool { return g != nil && g.MGID == gid }); i >= 0 {
		return a.groups[i]
	}
	return nil
}

// addGroup gives a group the lowest free LID and, if it has none, a GID made of that.
func (a *Administrator) addGroup(g *group) bool {
	i := slices.Index(a.groups, nil)
	if i < 0 {
		if i = len(a.groups); i == fabric.MulticastCap {
			return false
		}
		a.groups = append(a.groups, nil)
	}
	a.groups[i], g.MLID, g.members = g, ib.FirstMulticastLID+ib.LID(i), map[ib.GUID]wire.JoinState{}
	if g.MGID == (ib.GID{}) {
		g.MGID = ib.GID{0xff, 0x10 | linkLocalScope, 0xa0, 0x1b, 0xfe, 0x80}
		binary.BigEndian.PutUint16(g.MGID[14:], uint16(g.MLID))
	}
	g.Scope = g.MGID[1] & 0xf
	a.announce(wire.TrapGroupCreated, g.MGID)
	return true
}

// Groups returns those of some LIDs or, given nil, all, and the highest LID that
// has been used. A LID that is free has a group with no members.
func (a *Administrator) Groups(only map[ib.LID]bool) (groups []subnet.Group, top ib.LID) {
	for i, g := range a.groups {
		if top = ib.FirstMulticastLID + ib.LID(i); only != nil && !only[top] {
			continue
		}
		if groups = append(groups, subnet.Group{LID: top}); g != nil {
			groups[len(groups)-1].Members = maps.Clone(g.members)
		}
	}
	return groups, top
}

// leave takes ways of membership from a port. A group ends with its last full member.
func (a *Administrator) leave(g *group, port ib.GUID, ways wire.JoinState) {
	if g.members[port] &^= ways; g.members[port] == 0 {
		delete(g.members, port)
	}
	if !g.permanent && !slices.ContainsFunc(slices.Collect(maps.Values(g.members)), wire.JoinState.Full) {
		a.groups[g.MLID-ib.FirstMulticastLID] = nil
		a.announce(wire.TrapGroupDeleted, g.MGID)
	}
}

func (a *Administrator) leaveAll(port ib.GUID) {
	for _, g := range a.groups {
		if g != nil && g.members[port] != 0 {
			a.leave(g, port, g.members[port])
		}
	}
}

// groupMatches reports whether a group is as a query describes it.
func (q *query) groupMatches(g *group, want *wire.MemberRecord) bool {
	const exact = wire.MemberQKey | wire.MemberMLID | wire.MemberTrafficClass | wire.MemberSL | wire.MemberFlowLabel | wire.MemberHopLimit | wire.MemberScope
	selection := wire.Selection(want, q.mask&exact)
	record := make([]byte, len(selection))
	wire.Pack(record, &g.MemberRecord)
	admits := func(selector wire.Components, s wire.Selector, order int) bool {
		return !q.mask.Has(selector|selector<<1) || s.Admits(order)
	}
	return equalUnderMask(record, q.template, selection) &&
		(!q.mask.Has(wire.MemberPKey) || want.PKey.Partition() == g.PKey.Partition()) &&
		admits(wire.MemberMTUSelector, want.MTU.Selector, int(g.MTU.Value)-int(want.MTU.Value)) &&
		admits(wire.MemberRateSelector, want.Rate.Selector, compareRates(g.Rate.Value, want.Rate.Value))
}

// listGroups shows a group's members only to those who are trusted, or who name one.
func (q *query) listGroups() {
	want := wire.Unpack[wire.MemberRecord](q.template)
	if q.mask.Has(wire.MemberMGID) && q.groupByMGID(want.MGID) == nil {
		q.whyEmpty = fmt.Sprintf("there is no group %v", want.MGID)
	}
	for _, g := range q.groups {
		if g == nil || q.mask.Has(wire.MemberMGID) && g.MGID != want.MGID || !q.trusted && q.requester.PKey(g.PKey) == 0 || !q.groupMatches(g, &want) {
			continue
		}
		named := q.mask.Has(wire.MemberPortGID)
		if !named && (!q.trusted || len(g.members) == 0) {
			q.add(&g.MemberRecord)
			continue
		}
		for _, guid := range slices.Sorted(maps.Keys(g.members)) {
			r := g.MemberRecord
			if r.PortGID, r.State = q.subnet.ByGUID[guid].GID(), g.members[guid]; !named || r.PortGID == want.PortGID {
				q.add(&r)
			}
		}
	}
}

func (q *query) changeMembership() {
	want := wire.Unpack[wire.MemberRecord](q.template)
	port, g := q.subnet.PortByGID(want.PortGID), q.groupByMGID(want.MGID)
	switch {
	case !q.mask.Has(wire.MemberPortGID | wire.MemberState):
		q.refuse(wire.StatusTooFewComponents, "it needs the components PortGID and JoinState")
	case port == nil:
		q.refuse(wire.StatusInvalidGID, "no port has the PortGID %v", want.PortGID)
	case want.State == 0:
		q.refuse(wire.StatusInvalidRequest, "its JoinState may not be 0")
	case port != q.requester && !q.trusted:
		q.refuse(wire.StatusInvalidRequest, "without the SM_Key, a port may join and leave only for itself")
	case q.method == wire.MethodDelete && (g == nil || g.members[port.GUID]&want.State == 0):
		q.refuse(wire.StatusInvalidRequest, "the port is not in the group %v with that JoinState", want.MGID)
	case q.method == wire.MethodDelete:
		q.leave(g, port.GUID, want.State)
	case g == nil:
		g = q.createGroupFor(port, &want)
		if g != nil {
			g.members[port.GUID] = want.State
		}
	case port.PKey(g.PKey) == 0:
		q.refuse(wire.StatusInvalidRequest, "to join %v, the port must be in partition %v", g.MGID, g.PKey)
	case port.Limits().MTU < g.MTU.Value:
		q.refuse(wire.StatusInvalidRequest, "to join %v, the port needs an MTU of %d", g.MGID, g.MTU.Value.Bytes())
	case !q.groupMatches(g, &want):
		q.refuse(wire.StatusInvalidRequest, "a join must agree with the group in the components that it gives, "+
			"and %v has Q_Key %v, P_Key %v, SL %d, an MTU of %d and %v Gb/s",
			g.MGID, g.QKey, g.PKey, g.SL, g.MTU.Value.Bytes(), g.Rate.Value.Gbps())
	default:
		g.members[port.GUID] |= want.State
	}
	if q.status == wire.StatusOK {
		r := g.MemberRecord
		r.PortGID, r.State, q.changedGroup = want.PortGID, g.members[port.GUID], g.MLID
		q.add(&r)
	}
}

// createGroupFor makes the group that a port asks to join, or refuses the query and returns nil.
func (q *query) createGroupFor(port *subnet.Port, want *wire.MemberRecord) *group {
	got, ok := q.selectLimits(selectors{wire.MemberMTUSelector, wire.MemberRateSelector, wire.MemberLifetimeSelector},
		limits{want.MTU, want.Rate, want.Lifetime}, subnet.PathLimits{MTU: port.Limits().MTU, Gbps: max(port.Limits().Gbps, want.Rate.Value.Gbps())})
	g := &group{MemberRecord: wire.MemberRecord{
		QKey: want.QKey, PKey: want.PKey.Full(), SL: want.SL, FlowLabel: want.FlowLabel, TrafficClass: want.TrafficClass,
		MTU: got.mtu, Rate: got.rate, Lifetime: got.lifetime,
	}}
	copyComponent(q, wire.MemberMGID, &g.MGID, want.MGID)
	copyComponent(q, wire.MemberHopLimit, &g.HopLimit, want.HopLimit)
	switch {
	case !want.State.Full():
		q.refuse(wire.StatusInvalidRequest, "there is no group %v, and only a full member can make one", g.MGID)
	case !q.mask.Has(wire.MemberQKey | wire.MemberPKey | wire.MemberSL | wire.MemberFlowLabel | wire.MemberTrafficClass):
		q.refuse(wire.StatusTooFewComponents,
			"there is no group %v, and making one needs the components Q_Key, P_Key, SL, FlowLabel and TClass", g.MGID)
	case !ok:
		q.refuse(wire.StatusInvalidRequest,
			"the port cannot have the MTU, rate or lifetime that the new group is to have")
	case port.PKey(g.PKey) == 0:
		q.refuse(wire.StatusInvalidRequest, "to make a group in partition %v, the port must be in it", g.PKey)
	case g.MGID != ib.GID{} && !g.MGID.IsMulticast():
		q.refuse(wire.StatusInvalidRequest, "an MGID must be 0 or begin with ff, unlike %v", g.MGID)
	case !q.addGroup(g):
		q.refuse(wire.StatusNoResources, "the switches have room for %d groups", fabric.MulticastCap)
	default:
		return g
	}
	return nil
}
