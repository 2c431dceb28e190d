package ipoib

import (
	"net/netip"
	"time"

	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// sendOnlyIdleTime is how long a group that is only sent to is kept after its last packet.
const sendOnlyIdleTime = time.Minute

// group is a multicast group other than the broadcast one.
type group struct {
	owner      *Interface
	gid        ib.GID
	receives   bool
	membership *saclient.Membership
	target     target // zero until it is joined
	queue      packetQueue
	used       time.Time
	since      time.Time // when it began to join
}

func (i *Interface) join(gid ib.GID, receives bool) *group {
	g, want := &group{owner: i, gid: gid, receives: receives, since: time.Now()}, i.broadcast.Record
	if want.MGID, want.State = gid, wire.SendOnlyFullMember; receives {
		want.State = wire.FullMember
	}
	old := i.groups[gid]
	if i.groups[gid], g.membership = g, i.sa.Join(want, saclient.ToMatch, g.joined); old != nil {
		g.queue = old.queue
		old.membership.Leave()
	}
	return g
}

func (g *group) joined(err error) {
	i := g.owner
	if err == nil && g.receives {
		err = i.ud.HW().Attach(g.gid, g.membership.Record.MLID)
	}
	if err == nil {
		g.target, err = i.datagramTarget(g.membership.Address(), ib.MulticastQPN)
	}
	if err != nil {
		i.net.Causes.Addf("%v: %v", i, err)
		if g.leave(); g.receives {
			i.tryLater()
		}
		return
	}
	g.queue.flush(func(data []byte) { i.post(g.target, data) })
}

func (g *group) leave() {
	g.queue.discard(g.owner, "it has not been able to join the packet's group")
	_ = g.owner.ud.HW().Detach(g.gid) // if it is attached
	g.membership.Leave()
	delete(g.owner.groups, g.gid)
}

// syncGroups joins the groups that the stack is in, and those that its addresses are asked for on.
func (i *Interface) syncGroups() {
	addresses := append(i.Link.Groups(), netip.IPv6LinkLocalAllNodes())
	for _, own := range i.Link.Addresses() {
		if own.Addr().Is6() {
			addresses = append(addresses, solicitedNode(own.Addr()))
		}
	}
	wanted := map[ib.GID]bool{}
	for _, a := range addresses {
		gid := ib.GroupGID(a, i.pkey)
		if wanted[gid] = true; i.groups[gid] == nil || !i.groups[gid].receives {
			i.join(gid, true)
		}
	}
	for gid, g := range i.groups {
		if !wanted[gid] && (g.receives || time.Since(g.used) > sendOnlyIdleTime) {
			g.leave()
		}
	}
}

// sendToGroup sends to a multicast address or, given none, to all.
func (i *Interface) sendToGroup(a netip.Addr, data []byte) {
	if len(data)-headerSize > i.mtu {
		i.net.Causes.Addf("%v dropped a multicast packet of %d bytes, as only %d fit a datagram", i, len(data)-headerSize, i.mtu)
		return
	}
	if !a.IsValid() {
		w, err := i.datagramTarget(i.broadcast.Address(), ib.MulticastQPN)
		if err != nil {
			i.Dropf("there is no way to the broadcast group: %v", err)
			return
		}
		i.post(w, data)
		return
	}
	gid := ib.GroupGID(a, i.pkey)
	g := i.groups[gid]
	if g == nil {
		g = i.join(gid, false)
	}
	if g.used = time.Now(); g.target.qp == nil {
		g.queue.add(i, data)
	} else {
		i.post(g.target, data)
	}
}
