package fabric

import "github.com/verbena-ib/verbena/internal/ib"

// Abilities are the widths and speeds that a link may settle on.
type Abilities struct {
	Widths ib.Widths
	Speeds ib.Speeds
}

// And returns what the two have in common.
func (a Abilities) And(b Abilities) Abilities {
	return Abilities{a.Widths & b.Widths, a.Speeds & b.Speeds}
}

// Supported returns the port's best rate and all lesser ones. FDR10, which is
// one vendor's, is among them only on a link that has an end of that speed.
func (p *Port) Supported() Abilities {
	a := Abilities{p.best.Width.AndLess(), p.best.Speed.AndLess()}
	if p.best.Speed != ib.FDR10 && (p.peer == nil || p.peer.best.Speed != ib.FDR10) {
		a.Speeds &^= ib.FDR10.Only()
	}
	return a
}

// Rate returns the rate of the link, or the port's best while that is down.
func (p *Port) Rate() ib.Rate { return p.rate }

// Phys returns the physical state.
func (p *Port) Phys() ib.PhysState {
	switch {
	case p.settings.State != ib.PortDown:
		return ib.PhysLinkUp
	case p.disabled:
		return ib.PhysDisabled
	}
	return ib.PhysPolling
}

// Peer returns the other end of the port's cable, or nil.
func (p *Port) Peer() *Port { return p.peer }

// Connect plugs a cable into two free ports, which then wait for a subnet manager.
func Connect(a, b *Port) {
	a.peer, b.peer = b, a
	a.link, b.link = (*cable)(b), (*cable)(a)
	a.train()
}

// SetCut breaks the port's cable, or mends it.
func (p *Port) SetCut(cut bool) {
	p.cut, p.peer.cut = cut, cut
	p.train()
}

// SetDisabled switches the port off, or on.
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
		if p.train(); off {
			fresh := newPort(n, p.Num, PortSpec{Rate: p.best})
			fresh.settings.State, fresh.settings.Services = p.settings.State, p.settings.Services
			p.Enabled, p.disabled, p.Violations, p.counters = fresh.Enabled, false, Violations{}, ib.Counters{}
			p.Configure(fresh.settings)
		}
	}
	if off && n.Switch != nil {
		*n.Switch = Switch{node: n}
		n.Switch.notifyObserver()
	}
}

// Off reports whether the node is switched off.
func (n *Node) Off() bool { return n.off }

// Retrain takes the link down and, if it can, up again.
func (p *Port) Retrain() {
	p.takeDown()
	p.train()
}

// train brings the link into the state that its cable and its ends allow.
func (p *Port) train() {
	p.notifyObserver()
	far := p.peer
	if far == nil {
		return
	}
	both := p.Supported().And(p.Enabled).And(far.Supported()).And(far.Enabled)
	if both.Speeds&ib.QDR.Only() == 0 { // FDR10 is a mode of QDR
		both.Speeds &^= ib.FDR10.Only()
	}
	switch {
	case p.cut || p.disabled || far.disabled || p.Node.off || far.Node.off:
		p.takeDown()
	case p.settings.State == ib.PortDown && both.Widths != 0 && both.Speeds != 0:
		p.rate = ib.Rate{Width: both.Widths.Best(), Speed: both.Speeds.Best()}
		far.rate = p.rate
		p.setState(ib.PortInit)
		far.setState(ib.PortInit)
	}
}

func (p *Port) takeDown() {
	if p.peer == nil || p.settings.State == ib.PortDown {
		return
	}
	for _, end := range []*Port{p, p.peer} {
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
