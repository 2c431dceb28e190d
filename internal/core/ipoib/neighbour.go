package ipoib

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
	retransmitTime = 250 * time.Millisecond
	maxProbes      = 8
	// reachableTime is how long an answer holds. After that, a packet has it asked for again.
	reachableTime = 30 * time.Second
	maxNeighbours = 1 << 14
)

// neighbour is the way to an IP address.
type neighbour struct {
	owner       *Interface
	dst         netip.Addr
	source, hop netip.Addr // who asks, and for whom

	link      LinkAddress // zero until it has answered
	confirmed time.Time
	path      *wire.PathRecord
	target    target // for datagrams; zero until there is a path
	conn      *connection
	queue     packetQueue
	resolvers []func(ib.GID, error)
	probes    int
	timer     *loop.Timer
	since     time.Time // when packets for it began to wait
}

// Has reports whether the interface has an address.
func (i *Interface) Has(a netip.Addr) bool {
	return slices.ContainsFunc(i.Link.Addresses(), func(p netip.Prefix) bool { return p.Addr() == a })
}

func (i *Interface) newNeighbour(source, dst netip.Addr) *neighbour {
	for _, other := range i.neighbours {
		if len(i.neighbours) < maxNeighbours {
			break
		}
		i.net.Causes.Addf("%v forgot a neighbour, as it keeps at most %d", i, maxNeighbours)
		other.remove()
	}
	n := &neighbour{owner: i, dst: dst, source: source, hop: dst, since: time.Now()}
	i.neighbours[dst], n.timer = n, i.net.NewTimer(n.solicitAgain)
	return n
}

// neighbour returns the way to an address, and starts to look for it if need be.
func (i *Interface) neighbour(source, dst netip.Addr) *neighbour {
	if n := i.neighbours[dst]; n != nil {
		return n
	}
	n := i.newNeighbour(source, dst)
	if r, err := i.stack.Route(netip.Addr{}, dst, 0); err == nil && r.Interface == i {
		if n.hop = r.NextHop; !i.Has(source) { // the packet is being forwarded
			n.source = r.Source
		}
	}
	i.later(n.solicit) // by then the packet in hand has left its frame
	return n
}

// Resolve finds the GID of the port that an address is reached through.
func (i *Interface) Resolve(source, dst netip.Addr, done func(ib.GID, error)) {
	if !i.carrier {
		done(ib.GID{}, cause.Refuse("resolve "+dst.String(), syscall.ENETDOWN, "%v has no carrier", i))
	} else if n := i.neighbour(source, dst); n.link != (LinkAddress{}) {
		done(n.link.GID, nil)
	} else {
		n.resolvers = append(n.resolvers, done)
	}
}

func (n *neighbour) current() bool { return n.owner.neighbours[n.dst] == n }

func (n *neighbour) solicitAgain() {
	i := n.owner
	if n.probes >= maxProbes {
		i.net.Causes.Addf("%v gave up on its %s: nobody in partition %v has the address %v",
			i, n.solicitationName(), i.pkey, n.hop)
		n.remove()
		return
	}
	i.net.Causes.Addf("%v repeated its %s for %v, which had no answer within %v", i, n.solicitationName(), n.hop, retransmitTime)
	n.solicit()
}

func (n *neighbour) solicit() {
	i := n.owner
	n.probes++
	if !n.current() {
		return
	}
	if n.source.BitLen() != n.hop.BitLen() {
		i.net.Causes.Addf("%v cannot ask for %v from %v, as the two must be of one family", i, n.hop, n.source)
		n.remove()
		return
	}
	var group netip.Addr
	if n.hop.Is6() {
		group = solicitedNode(n.hop)
	}
	n.timer.Start(retransmitTime)
	i.sendToGroup(group, discovery{sender: n.source, other: n.hop, link: i.Address()}.encode(LinkAddress{}))
}

// announce tells those who know an earlier link address of the interface's.
func (i *Interface) announce() {
	for _, own := range i.Link.Addresses() {
		switch a, all := own.Addr(), netip.IPv6LinkLocalAllNodes(); {
		case !i.carrier:
		case a.Is4():
			i.sendToGroup(netip.Addr{}, discovery{sender: a, other: a, link: i.Address()}.encode(LinkAddress{}))
		default:
			i.sendToGroup(all, discovery{answer: true, sender: a, other: all, link: i.Address()}.encode(LinkAddress{}))
		}
	}
}

func (i *Interface) receiveDiscovery(s discovery) {
	asked := i.carrier && !s.answer && s.sender != s.other && i.Has(s.other)
	if asked && i.neighbours[s.sender] == nil {
		i.newNeighbour(s.other, s.sender)
	}
	for _, n := range i.neighbours {
		if n.hop == s.sender {
			n.learn(s.link)
		}
	}
	if n := i.neighbours[s.sender]; asked && n != nil {
		n.send(discovery{answer: true, sender: s.other, other: s.sender, link: i.Address()}.encode(s.link))
	}
}

func (n *neighbour) learn(link LinkAddress) {
	i := n.owner
	n.timer.Stop()
	if n.confirmed, n.probes = time.Now(), 0; link != n.link {
		n.conn.close()
		n.link, n.target, n.since = link, target{}, n.confirmed
	}
	// The path is asked for again even if the address is the same, since its LID may not be.
	i.sa.Path(link.GID, i.pkey, 0, 2*time.Second, func(path wire.PathRecord, err error) {
		if !n.current() || n.link != link {
			return
		}
		if err == nil {
			n.target, err = i.datagramTarget(saclient.AddressOf(&path, i.Port), link.QPN)
		}
		if n.path = &path; err != nil {
			i.net.Causes.Addf("%v cannot reach %v: %v", i, n.hop, err)
			n.remove()
			return
		}
		n.queue.flush(n.send)
	})
	n.notifyResolvers(nil)
}

func (n *neighbour) notifyResolvers(err error) {
	askers := n.resolvers
	n.resolvers = nil
	for _, done := range askers {
		done(n.link.GID, err)
	}
}

func (n *neighbour) remove() {
	n.queue.discard(n.owner, "it has found no way to "+n.hop.String())
	n.timer.Stop()
	n.conn.close()
	delete(n.owner.neighbours, n.dst)
	n.notifyResolvers(cause.Refuse("resolve "+n.dst.String(), syscall.ETIMEDOUT, "nobody has answered %v", n.owner))
}

func (n *neighbour) send(data []byte) {
	i := n.owner
	if n.target.qp != nil && n.probes == 0 && time.Since(n.confirmed) > reachableTime {
		n.probes++
		i.later(n.solicit)
	}
	_, solicits := parseDiscovery(etherType(data[0])<<8|etherType(data[1]), data[headerSize:])
	reliably := i.config.Connected && n.link.Connected && !solicits
	if reliably && n.target.qp != nil && n.conn == nil {
		n.connect()
	}
	switch {
	case n.target.qp == nil, reliably && n.conn != nil && !n.conn.ready:
		n.queue.add(i, data)
	case reliably && n.conn != nil:
		i.post(target{qp: n.conn.qp}, data)
	case len(data)-headerSize <= i.mtu:
		i.post(n.target, data)
	default:
		i.Dropf("it has %d bytes, and only %d fit the datagrams that go to %v", len(data)-headerSize, i.mtu, n.hop)
		h, _ := parseIP(data[headerSize:])
		i.Link.Deliver(tooBig(data[headerSize:], h, i.mtu), Checksum{})
	}
}
