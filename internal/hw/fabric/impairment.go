package fabric

// This file has what an impairment does to a link as a whole. link.go has what it does to packets.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// cableFaults is the impairment of the direction of a cable that leaves a port.
type cableFaults struct {
	Impairment
}

// affectsPackets reports whether the impairment does more than limit the link's training.
func (i Impairment) affectsPackets() bool {
	i.Width, i.Speed, i.Rand = 0, 0, nil
	return i != Impairment{}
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
	before := p.trainable()
	p.faults = nil
	if i != (Impairment{}) {
		p.faults = &cableFaults{Impairment: i}
	}
	switch after := p.trainable(); {
	case after == before:
	case after.Best() != p.rate || after.Speeds == 0:
		p.Retrain()
	default:
		p.train()
	}
}

// Impaired reports whether the port's cable has an impairment in the direction that leaves it.
func (p *Port) Impaired() bool { return p.faults != nil }

// Impairment returns that impairment, without its source of random numbers.
func (p *Port) Impairment() Impairment {
	if p.faults == nil {
		return Impairment{}
	}
	i := p.faults.Impairment
	i.Rand = nil
	return i
}
