package fabric

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Grant is a permission to move data between two ports without sending packets; see
// docs/direct-path.md. That gives the right result only while the route that it stands for stays as
// Trace found it, so every grant is revoked before a unicast route, an SL-to-VL table, a port or a
// link changes, and before a tap starts.
type Grant interface {
	// Revoke ends the grant. It counts the traffic that is still uncounted and calls RemoveGrant,
	// which it may leave to a later Revoke if a copy is under way.
	Revoke()
	// CountTraffic adds to the ports' counters what has been carried since it last did.
	CountTraffic()
}

// AddGrant registers a grant, so that changes to the network revoke it.
func (n *Network) AddGrant(g Grant) {
	if n.grants == nil {
		n.grants = map[Grant]struct{}{}
	}
	n.grants[g] = struct{}{}
}

// RemoveGrant forgets a grant that has ended.
func (n *Network) RemoveGrant(g Grant) { delete(n.grants, g) }

// RevokeGrants revokes every grant.
func (n *Network) RevokeGrants() {
	for g := range n.grants {
		g.Revoke()
	}
}

// CountGrants brings the ports' counters up to date, and leaves the grants in force.
func (n *Network) CountGrants() {
	for g := range n.grants {
		g.CountTraffic()
	}
}

// Route lists the ports that a packet leaves by, in order.
type Route []*Port

// Trace follows the way that data packets of SL 0, an MTU and a P_Key would take from an adapter's
// port to a LID, and appends it to route. It returns the adapter's port that they would reach. That
// is nil if they would be dropped, cross an impaired link, leave this process or be seen by a tap.
func (p *Port) Trace(route Route, to ib.LID, mtu ib.MTU, key ib.PKey) (Route, *Port) {
	return p.trace(route, destination{lid: to}, mtu, key)
}

// TraceHeaders is Trace for packets with some headers, on either link layer.
func (p *Port) TraceHeaders(route Route, h *wire.Headers, mtu ib.MTU) (Route, *Port) {
	to := destination{lid: h.DLID, sl: h.SL}
	if h.RoCE != ib.NotRoCE {
		to.port = p.Neighbour(h.DGID)
	}
	return p.trace(route, to, mtu, h.PKey)
}

// destination is a LID and the SL to reach it by or, on Ethernet, a port.
type destination struct {
	lid  ib.LID
	sl   ib.SL
	port *Port
}

func (d destination) is(p *Port) bool { return p == d.port || p.Owns(d.lid) }

// egressOf returns the port by which a switch sends packets on, or nil.
func (d destination) egressOf(s *Switch) *Port {
	if d.port != nil {
		return s.towards(d.port)
	}
	return s.egress(d.lid)
}

func (p *Port) trace(route Route, to destination, mtu ib.MTU, key ib.PKey) (Route, *Port) {
	if p.Node.Net.HasTaps() {
		return route, nil
	}
	var in *Port
	out := p
	for range MaxSwitches + 1 {
		vl, dropped := out.LaneFor(in, to.sl)
		if out.whyCannotSend(vl) != "" || !out.admitsOutbound(key) {
			break
		}
		if out == p && to.is(p) && mtu <= p.mtuCap {
			return route, p // loopback
		}
		if dropped || mtu > out.settings.MTU {
			break
		}
		link, isPerfect := out.link.(*cable)
		in = (*Port)(link)
		if !isPerfect || !in.canReceive(vl) || !in.operates(vl) || !in.admitsInbound(key) {
			break
		}
		route = append(route, out)
		if in.Node.Switch == nil {
			if to.is(in) {
				return route, in
			}
			break
		}
		out = to.egressOf(in.Node.Switch)
		if out == nil || out == in {
			break
		}
	}
	return route, nil
}

// Count adds unicast traffic of an SL to the counters at both ends of every link on the route.
func (r Route) Count(sl ib.SL, t Traffic) {
	for _, out := range r {
		out.countSent(t, false)
		out.countBySL(Sent, sl, t)
		out.peer.countReceived(t, false)
		out.peer.countBySL(Received, sl, t)
	}
}
