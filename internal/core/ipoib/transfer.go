package ipoib

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// Send sends the packet of a length that is in the interface's current Frame.
func (i *Interface) Send(length int, sum Checksum) {
	data := i.Frame().buffer.B[:headerSize+length]
	h, ok := parseIP(data[headerSize:])
	if !ok {
		i.Dropf("its stack may send only IPv4 and IPv6")
		return
	}
	if !i.carrier {
		i.Dropf("it has no carrier, and waits for %s", i.carrierNeeds())
		return
	}
	if i.net.Watched() || sum.Start|sum.Offset > 0xff {
		sum.complete(data[headerSize:])
		sum = Checksum{}
	}
	binary.BigEndian.PutUint16(data, uint16(h.typ))
	data[2], data[3] = byte(sum.Start), byte(sum.Offset)
	switch n := i.neighbours[h.dst]; {
	case n != nil:
		n.send(data)
	case h.dst.IsMulticast():
		i.sendToGroup(h.dst, data)
		// A stack tells routers of its groups by IGMP or, behind a hop-by-hop header, by MLD.
		if h.protocol == protocolIGMP || h.typ == typeIPv6 && h.protocol == 0 {
			i.syncGroups()
		}
	case i.isBroadcast(h.dst):
		i.sendToGroup(netip.Addr{}, data)
	default:
		i.neighbour(h.src, h.dst).send(data)
	}
}

func (i *Interface) isBroadcast(a netip.Addr) bool {
	if !a.Is4() {
		return false
	}
	bits := binary.BigEndian.Uint32(a.AsSlice())
	return ^bits == 0 || slices.ContainsFunc(i.Link.Addresses(), func(p netip.Prefix) bool { return p.Contains(a) && p.Bits() < 31 && ^bits<<p.Bits() == 0 })
}

// receive takes a header and its packet, inside the engine.
func (i *Interface) receive(data []byte) {
	if len(data) <= headerSize {
		i.Dropf("it came with nothing after IPoIB's header")
		return
	}
	t, packet := etherType(binary.BigEndian.Uint16(data)), data[headerSize:]
	if s, ok := parseDiscovery(t, packet); ok {
		i.later(func() { i.receiveDiscovery(s) })
	} else if h, ok := parseIP(packet); ok && h.typ == t {
		i.Link.Deliver(packet, Checksum{uint16(data[2]), uint16(data[3])})
	} else {
		i.Dropf("it came with the type %#04x, and is not well-formed IPv4, IPv6 or ARP of that type", uint16(t))
	}
}

// packetQueue holds packets until there is a way for them.
type packetQueue [][]byte

func (b *packetQueue) add(i *Interface, data []byte) {
	if len(*b) == maxFrames {
		i.Dropf("at most %d may wait for the way to one address", maxFrames)
		return
	}
	*b = append(*b, slices.Clone(data))
}

func (b *packetQueue) discard(i *Interface, why string) {
	b.flush(func([]byte) { i.Dropf("%s", why) })
}

func (b *packetQueue) flush(send func([]byte)) {
	all := *b
	*b = nil
	for _, data := range all {
		send(data)
	}
}
