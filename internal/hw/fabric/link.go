package fabric

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Link carries packets one way. A link that keeps a packet after Carry has
// returned must copy it and its payload.
type Link interface {
	Carry(p *Packet)
}

// cable is a perfect link to a port in this process.
type cable Port

func (c *cable) Carry(p *Packet) { (*Port)(c).arrive(p) }

// Impairment describes the faults of one direction of a link. Loss, Corrupt, Duplicate and Reorder
// are probabilities, which apply to each packet.
type Impairment struct {
	Loss, Corrupt, Duplicate, Reorder float64
	Delay                             time.Duration
	BitsPerSecond                     float64    // 0 is no limit
	Rand                              *rand.Rand // needed if any chance is set

	// Overrun is the probability that a data packet finds no buffer, and BitErrorRate that a bit is flipped.
	Overrun, BitErrorRate float64

	// The rest is for the whole link, so Impair sets it for both directions.
	Flap Flap
	// Width and Speed, which holds one speed, are the most that the link trains to. 0 is no limit.
	Width ib.Width
	Speed ib.Speeds
}

// reorderDelay is how long a reordered packet is held back.
const reorderDelay = 100 * time.Microsecond

// Impair sets the faults of the packets that leave by the port's cable. The
// zero Impairment clears them.
func (p *Port) Impair(faults Impairment) {
	if p.peer == nil {
		return
	}
	p.Node.Net.RevokeGrants()
	p.notifyObserver()
	p.setCableFaults(faults)
	if !faults.affectsPackets() {
		p.link = (*cable)(p.peer)
		return
	}
	if p.backlog == nil {
		p.backlog = &backlog{from: p}
	}
	p.link = &impairedLink{Impairment: faults, from: p, to: p.peer, slow: newSlowLink(p, faults.BitsPerSecond)}
}

// impairedLink is a link with faults. It splits bursts, and carries each packet as bytes with its
// CRCs.
type impairedLink struct {
	Impairment
	from, to *Port
	slow     *slowLink // nil unless its rate is limited
}

func (l *impairedLink) happens(chance float64) bool { return chance > 0 && l.Rand.Float64() < chance }

func (l *impairedLink) Carry(burst *Packet) {
	for p := range burst.Singles() {
		payload := make([]byte, p.Payload.Len())
		if p.Payload.Read(payload) != nil {
			return
		}
		if l.happens(l.Loss) {
			l.to.countPhysicalError()
			l.to.Node.Net.Causes.Addf("the faulty link to %v lost a packet, as its impairment asks", l.to)
			burst.DropReason = fmt.Sprintf("the faulty link to %v lost it", l.to)
			continue
		}
		frame := p.encode(payload)
		if l.happens(l.chanceOfDamage(len(frame))) {
			frame[l.Rand.IntN(len(frame))] ^= 1 << l.Rand.IntN(8)
		}
		if why := l.schedule(frame, p); why != "" {
			l.from.recountAsDiscarded(p)
			l.from.Dropf(burst, "%s", why)
			continue
		}
		if l.happens(l.Duplicate) {
			l.schedule(frame, p) // a duplicate that finds no room is no loss
		}
	}
}

// schedule delivers a frame when it is due, or says why the link has no room for it.
func (l *impairedLink) schedule(frame []byte, original *Packet) (whyNot string) {
	if why := l.from.backlog.whyFull(len(frame)); why != "" {
		return why
	}
	if l.slow != nil && l.slow.isFull(original.VL) {
		return "on each lane, the slow link holds at most what it can send in a second"
	}
	delay := l.Delay
	if l.happens(l.Reorder) {
		delay += reorderDelay
	}
	p := &Packet{MTU: original.MTU, tapped: true, hops: original.hops, from: original.from, to: original.to}
	p.RoCE = original.RoCE
	if delay == 0 && l.slow == nil {
		l.deliver(frame, p)
		return ""
	}
	release := l.from.backlog.hold(len(frame))
	arrive := func() {
		release()
		l.deliver(frame, p)
	}
	arriveLater := func() { l.from.Node.Net.NewTimer(arrive).Start(delay) }
	switch {
	case l.slow == nil:
		arriveLater()
	case delay == 0:
		l.slow.enqueue(original.VL, len(frame), arrive)
	default:
		l.slow.enqueue(original.VL, len(frame), arriveLater)
	}
	return ""
}

// deliver checks a frame's CRCs, decodes it into p, and hands that to the far port.
func (l *impairedLink) deliver(frame []byte, p *Packet) {
	if l.from.peer != l.to { // the cable was pulled out while it held the frame
		return
	}
	if err := p.decode(frame); err != nil {
		l.to.dropDamaged(frame, err)
		return
	}
	l.receiveWhole(p)
}
