package fabric

// This file takes cables and nodes out of a network for good.

// Disconnect pulls the port's cable out at both ends. Its faults go with it, and the packets that it
// was delaying are lost. The port must have a cable.
func (p *Port) Disconnect() {
	ends := []*Port{p, p.peer}
	p.SetCut(true)
	for _, end := range ends {
		end.Impair(Impairment{}) // which revokes every grant
	}
	for _, end := range ends {
		end.peer = nil
		end.link = nil
		end.cut = false
	}
}

// ConnectCut is Connect for a cable that is broken, so that its link stays down until SetCut mends it.
func ConnectCut(a, b *Port) {
	a.cut, b.cut = true, true
	Connect(a, b)
}

// RemoveNode pulls out a node's cables, switches it off, and frees its addresses.
func (n *Network) RemoveNode(node *Node) {
	for _, p := range node.Ports() {
		if p.peer != nil {
			p.Disconnect()
		}
		if n.ethernet.byMAC[p.MAC] == p {
			delete(n.ethernet.byMAC, p.MAC)
			n.ethernet.moveGIDs(p, p.gids, nil)
		}
	}
	node.SetOff(true)
}
