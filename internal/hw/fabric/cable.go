package fabric

// This file has the physical layer: cables, power, and the training of links.

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Abilities is a set of link widths and a set of link speeds.
type Abilities struct {
	Widths ib.Widths
	Speeds ib.Speeds
}

// And returns the widths and speeds that both have.
func (a Abilities) And(b Abilities) Abilities {
	return Abilities{Widths: a.Widths & b.Widths, Speeds: a.Speeds & b.Speeds}
}

// Best returns the greatest width with the greatest speed.
func (a Abilities) Best() ib.Rate { return ib.Rate{Width: a.Widths.Best(), Speed: a.Speeds.Best()} }

func abilitiesUpTo(best ib.Rate) Abilities {
	return Abilities{Widths: best.Width.AndLess(), Speeds: best.Speed.AndLess()}
}

// Supported returns the port's best rate and all lesser ones. FDR10, which is
// one vendor's, is among them only on a link that has an end of that speed.
func (p *Port) Supported() Abilities {
	a := abilitiesUpTo(p.best)
	hasFDR10End := p.best.Speed == ib.FDR10 || p.peer != nil && p.peer.best.Speed == ib.FDR10
	if !hasFDR10End {
		a.Speeds &^= ib.FDR10.Only()
	}
	return a
}

// Rate returns the rate of the link, or the port's best while that is down.
func (p *Port) Rate() ib.Rate { return p.rate }

// BestRate returns the highest rate that the port supports.
func (p *Port) BestRate() ib.Rate { return p.best }

// SupportedRate returns the highest rate that both ends of the port's cable support, or without a
// cable the port's best.
func (p *Port) SupportedRate() ib.Rate { return p.best.Meet(cmp.Or(p.peer, p).best) }

// Degraded reports whether the link is up at less than its SupportedRate.
func (p *Port) Degraded() bool { return p.settings.State != ib.PortDown && p.rate != p.SupportedRate() }

// Phys returns the port's physical state.
func (p *Port) Phys() ib.PhysState {
	switch {
	case p.settings.State != ib.PortDown:
		return ib.PhysLinkUp
	case p.disabled || p.IsEthernet():
		return ib.PhysDisabled
	}
	return ib.PhysPolling
}

// Peer returns the other end of the port's cable, or nil.
func (p *Port) Peer() *Port { return p.peer }

// Connect plugs a cable into two free ports. The link trains to state Init, where it waits for a
// subnet manager, or on Ethernet to Active.
func Connect(a, b *Port) {
	a.peer, b.peer = b, a
	a.link, b.link = (*cable)(b), (*cable)(a)
	a.train()
}

// SetCut breaks the port's cable, or repairs it. The port must have one.
func (p *Port) SetCut(cut bool) {
	p.cut, p.peer.cut = cut, cut
	p.train()
}

// IsCut reports whether the port's cable is broken.
func (p *Port) IsCut() bool { return p.cut }

// SetDisabled puts the port in the physical state Disabled, or lets it poll for a link again.
func (p *Port) SetDisabled(disabled bool) {
	p.disabled = disabled
	p.train()
}

// SetOff switches a node off, or on. It comes back with no memory of its tables
// or of what a subnet manager wrote.
func (n *Node) SetOff(off bool) {
	if n.off == off {
		return
	}
	n.Net.RevokeGrants()
	n.off = off
	for _, p := range n.ports {
		if p == nil {
			continue
		}
		p.train()
		if off {
			p.restoreDefaults()
		}
	}
	if off && n.Switch != nil {
		*n.Switch = Switch{node: n}
		n.Switch.notifyObserver()
	}
}

// restoreDefaults makes the port forget all that a loss of power would erase.
func (p *Port) restoreDefaults() {
	fresh := newPort(p.Node, p.Num, PortSpec{Rate: p.best, MTU: p.mtuCap})
	fresh.settings.State = p.settings.State
	fresh.settings.Services = p.settings.Services
	fresh.settings.GIDVersion = p.settings.GIDVersion
	p.Enabled = fresh.Enabled
	p.Thresholds = fresh.Thresholds
	p.disabled = false
	p.Violations = Violations{}
	p.lanes = nil
	p.bySL = nil
	for c := range ib.NumCounters {
		p.clearCounter(c)
	}
	p.Configure(fresh.settings)
}

// Off reports whether the node is switched off.
func (n *Node) Off() bool { return n.off }

// Retrain takes the link down and, if it can, up again.
func (p *Port) Retrain() {
	p.takeDown()
	p.train()
}

// train brings the link into the state that its cable and its ends allow. A link that comes up
// gets the best width and speed that both ends support and have enabled; one that is up keeps its
// rate.
func (p *Port) train() {
	p.notifyObserver()
	far := p.peer
	if far == nil {
		return
	}
	both := p.trainable()
	switch {
	case !p.canTrain() || !far.canTrain():
		p.takeDown()
	case p.settings.State == ib.PortDown && both.Widths != 0 && both.Speeds != 0:
		p.rate = both.Best()
		far.rate = p.rate
		p.comeUp()
		far.comeUp()
		p.checkFlowControl()
		far.checkFlowControl()
	}
}

// trainable returns the widths and speeds that the port's link can come up with.
func (p *Port) trainable() Abilities {
	both := p.usable().And(p.peer.usable())
	if both.Speeds&ib.QDR.Only() == 0 { // FDR10 is a mode of QDR
		both.Speeds &^= ib.FDR10.Only()
	}
	return both
}

// usable returns the widths and speeds that the port supports, has enabled, and that its cable carries.
func (p *Port) usable() Abilities { return p.Impairment().limit(p.Supported().And(p.Enabled)) }

func (p *Port) comeUp() {
	p.countBitErrors()
	if p.IsEthernet() {
		p.LimitMTU(p.mtuLimit)
		p.setState(ib.PortActive)
	} else {
		p.setState(ib.PortInit)
	}
}

// LimitMTU keeps an Ethernet port's active MTU within what its interface has room for. 0 is no limit. It is
// within the largest of the link's other end too.
func (p *Port) LimitMTU(mtu ib.MTU) {
	p.mtuLimit = mtu
	s := p.settings
	s.MTU = min(p.mtuCap, cmp.Or(mtu, p.mtuCap), cmp.Or(p.peer, p).mtuCap)
	p.Configure(s)
}

func (p *Port) canTrain() bool { return !p.cut && !p.disabled && !p.Node.off && !p.isFlapped() }

// takeDown puts both ends of the link in state Down.
func (p *Port) takeDown() {
	if p.peer == nil || p.settings.State == ib.PortDown {
		return
	}
	for _, end := range []*Port{p, p.peer} {
		end.countBitErrors()
		end.rate = end.best
		end.counters[ib.LinkDowned]++
		end.setState(ib.PortDown)
	}
}

func (p *Port) setState(state ib.PortState) {
	if p.Node.Switch != nil {
		p.Node.Switch.StateChanged = true
	}
	s := p.settings
	s.State = state
	p.Configure(s)
}
