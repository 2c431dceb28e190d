package ipoib

// This file is where packets come from the IP stack, and go to it.

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
)

// Send sends the IP packet of the given length that the stack has written into the current Frame.
func (i *Interface) Send(length int, sum Checksum) {
	data := i.Frame().buffer.B[:headerSize+length]
	packet := data[headerSize:]
	h, ok := parseIP(packet)
	if !ok {
		i.Dropf("its stack may send only IPv4 and IPv6")
		return
	}
	if !i.carrier {
		i.Dropf("it has no carrier, and waits for %s", i.carrierNeeds())
		return
	}
	if i.net.HasTaps() || !sum.fitsHeader() {
		sum.complete(packet)
		sum = Checksum{}
	}
	putHeader(data, h.typ, sum)
	switch n := i.neighbours[h.dst]; {
	case n != nil:
		n.send(data)
	case h.dst.IsMulticast():
		i.multicast(h.dst, data)
		if h.mayReportGroups() {
			i.syncGroups()
		}
	case i.isBroadcast(h.dst):
		i.sendBroadcast(data)
	default:
		i.neighbour(h.src, h.dst).send(data)
	}
}

// isBroadcast reports whether an address is 255.255.255.255, or the last of one of the interface's
// IPv4 subnets.
func (i *Interface) isBroadcast(a netip.Addr) bool {
	if !a.Is4() {
		return false
	}
	bits := binary.BigEndian.Uint32(a.AsSlice())
	if bits == math.MaxUint32 {
		return true
	}
	return slices.ContainsFunc(i.Link.Addresses(), func(subnet netip.Prefix) bool {
		if !subnet.Contains(a) || subnet.Bits() >= 31 { // a /31 or a /32 has no broadcast address
			return false
		}
		hostMask := uint32(math.MaxUint32) >> subnet.Bits()
		return bits&hostMask == hostMask
	})
}

// receive takes a packet with its IPoIB header. It runs in the middle of the adapter's work, so it
// defers whatever may send.
func (i *Interface) receive(data []byte) {
	if len(data) <= headerSize {
		i.Dropf("it came with nothing after IPoIB's header")
		return
	}
	t, sum, packet := splitHeader(data)
	if d, ok := parseDiscovery(t, packet); ok {
		i.later(func() { i.receiveDiscovery(d) })
		return
	}
	if h, ok := parseIP(packet); !ok || h.typ != t {
		i.Dropf("it came with the type %#04x, "+
			"and is not well-formed IPv4, IPv6 or ARP of that type", uint16(t))
		return
	}
	i.deliver(packet, sum)
}

// deliver passes a packet to the stack. Datagrams that come in one turn of the Loop may go as one,
// but none stays behind when the Loop is released.
func (i *Interface) deliver(packet []byte, sum Checksum) {
	if i.coalescer.link == nil || len(packet) > i.mtu {
		i.coalescer.flush()
		i.Link.Deliver(packet, sum)
		return
	}
	i.coalescer.add(packet, sum)
	if i.coalescer.count > 0 && !i.flushDeferred {
		i.flushDeferred = true
		i.net.Defer((*flushTask)(i))
	}
}

// flushTask is the loop.Task that delivers what an interface's coalescer holds.
type flushTask Interface

func (t *flushTask) Run() {
	t.flushDeferred = false
	if !t.removed {
		t.coalescer.flush()
	}
}

// packetQueue holds copies of packets, with their IPoIB headers, until they can be sent.
type packetQueue [][]byte

func (q *packetQueue) add(i *Interface, data []byte) {
	if len(*q) == maxFrames {
		i.Dropf("at most %d may wait for the way to one address", maxFrames)
		return
	}
	*q = append(*q, slices.Clone(data))
}

// discard drops every packet, with a cause.
func (q *packetQueue) discard(i *Interface, why string) {
	q.flush(func([]byte) { i.Dropf("%s", why) })
}

// flush empties the queue into send, which may add packets to it again.
func (q *packetQueue) flush(send func([]byte)) {
	all := *q
	*q = nil
	for _, data := range all {
		send(data)
	}
}
