package fabric

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/cause"
)

// Tap sees packets as bytes.
type Tap struct {
	// Ports are those whose traffic it sees, both ways. Without any, it sees each
	// packet of the fabric once, as it sets out.
	Ports map[*Port]bool
	Take  func(frame []byte)
	// Waits, if set, is among the fabric's sources while the tap is there.
	Waits cause.Source
	// Net is set by AddTap.
	Net *Network

	removeWaits func() // takes Waits out again
}

// AddTap starts a tap.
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

// Watched reports whether there is any tap.
func (n *Network) Watched() bool { return len(n.taps) > 0 }

// tap shows the taps a packet that passes the port.
func (p *Port) tap(pkt *Packet) {
	for _, t := range p.Node.Net.taps {
		if t.Ports == nil && pkt.tapped || t.Ports != nil && !t.Ports[p] {
			continue
		}
		for one := range pkt.Singles() {
			payload := make([]byte, one.Payload.Len())
			if one.Payload.Peek(payload) == nil {
				t.Take(one.Encode(payload))
			}
		}
	}
	pkt.tapped = true
}
