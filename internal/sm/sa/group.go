package sa

import (
	"encoding/binary"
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
	wire.MCMemberRecord // without PortGID and JoinState
	members             map[ib.GUID]wire.JoinState
	proxied             map[ib.GUID]bool // the members that another port has joined
	permanent           bool             // the partition policy defines it, so it needs no member
}

func (g *group) limits() subnet.PathLimits {
	return subnet.PathLimits{MTU: g.MTU.Value, Gbps: g.Rate.Value.Gbps()}
}

// add adds bits to a port's JoinState. It stays a proxy's member only until it joins for itself.
func (g *group) add(port ib.GUID, state wire.JoinState, byProxy bool) {
	if !byProxy {
		delete(g.proxied, port)
	} else if g.members[port] == 0 {
		g.proxied[port] = true
	}
	g.members[port] |= state
}

func (g *group) remove(port ib.GUID) {
	delete(g.members, port)
	delete(g.proxied, port)
}

// recordOf returns the record of a port's membership.
func (g *group) recordOf(port *subnet.Port) *wire.MCMemberRecord {
	r := g.MCMemberRecord
	r.PortGID = port.GID()
	r.State = g.members[port.GUID]
	r.Proxy = g.proxied[port.GUID]
	return &r
}

const linkLocalScope = 2

// whyInvalidMGID says why a port may not make a group of an MGID, or returns "" if it may.
func whyInvalidMGID(mgid ib.GID) string {
	const (
		reservedFlags            = 0xe0
		ipv4, ipv6, assignedBySA = 0x401b, 0x601b, 0xa01b // signatures
	)
	switch signature := binary.BigEndian.Uint16(mgid[2:]); {
	case mgid == ib.GID{}:
	case !mgid.IsMulticast():
		return "be 0 or begin with ff"
	case signature == ipv4, signature == ipv6: // IPv6 has uses for the other flags
	case mgid[1]&reservedFlags != 0:
		return "have no flag but the transient one"
	case signature == assignedBySA && mgid[1]&0xf == linkLocalScope:
		return "leave the signature a01b with link-local scope to the SA"
	}
	return ""
}

// applyPolicy makes the groups that a policy has, ends those that it no longer has, and takes ports
// out of the groups of partitions that they have left.
func (a *Administrator) applyPolicy(policy partition.Policy) {
	wanted := map[ib.GID]bool{}
	for _, d := range policy {
		for _, r := range d.Groups {
			wanted[r.MGID] = true
			if a.groupByMGID(r.MGID) == nil {
				r.Lifetime = wire.Exact(packetLifetime)
				a.addGroup(&group{permanent: true, MCMemberRecord: r})
			}
		}
	}
	for _, g := range a.groups {
		if g == nil {
			continue
		}
		for guid := range g.members {
			if p := a.subnet.ByGUID[guid]; p == nil || p.PKey(g.PKey) == 0 {
				g.remove(guid)
			}
		}
		g.permanent = wanted[g.MGID]
		a.deleteIfUnused(g)
	}
}

func (a *Administrator) groupByMGID(mgid ib.GID) *group {
	for _, g := range a.groups {
		if g != nil && g.MGID == mgid {
			return g
		}
	}
	return nil
}

// addGroup gives a group the lowest free MLID and, if it has no MGID, one that is made of that. It
// reports false if the switches have no room for another group.
func (a *Administrator) addGroup(g *group) bool {
	i := slices.Index(a.groups, nil)
	if i < 0 {
		i = len(a.groups)
		if i == fabric.MulticastCap {
			return false
		}
		a.groups = append(a.groups, nil)
	}
	a.groups[i] = g
	g.MLID = ib.FirstMulticastLID + ib.LID(i)
	g.members = map[ib.GUID]wire.JoinState{}
	g.proxied = map[ib.GUID]bool{}
	if g.MGID == (ib.GID{}) {
		// 0xa01b is the signature of an MGID that the SA has assigned. The subnet prefix follows.
		g.MGID = ib.GID{0xff, 0x10 | linkLocalScope, 0xa0, 0x1b, 0xfe, 0x80}
		binary.BigEndian.PutUint16(g.MGID[14:], uint16(g.MLID))
	}
	g.Scope = g.MGID[1] & 0xf
	a.announce(wire.TrapGroupCreated, g.MGID)
	return true
}

// Groups returns the groups of some MLIDs or, given nil, of all, and the highest MLID that has been
// used. An MLID that is free has a group with no members.
func (a *Administrator) Groups(only map[ib.LID]bool) (groups []subnet.Group, top ib.LID) {
	for i, g := range a.groups {
		lid := ib.FirstMulticastLID + ib.LID(i)
		top = lid
		if only != nil && !only[lid] {
			continue
		}
		snapshot := subnet.Group{LID: lid}
		if g != nil {
			snapshot.Members = maps.Clone(g.members)
		}
		groups = append(groups, snapshot)
	}
	return groups, top
}

// leave clears some bits of a port's JoinState in a group.
func (a *Administrator) leave(g *group, port ib.GUID, state wire.JoinState) {
	g.members[port] &^= state
	if g.members[port] == 0 {
		g.remove(port)
	}
	a.deleteIfUnused(g)
}

// deleteIfUnused ends a group that has no full member, unless it is permanent.
func (a *Administrator) deleteIfUnused(g *group) {
	if g.permanent {
		return
	}
	for _, state := range g.members {
		if state.Full() {
			return
		}
	}
	a.groups[g.MLID-ib.FirstMulticastLID] = nil
	a.announce(wire.TrapGroupDeleted, g.MGID)
}

func (a *Administrator) leaveAll(port ib.GUID) {
	for _, g := range a.groups {
		if g != nil && g.members[port] != 0 {
			a.leave(g, port, g.members[port])
		}
	}
}
