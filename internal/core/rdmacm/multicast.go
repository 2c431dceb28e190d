package rdmacm

// This file joins multicast groups by IP address.

import (
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Membership is an ID's membership of a multicast group.
type Membership struct {
	id      *ID
	joined  *saclient.Membership // nil until the join has been sent
	left    bool
	pending waitEntry
}

// mgidOf returns the MGID for a group's address. A wildcard gives the zero MGID, which asks the
// subnet administrator to assign one.
func (id *ID) mgidOf(a Addr) ib.GID {
	if a.isAny() {
		return ib.GID{}
	}
	if a.Family == IB || isAssignedMGID(a.GID()) {
		return a.GID()
	}
	mgid := ib.GroupGID(a.IP, id.PKey)
	if id.Space == SpaceUDP {
		mgid[3] = 0x01 // the RDMA CM's signature, in place of IPoIB's
	}
	return mgid
}

// isAssignedMGID reports whether an IPv6 address is really an MGID that a subnet administrator has
// assigned. Those start with ff1x:a01b.
func isAssignedMGID(gid ib.GID) bool {
	return gid[0] == 0xff && gid[1]>>4 == 1 && gid[2] == 0xa0 && gid[3] == 0x1b
}

// Join joins a multicast group, and raises MulticastJoin or MulticastError. A group that does not
// exist is created with the attributes of the partition's broadcast group.
func (id *ID) Join(a Addr, state wire.JoinState) (*Membership, error) {
	const op = "join a group"
	if err := id.checkState(op, bound, addrResolved); err != nil {
		return nil, err
	}
	if id.ctx == nil || !id.isDatagram() || a.Family == Unspecified {
		return nil, cause.Refuse(op, syscall.EINVAL,
			"it takes an address, and a datagram id that is tied to an adapter")
	}
	if id.Port.IsEthernet() {
		return id.joinOnRoCE(a)
	}
	client, err := id.host.sa.On(id.Device, id.Port)
	if err != nil {
		return nil, err
	}
	m := &Membership{id: id}
	id.groups = append(id.groups, m)
	m.pending.begin(id, "the subnet administrator to let it join the group %v", a.IP)
	client.Group(ib.BroadcastGID(id.PKey), func(broadcast wire.MCMemberRecord, err error) {
		if err != nil {
			m.changed(err)
			return
		}
		if m.left {
			return
		}
		want := broadcast
		want.MGID = id.mgidOf(a)
		want.State = state
		components := saclient.ToMatch
		if id.Space != SpaceIPoIB {
			want.QKey = id.QKey()
			components = saclient.ToCreate
		}
		m.joined = client.Join(want, components, m.changed)
	})
	return m, nil
}

// changed raises the event for a join that has succeeded or failed, or a membership that is lost.
func (m *Membership) changed(err error) {
	m.pending.end()
	if m.left {
		return
	}
	id := m.id
	if err != nil {
		id.raise(Event{Type: MulticastError, Err: err, Group: m})
		return
	}
	id.qkey = m.joined.Record.QKey
	params := ibcm.Params{Offer: wire.Offer{QPN: ib.MulticastQPN, QKey: id.qkey}}
	id.raise(Event{Type: MulticastJoin, Group: m, Path: m.joined.Address(), Params: params})
}

// Leave ends the membership, or the attempt to join. It raises no more events.
func (m *Membership) Leave() {
	m.pending.abandon()
	m.left = true
	m.id.groups = slices.DeleteFunc(m.id.groups, func(other *Membership) bool { return other == m })
	if m.joined != nil {
		m.joined.Leave()
	}
}
