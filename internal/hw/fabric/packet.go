package fabric

import (
	"iter"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Packet is one packet or, when its payload exceeds its MTU, a burst: a run of
// consecutive packets of one message. A burst has the headers that the run
// would have if it were one large packet, with the PSN of the first.
type Packet struct {
	wire.Headers
	Payload mem.View
	MTU     ib.MTU

	// Placed marks an RDMA write or an atomic that a Shortcut has already carried out.
	Placed bool
	// Unreadable is set by whoever fails to read the payload. The packet then
	// counts as never having arrived, and its sender must handle the error.
	Unreadable error

	// SMP is the payload itself, if the agents on its way may change it in place.
	SMP *wire.SMP

	// DropReason travels beside the packet, only within this process and only for causes: why
	// it was dropped or, with a NAK, why that was sent.
	DropReason string

	tapped bool // by the taps
	hops   int  // switches passed
}

// Count returns the number of packets.
func (p *Packet) Count() int { return p.MTU.Packets(p.Payload.Len()) }

// maxPayload returns the longest payload among the packets.
func (p *Packet) maxPayload() int { return min(p.Payload.Len(), p.MTU.Bytes()) }

// Singles yields the packets one by one, until one proves unreadable.
func (p *Packet) Singles() iter.Seq[*Packet] {
	return func(yield func(*Packet) bool) {
		n, size := p.Count(), p.MTU.Bytes()
		for i := 0; i < n && p.Unreadable == nil; i++ {
			one, last := *p, i == n-1
			one.Op, one.PSN = p.Op.Part(i == 0, last), p.PSN.Add(i)
			one.AckRequest, one.Solicited = p.AckRequest && last, p.Solicited && last
			one.Payload = p.Payload.Slice(i*size, min(size, p.Payload.Len()-i*size))
			if !yield(&one) {
				return
			}
			p.Unreadable = one.Unreadable
		}
	}
}

// Traffic is an amount of packets, as port counters measure it.
type Traffic struct {
	Packets uint64
	Words   uint64 // four bytes each, from the LRH to the ICRC
}

// Beyond returns by how much the traffic exceeds an earlier amount, which is never less than nothing.
func (t Traffic) Beyond(earlier Traffic) Traffic {
	return Traffic{t.Packets - min(t.Packets, earlier.Packets), t.Words - min(t.Words, earlier.Words)}
}

// Plus returns the sum of two amounts.
func (t Traffic) Plus(more Traffic) Traffic {
	return Traffic{t.Packets + more.Packets, t.Words + more.Words}
}

// TrafficOf returns what the ports count for a burst that has the given headers and payload length.
func TrafficOf(h *wire.Headers, mtu ib.MTU, length int) Traffic {
	packets := mtu.Packets(length)
	bytes := wire.Padded(length)
	if packets == 1 {
		bytes += h.Overhead(h.Op)
	} else {
		first := h.Overhead(h.Op.Part(true, false))
		middle := h.Overhead(h.Op.Part(false, false))
		last := h.Overhead(h.Op.Part(false, true))
		bytes += first + (packets-2)*middle + last
	}
	return Traffic{Packets: uint64(packets), Words: uint64(bytes / 4)}
}

func (p *Packet) traffic() Traffic { return TrafficOf(&p.Headers, p.MTU, p.Payload.Len()) }
