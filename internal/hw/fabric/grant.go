package fabric

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// Grant moves data between two ports without sending packets. That is right
// only while the route that it stands for stays as it was traced, so it is
// recalled before anything on the fabric changes.
type Grant interface {
	// Revoke ends the shortcut: it counts what it carried and calls RemoveShortcut.
	Revoke()
	// CountTraffic adds to the ports' counters what has been carried since it last did.
	CountTraffic()
}

// AddGrant registers a shortcut.
func (n *Network) AddGrant(s Grant) {
	if n.grants == nil {
		n.grants = map[Grant]struct{}{}
	}
	n.grants[s] = struct{}{}
}

// RemoveGrant forgets a shortcut.
func (n *Network) RemoveGrant(s Grant) { delete(n.grants, s) }

// RevokeGrants recalls every shortcut.
func (n *Network) RevokeGrants() {
	for s := range n.grants {
		s.Revoke()
	}
}

// CountGrants brings the ports' counters up to date, and leaves the grants in force.
func (n *Network) CountGrants() {
	for g := range n.grants {
		g.CountTraffic()
	}
}

// Route is the ports that a packet leaves by, in order.
type Route []*Port

// Trace follows the way that data packets of an MTU and a P_Key would take from an
// adapter's port to a LID, and appends it to route. It returns the adapter's
// port that they would reach, or nil unless all would get there unharmed, unseen, at
// once and within this process.
func (p *Port) Trace(route Route, to ib.LID, mtu ib.MTU, key ib.PKey) (Route, *Port) {
	for out, hops := p, 0; out != nil && hops <= maxHops && !p.Node.Net.Watched(); hops++ {
		if out.whyCannotSend(0, mtu.Bytes()) != "" || !out.admitsOutbound(key) {
			break
		}
		if out == p && p.Owns(to) {
			return route, p
		}
		link, perfect := out.link.(*cable)
		in := (*Port)(link)
		if !perfect || !in.canReceive(0) || !in.admitsInbound(key) {
			break
		}
		route = append(route, out)
		if in.Node.Switch == nil {
			if in.Owns(to) {
				return route, in
			}
			break
		}
		if out = in.Node.Switch.egress(to); out == in {
			break
		}
	}
	return route, nil
}

// Count adds traffic to the counters of every port on the route.
func (r Route) Count(t Traffic) {
	for _, out := range r {
		out.count(ib.SentWords, t, 0)
		out.peer.count(ib.ReceivedWords, t, 0)
	}
}
