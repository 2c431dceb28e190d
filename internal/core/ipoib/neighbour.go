package ipoib

// This file is the neighbour table. Reaching an IP address takes up to three steps: ARP or
// neighbour discovery gives its link address, the SA gives a path to that address's GID, and in
// connected mode the CM makes a connection. Packets queue until those are done.

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// An address is solicited up to maxProbes times, retransmitTime apart.
	retransmitTime = 250 * time.Millisecond
	maxProbes      = 8
	// reachableTime is how long an answer holds. After that, the next packet solicits again.
	reachableTime = 30 * time.Second
	pathTimeout   = 2 * time.Second
	maxNeighbours = 1 << 14
)

// neighbour is what an interface knows of how to reach one destination.
type neighbour struct {
	owner  *Interface
	dst    netip.Addr
	hop    netip.Addr // the address to solicit: dst, or the gateway to it
	source netip.Addr // the address to solicit from

	link      LinkAddress // zero until hop has answered
	confirmed time.Time   // when it last did
	probes    int         // how many solicitations are unanswered
	timer     *loop.Timer // for the next of those
	resolvers []func(ib.GID, error)

	path   *wire.PathRecord
	target target      // for datagrams; zero until there is a path
	conn   *connection // in connected mode

	queue packetQueue
	since time.Time // when its packets began to wait
}

// Neighbour is an entry of an interface's neighbour table, as `ip neighbour` shows it.
type Neighbour struct {
	IP    netip.Addr
	Link  LinkAddress // zero until it has answered
	Stale bool        // its answer is so old that the next packet solicits it again
}

// Neighbours returns the next hops that the interface knows or is soliciting, by address.
func (i *Interface) Neighbours() []Neighbour {
	latest := map[netip.Addr]*neighbour{} // many destinations may share a gateway
	for _, n := range i.neighbours {
		if other := latest[n.hop]; other == nil || n.confirmed.After(other.confirmed) {
			latest[n.hop] = n
		}
	}
	var all []Neighbour
	for _, n := range latest {
		stale := n.resolved() && time.Since(n.confirmed) > reachableTime
		all = append(all, Neighbour{IP: n.hop, Link: n.link, Stale: stale})
	}
	slices.SortFunc(all, func(a, b Neighbour) int { return a.IP.Compare(b.IP) })
	return all
}

// HasNeighbour reports whether Neighbours lists an address.
func (i *Interface) HasNeighbour(a netip.Addr) bool {
	for _, n := range i.neighbours {
		if n.hop == a {
			return true
		}
	}
	return false
}

// RemoveNeighbour forgets a next hop, so that the next packet solicits it again.
func (i *Interface) RemoveNeighbour(a netip.Addr) {
	for _, n := range i.neighbours {
		if n.hop == a {
			n.remove()
		}
	}
}

// Has reports whether an IP address is one of the interface's own.
func (i *Interface) Has(a netip.Addr) bool {
	return slices.ContainsFunc(i.Link.Addresses(), func(p netip.Prefix) bool {
		return p.Addr() == a
	})
}

// newNeighbour adds an entry to the table. If that is full, an arbitrary one makes room.
func (i *Interface) newNeighbour(source, dst netip.Addr) *neighbour {
	for _, other := range i.neighbours {
		if len(i.neighbours) < maxNeighbours {
			break
		}
		i.net.Causes.Addf("%v forgot a neighbour, as it keeps at most %d", i, maxNeighbours)
		other.remove()
	}
	n := &neighbour{owner: i, dst: dst, source: source, hop: dst, since: time.Now()}
	n.timer = i.net.NewTimer(n.solicitAgain)
	i.neighbours[dst] = n
	return n
}

// neighbour returns the entry for a destination. If there is none, it adds one and solicits it.
func (i *Interface) neighbour(source, dst netip.Addr) *neighbour {
	if n := i.neighbours[dst]; n != nil {
		return n
	}
	n := i.newNeighbour(source, dst)
	if r, err := i.stack.Route(netip.Addr{}, dst, 0); err == nil && r.Interface == i {
		n.hop = r.NextHop
		if !i.Has(source) { // the packet is being forwarded
			n.source = r.Source
		}
	}
	// Sending now would overwrite the current frame, which holds the caller's packet.
	i.later(n.solicit)
	return n
}

// Resolve finds the GID of the next hop to an IP address. It may call done before it returns.
func (i *Interface) Resolve(source, dst netip.Addr, done func(ib.GID, error)) {
	if !i.carrier {
		done(ib.GID{}, cause.Refuse("resolve "+dst.String(), syscall.ENETDOWN,
			"%v has no carrier", i))
		return
	}
	n := i.neighbour(source, dst)
	if n.resolved() {
		done(n.link.GID, nil)
		return
	}
	n.resolvers = append(n.resolvers, done)
}

func (n *neighbour) resolved() bool { return n.link != LinkAddress{} }

// inTable reports whether the entry has not been removed.
func (n *neighbour) inTable() bool { return n.owner.neighbours[n.dst] == n }

// solicit sends an ARP request or a neighbour solicitation.
func (n *neighbour) solicit() {
	i := n.owner
	n.probes++
	if !n.inTable() {
		return
	}
	if n.source.BitLen() != n.hop.BitLen() {
		i.net.Causes.Addf("%v cannot ask for %v from %v, as the two must be of one family",
			i, n.hop, n.source)
		n.remove()
		return
	}
	n.timer.Start(retransmitTime)
	request := discovery{sender: n.source, other: n.hop, link: i.Address()}.encode(LinkAddress{})
	if n.hop.Is6() {
		i.multicast(solicitedNode(n.hop), request)
	} else {
		i.sendBroadcast(request)
	}
}

