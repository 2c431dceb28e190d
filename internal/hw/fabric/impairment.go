package fabric

// This file has what an impairment does to a link as a whole. link.go has what it does to packets.

import (
	"fmt"
	"math"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
)

// Flap has a link go down whenever it has had a time to be Up, and stay Down for a time. The zero
// value is a steady link.
type Flap struct{ Up, Down time.Duration }

// cableFaults is the impairment of the direction of a cable that leaves a port.
type cableFaults struct {
	Impairment

	// Bit errors are worked out when the far port's counters are used, so an idle link needs no timer.
	countedUntil time.Time
	bitErrors    float64 // the fraction of one that has yet to be counted

	// Only the end that was impaired last makes the link flap.
	flapTimer *loop.Timer
	flapped   bool // it is holding the link down
}

func newCableFaults(i Impairment) *cableFaults {
	i.Rand = nil
	if i == (Impairment{}) {
		return nil
	}
	return &cableFaults{Impairment: i, countedUntil: time.Now()}
}

// affectsPackets reports whether the impairment does anything to a link that is up.
func (i Impairment) affectsPackets() bool {
	ofWholeLink := Impairment{Width: i.Width, Speed: i.Speed, Flap: i.Flap, Rand: i.Rand}
	return i != ofWholeLink
}

// limit returns those of a port's widths and speeds that a cable with the impairment carries.
func (i Impairment) limit(a Abilities) Abilities {
	if i.Width != 0 {
		a.Widths &= i.Width.AndLess()
	}
	if i.Speed != 0 {
		a.Speeds &= i.Speed.Best().AndLess()
	}
	return a
}

// CheckImpairment refuses a width or a speed that an end of the port's cable does not support.
func (p *Port) CheckImpairment(i Impairment) error {
	for _, end := range []*Port{p, p.peer} {
		supported := end.Supported()
		if i.Width != 0 && supported.Widths&ib.Widths(i.Width.Code()) == 0 {
			return fmt.Errorf("%v does not support the width %dx; it is a %v port", end, i.Width, end.best)
		}
		if i.Speed&^supported.Speeds != 0 {
			return fmt.Errorf("%v does not support the speed %v; it is a %v port", end, i.Speed.Best(), end.best)
		}
	}
	return nil
}

// setCableFaults records an impairment, and retrains the link if that gives it another rate.
func (p *Port) setCableFaults(i Impairment) {
	far := p.peer
	before := p.trainable()
	back := far.Impairment()
	back.Width = i.Width
	back.Speed = i.Speed
	back.Flap = i.Flap
	for _, end := range []*Port{p, far} {
		end.countBitErrors()
		if end.faults != nil && end.faults.flapTimer != nil {
			end.faults.flapTimer.Stop()
		}
	}
	p.faults = newCableFaults(i)
	far.faults = newCableFaults(back)
	far.runs = errorRuns{}
	if i.Flap != (Flap{}) {
		p.faults.flapTimer = p.Node.Net.NewTimer(p.flap)
		p.faults.flapTimer.Start(i.Flap.Up)
	}
	if after := p.trainable(); after != before && (after.Best() != p.rate || after.Speeds == 0) {
		p.takeDown()
	}
	far.checkFlowControl()
	p.train()
}

// flap takes the link down or lets it come up, whichever is next. Before it goes down, its ends
// recover from an error once.
func (p *Port) flap() {
	f := p.faults
	f.flapped = !f.flapped
	if !f.flapped {
		f.flapTimer.Start(f.Flap.Up)
		p.train()
		return
	}
	f.flapTimer.Start(f.Flap.Down)
	if p.settings.State != ib.PortDown {
		p.Node.Net.Causes.Addf("the link from %v to %v flapped, as its impairment asks", p, p.peer)
		p.countError(ib.LinkRecoveries, 1)
		p.peer.countError(ib.LinkRecoveries, 1)
		p.train()
	}
}

func (p *Port) isFlapped() bool { return p.faults != nil && p.faults.flapped }

// countBitErrors brings the port's SymbolErrorCounter up to date. A link that is up carries symbols
// at its full rate, with or without packets. So this must also run before it comes up or goes down.
func (p *Port) countBitErrors() {
	if p.peer == nil || p.peer.faults == nil || p.peer.faults.BitErrorRate == 0 {
		return
	}
	f := p.peer.faults
	now := time.Now()
	if p.settings.State != ib.PortDown {
		bits := p.rate.Gbps() * float64(now.Sub(f.countedUntil).Nanoseconds())
		whole, fraction := math.Modf(f.bitErrors + bits*f.BitErrorRate)
		p.counters[ib.SymbolErrors] += uint64(whole)
		f.bitErrors = fraction
	}
	f.countedUntil = now
}

// Impaired reports whether the port's cable has an impairment in the direction that leaves it.
func (p *Port) Impaired() bool { return p.faults != nil }

// Impairment returns that impairment, without its source of random numbers.
func (p *Port) Impairment() Impairment {
	if p.faults == nil {
		return Impairment{}
	}
	return p.faults.Impairment
}
