package fabric

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Tap receives a copy of packets as they would be on the wire, for a capture.
type Tap struct {
	// Ports are those whose traffic it sees, both ways. Without any, it sees each
	// packet of the fabric once, as it sets out.
	Ports map[*Port]bool
	// Take is called with each packet, from its LRH to its VCRC, or as a whole Ethernet frame.
	Take func(layer ib.LinkLayer, frame []byte)
	// Waits, if set, lists what the tap is waiting for, for as long as it is added.
	Waits cause.Source
	// Net is set by AddTap.
	Net *Network

	removeWaits func() // undoes the listing of Waits
}

// AddTap starts a tap. It revokes every grant, since their traffic has no packets to show.
func (n *Network) AddTap(t *Tap) {
	n.RevokeGrants()
	n.taps = append(n.taps, t)
	t.Net = n
	if t.Waits != nil {
		t.removeWaits = n.Causes.AddSource(t.Waits)
	}
}

// RemoveTap ends a tap.
func (n *Network) RemoveTap(t *Tap) {
	n.taps = slices.DeleteFunc(n.taps, func(other *Tap) bool { return other == t })
	if t.removeWaits != nil {
		t.removeWaits()
	}
}

// HasTaps reports whether there is any tap.
func (n *Network) HasTaps() bool { return len(n.taps) > 0 }

// tap gives the taps a packet that passes the port.
func (p *Port) tap(pkt *Packet) {
	for _, t := range p.Node.Net.taps {
		if !t.wants(p, pkt) {
			continue
		}
		for one := range pkt.Singles() {
			payload := make([]byte, one.Payload.Len())
			if one.Payload.Peek(payload) == nil {
				t.Take(p.Node.LinkLayer, one.encode(payload))
			}
		}
	}
	pkt.tapped = true
}

func (t *Tap) wants(at *Port, pkt *Packet) bool {
	if t.Ports == nil {
		return !pkt.tapped
	}
	return t.Ports[at]
}
