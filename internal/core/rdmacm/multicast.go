package rdmacm

import (
	"slices"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Membership is an id's place in a multicast group.
type Membership struct {
	id      *ID
	joined  *saclient.Membership
	left    bool
	pending waitEntry // while it is being joined
}

// groupOf returns the GID of a group's address. A wildcard has the administrator choose one.
func (id *ID) groupOf(a Addr) ib.GID {
	gid := a.GID()
	switch chosen := gid[0] == 0xff && gid[1]>>4 == 1 && gid[2] == 0xa0 && gid[3] == 0x1b; {
	case a.isAny():
		return ib.GID{}
	case a.Family == IB || chosen:
		return gid
	}
	if gid = ib.GroupGID(a.IP, id.PKey); id.Space == SpaceUDP {
		gid[3] = 0x01 // in place of IPoIB's signature
	}
	return gid
}

// Join joins a group, which is made like the partition's broadcast group if it does not exist.
func (id *ID) Join(a Addr, state wire.JoinState) (*Membership, error) {
	const op = "join a group"
	if err := id.checkState(op, bound, addrResolved); err != nil {
		return nil, err
	}
	if id.ctx == nil || id.Transport != wire.UD || a.Family == Unspecified {
		return nil, cause.Refuse(op, syscall.EINVAL, "it takes an address, and a datagram id that is tied to an adapter")
	}
	client, err := id.host.sa.On(id.Device, id.Port)
	if err != nil {
		return nil, err
	}
	m := &Membership{id: id}
	id.groups = append(id.groups, m)
	m.pending.begin(id, "the subnet administrator to let it join the group %v", a.IP)
	client.Group(ib.BroadcastGID(id.PKey), func(want wire.MemberRecord, err error) {
		chosen := saclient.ToMatch
		if want.MGID, want.State = id.groupOf(a), state; id.Space != SpaceIPoIB {
			want.QKey, chosen = id.QKey(), saclient.ToCreate
		}
		if err != nil {
			m.changed(err)
		} else if !m.left {
			m.joined = client.Join(want, chosen, m.changed)
		}
	})
	return m, nil
}

func (m *Membership) changed(err error) {
	m.pending.end()
	switch {
	case m.left:
	case err != nil:
		m.id.raise(Event{Type: MulticastError, Err: err, Group: m})
	default:
		m.id.qkey = m.joined.Record.QKey
		params := ibcm.Params{Offer: wire.Offer{QPN: ib.MulticastQPN, QKey: m.id.qkey}}
		m.id.raise(Event{Type: MulticastJoin, Group: m, Path: m.joined.Address(), Params: params})
	}
}

// Leave ends the membership.
func (m *Membership) Leave() {
	m.pending.abandon()
	m.left, m.id.groups = true, slices.DeleteFunc(m.id.groups, func(other *Membership) bool { return other == m })
	if m.joined != nil {
		m.joined.Leave()
	}
}
