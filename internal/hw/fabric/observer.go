package fabric

// Observer follows changes to a network. Its methods run in the middle of the change, so
// they must defer any use of the network.
type Observer interface {
	// PortChanged reports that a port's state, settings or cable may have changed.
	PortChanged(*Port)
	// RoutesChanged reports that a switch's unicast or multicast forwarding table has changed.
	RoutesChanged(*Node)
}

func (p *Port) notifyObserver() {
	if o := p.Node.Net.Observer; o != nil {
		o.PortChanged(p)
	}
}

func (s *Switch) notifyObserver() {
	if o := s.node.Net.Observer; o != nil {
		o.RoutesChanged(s.node)
	}
}