func (n *neighbour) solicitAgain() {
	i := n.owner
	if n.probes >= maxProbes {
		i.net.Causes.Addf("%v gave up on its %s: nobody in partition %v has the address %v",
			i, n.solicitationName(), i.pkey, n.hop)
		n.remove()
		return
	}
	i.net.Causes.Addf("%v repeated its %s for %v, which had no answer within %v",
		i, n.solicitationName(), n.hop, retransmitTime)
	n.solicit()
}

// announce sends a gratuitous ARP or an unsolicited advertisement for each of the interface's
// addresses, for neighbours that still have an earlier link address.
func (i *Interface) announce() {
	if !i.carrier {
		return
	}
	allNodes := netip.IPv6LinkLocalAllNodes()
	for _, own := range i.Link.Addresses() {
		a := own.Addr()
		if a.Is4() {
			request := discovery{sender: a, other: a, link: i.Address()}
			i.sendBroadcast(request.encode(LinkAddress{}))
		} else {
			advertisement := discovery{answer: true, sender: a, other: allNodes, link: i.Address()}
			i.multicast(allNodes, advertisement.encode(LinkAddress{}))
		}
	}
}

// receiveDiscovery learns the sender's link address, and answers if it asks for one of ours.
func (i *Interface) receiveDiscovery(d discovery) {
	isRequest := !d.answer && d.sender != d.other // and no gratuitous ARP
	mustAnswer := isRequest && i.carrier && i.Has(d.other)
	if mustAnswer && i.neighbours[d.sender] == nil {
		i.newNeighbour(d.other, d.sender)
	}
	for _, n := range i.neighbours {
		if n.hop == d.sender {
			n.learn(d.link)
		}
	}
	if n := i.neighbours[d.sender]; mustAnswer && n != nil {
		answer := discovery{answer: true, sender: d.other, other: d.sender, link: i.Address()}
		n.send(answer.encode(d.link))
	}
}

// learn records the neighbour's link address, and queries for a path to it.
func (n *neighbour) learn(link LinkAddress) {
	n.timer.Stop()
	n.confirmed = time.Now()
	n.probes = 0
	if link != n.link {
		n.conn.close()
		n.link = link
		n.target = target{}
		n.since = n.confirmed
	}
	// Query even if the link address is the same, since the LID behind it may have changed.
	i := n.owner
	i.sa.Path(link.GID, i.pkey, 0, pathTimeout, func(path wire.PathRecord, err error) {
		if n.inTable() && n.link == link {
			n.pathFound(&path, err)
		}
	})
	n.notifyResolvers(nil)
}

func (n *neighbour) pathFound(path *wire.PathRecord, err error) {
	i := n.owner
	if err == nil {
		n.target, err = i.datagramTarget(saclient.AddressOf(path, i.Port), n.link.QPN)
	}
	if err != nil {
		i.net.Causes.Addf("%v cannot reach %v: %v", i, n.hop, err)
		n.remove()
		return
	}
	n.path = path
	n.queue.flush(n.send)
}

// notifyResolvers completes the calls of Resolve that are waiting.
func (n *neighbour) notifyResolvers(err error) {
	resolvers := n.resolvers
	n.resolvers = nil
	for _, done := range resolvers {
		done(n.link.GID, err)
	}
}

// remove takes the entry out of the table, and fails all that waits for it.
func (n *neighbour) remove() {
	n.queue.discard(n.owner, "it has found no way to "+n.hop.String())
	n.timer.Stop()
	n.conn.close()
	delete(n.owner.neighbours, n.dst)
	n.notifyResolvers(cause.Refuse("resolve "+n.dst.String(), syscall.ETIMEDOUT,
		"nobody has answered %v", n.owner))
}

// send sends a packet with its IPoIB header, or queues it until that is possible.
func (n *neighbour) send(data []byte) {
	i := n.owner
	if !n.target.valid() {
		n.queue.add(i, data)
		return
	}
	if n.probes == 0 && time.Since(n.confirmed) > reachableTime {
		n.probes++ // so that the next packet does not solicit too
		i.later(n.solicit)
	}
	useConnection := n.wantsConnection(data)
	if useConnection && n.conn == nil {
		n.connect() // which leaves conn nil if it fails
	}
	switch {
	case !useConnection || n.conn == nil:
		n.sendDatagram(data)
	case n.conn.ready:
		i.post(target{qp: n.conn.qp}, data)
	default:
		n.queue.add(i, data)
	}
}

// wantsConnection reports whether a packet should go by RC. Both ends must be in connected mode,
// and ARP and neighbour discovery always go by datagram.
func (n *neighbour) wantsConnection(data []byte) bool {
	if !n.owner.config.Connected || !n.link.Connected {
		return false
	}
	t, _, packet := splitHeader(data)
	_, isDiscovery := parseDiscovery(t, packet)
	return !isDiscovery
}

// sendDatagram sends by UD. A packet that is too big for that lowers the stack's path MTU instead.
func (n *neighbour) sendDatagram(data []byte) {
	i := n.owner
	packet := data[headerSize:]
	if len(packet) <= i.mtu {
		i.post(n.target, data)
		return
	}
	i.Dropf("it has %d bytes, and only %d fit the datagrams that go to %v",
		len(packet), i.mtu, n.hop)
	i.Link.Deliver(tooBig(packet, i.mtu), Checksum{})
}
