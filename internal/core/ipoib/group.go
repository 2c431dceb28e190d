package ipoib

// This file maps IP multicast onto InfiniBand's, as ipoib_multicast.c does in Linux.

import (
	"net/netip"
	"time"

	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// sendOnlyIdleTime is how long a send-only membership is kept after its last packet.
const sendOnlyIdleTime = time.Minute

// group is the interface's membership of a multicast group other than the broadcast group.
type group struct {
	owner      *Interface
	gid        ib.GID
	receives   bool // as a full member; otherwise it is send-only
	membership *saclient.Membership
	target     target      // zero until the join has succeeded
	queue      packetQueue // until then
	lastUsed   time.Time
	since      time.Time // when it began to join
}

// join starts to join a group, which is created like the broadcast group if it does not exist.
// That replaces the interface's earlier membership of it, if any.
func (i *Interface) join(gid ib.GID, state wire.JoinState) *group {
	want := i.broadcast.Record
	want.MGID = gid
	want.State = state
	g := &group{owner: i, gid: gid, receives: state == wire.FullMember, since: time.Now()}
	g.membership = i.sa.Join(want, saclient.ToMatch, g.membershipChanged)
	if old := i.groups[gid]; old != nil {
		g.queue = old.queue
		old.membership.Leave()
	}
	i.groups[gid] = g
	return g
}

func (g *group) membershipChanged(err error) {
	i := g.owner
	if err == nil {
		err = g.attach()
	}
	if err != nil {
		i.net.Causes.Addf("%v: %v", i, err)
		g.leave()
		if g.receives { // a send-only group is joined again by its next packet
			i.retryLater()
		}
		return
	}
	g.queue.flush(func(data []byte) { i.post(g.target, data) })
}

// attach readies the UD QP for a group that has been joined.
func (g *group) attach() (err error) {
	i := g.owner
	if g.receives {
		if err := i.ud.HW().Attach(g.gid, g.membership.Record.MLID); err != nil {
			return err
		}
	}
	g.target, err = i.datagramTarget(g.membership.Address(), ib.MulticastQPN)
	return err
}

func (g *group) leave() {
	g.queue.discard(g.owner, "it has not been able to join the packet's group")
	_ = g.owner.ud.HW().Detach(g.gid) // fails if it was not attached
	g.membership.Leave()
	delete(g.owner.groups, g.gid)
}

// syncGroups joins the groups that the stack is in and those that neighbour discovery needs, and
// leaves those that are no longer in use.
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
		wanted[gid] = true
		if g := i.groups[gid]; g == nil || !g.receives {
			i.join(gid, wire.FullMember)
		}
	}
	for gid, g := range i.groups {
		stillSending := !g.receives && time.Since(g.lastUsed) <= sendOnlyIdleTime
		if !wanted[gid] && !stillSending {
			g.leave()
		}
	}
}

// multicast sends to an IP multicast address, and first joins its group as a sender if need be.
func (i *Interface) multicast(a netip.Addr, data []byte) {
	if !i.checkMulticastSize(data) {
		return
	}
	gid := ib.GroupGID(a, i.pkey)
	g := i.groups[gid]
	if g == nil {
		g = i.join(gid, wire.SendOnlyFullMember)
	}
	g.lastUsed = time.Now()
	if g.target.valid() {
		i.post(g.target, data)
	} else {
		g.queue.add(i, data)
	}
}

// sendBroadcast sends to every interface in the partition.
func (i *Interface) sendBroadcast(data []byte) {
	if !i.checkMulticastSize(data) {
		return
	}
	to, err := i.datagramTarget(i.broadcast.Address(), ib.MulticastQPN)
	if err != nil {
		i.Dropf("there is no way to the broadcast group: %v", err)
		return
	}
	i.post(to, data)
}

// checkMulticastSize reports whether a packet fits in a datagram, and records a drop if not.
// Multicast uses datagrams even in connected mode, where the stack's MTU is larger.
func (i *Interface) checkMulticastSize(data []byte) bool {
	size := len(data) - headerSize
	if size > i.mtu {
		i.net.Causes.Addf("%v dropped a multicast packet of %d bytes, as only %d fit a datagram",
			i, size, i.mtu)
		return false
	}
	return true
}
