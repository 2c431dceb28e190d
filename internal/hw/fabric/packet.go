package fabric

import (
	"iter"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Packet is one packet or, when its payload exceeds its MTU, a burst: a run of consecutive packets
// of one message, which cross the fabric together. A burst has the headers that the run would have
// if it were one large packet, with the PSN of the first.
type Packet struct {
	wire.Headers
	// Payload refers to the sender's memory. If that cannot be read, the packet counts as never
	// having arrived, and the sender finds the error in Payload.ReadErr.
	Payload mem.View
	MTU     ib.MTU

	// DropReason says who dropped the packet and why, if that happened before Send returned.
	// Hardware could not know it, so a sender may use it only to explain a failure.
	DropReason string

	frame    []byte // on Ethernet, all of a frame that is not RoCE's; the fields above are then empty
	from, to *Port  // on Ethernet, the ports of its MAC addresses; to is nil for a group

	tapped bool // the taps that watch the whole fabric have seen it
	hops   int  // the switches that it has passed
}

// Count returns the number of packets, which is more than one for a burst.
func (p *Packet) Count() int { return p.MTU.Packets(p.Payload.Len()) }

// maxPayload returns the longest payload among the packets.
func (p *Packet) maxPayload() int { return min(p.Payload.Len(), p.MTU.Bytes()) }

// isMulticast reports whether the packet, or the frame, is for a group.
func (p *Packet) isMulticast() bool { return p.ToGroup() || p.frame != nil && p.to == nil }

// encode returns one packet as it would be on the cable, with its CRCs.
func (p *Packet) encode(payload []byte) []byte {
	if p.from != nil {
		return p.encodeFrame(payload)
	}
	return p.Encode(payload)
}

// decode undoes encode. On Ethernet, the packet's ports and its RoCE field must have been set.
func (p *Packet) decode(b []byte) error {
	if p.from != nil {
		return p.decodeFrame(b, p.RoCE != ib.NotRoCE)
	}
	headers, payload, err := wire.Decode(b)
	p.Headers = headers
	p.Payload = mem.Bytes(payload)
	return err
}

// isManagement reports whether the packet is on VL 15, where partitions do not apply.
func (p *Packet) isManagement() bool { return p.VL == wire.ManagementVL }

// isDirectedSMP reports whether the packet is for whichever node it reaches next.
func (p *Packet) isDirectedSMP() bool { return p.isManagement() && p.DLID == ib.PermissiveLID }

// Singles yields a burst's packets one by one, and stops if the payload proves unreadable.
func (p *Packet) Singles() iter.Seq[*Packet] {
	return func(yield func(*Packet) bool) {
		count, size := p.Count(), p.MTU.Bytes()
		for i := 0; i < count && p.Payload.ReadErr() == nil; i++ {
			isLast := i == count-1
			one := *p
			one.Op = p.Op.Part(i == 0, isLast)
			one.PSN = p.PSN.Add(i)
			one.AckRequest = p.AckRequest && isLast
			one.Solicited = p.Solicited && isLast
			one.Payload = p.Payload.Slice(i*size, min(size, p.Payload.Len()-i*size))
			if !yield(&one) {
				return
			}
		}
	}
}
