// Package fabric is the link layer: nodes, ports, cables and switches.
//
// Sending a packet carries it all the way to its endpoint before the call
// returns, unless a link delays it. Everything here needs the Network's Loop held.
package fabric

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Network is what the nodes of one fabric share. The zero value is ready.
type Network struct {
	loop.Loop
	Causes cause.Log
	Copier mem.Copier
	// Observer, if set, is told of changes to ports and forwarding tables.
	Observer Observer

	taps   []*Tap
	grants map[Grant]struct{}
}

// Endpoint is what a node's packets are delivered to: an adapter, or the
// management side of a switch.
type Endpoint interface {
	// Receive takes a packet that arrived by the given port. The packet and its
	// payload are valid only during the call.
	Receive(in *Port, p *Packet)
	// PortChanged reports that a port's settings are no longer old.
	PortChanged(port *Port, old Settings)
	// Violated reports a packet that a port has dropped for its key.
	Violated(port *Port, p *Packet, trap wire.Trap)
}

// NodeSpec describes a node.
type NodeSpec struct {
	Name string // its place, such as "node1/hca0" or "switch1"
	ib.Identity
	Port0 PortSpec   // of a switch
	Ports []PortSpec // from port 1 on
}

// PortSpec describes a port. Of a switch's ports, only port 0 has addresses.
type PortSpec struct {
	GUID ib.GUID
	Rate ib.Rate // the best that it can do
	LID  ib.LID  // what it holds until a subnet manager writes another
	LMC  ib.LMC
}

// Node is an adapter or a switch.
type Node struct {
	Net  *Network
	Name string
	ib.Identity
	Endpoint Endpoint // must be set before a cable is plugged in
	Switch   *Switch  // nil for an adapter

	ports []*Port // by number; an adapter has no port 0
	off   bool
}

// NewNode returns a node with no cables.
func (n *Network) NewNode(spec NodeSpec) *Node {
	node := &Node{Net: n, Name: spec.Name, Identity: spec.Identity}
	node.ports = make([]*Port, 1+len(spec.Ports))
	for i, p := range spec.Ports {
		node.ports[i+1] = newPort(node, ib.PortNum(i+1), p)
	}
	if spec.Type == ib.NodeSwitch {
		node.Switch = &Switch{node: node}
		node.ports[0] = newPort(node, 0, spec.Port0)
		node.ports[0].settings.State = ib.PortActive
	}
	return node
}

func (n *Node) String() string { return n.Name }

// NumPorts returns the number of ports that take a cable.
func (n *Node) NumPorts() ib.PortNum { return ib.PortNum(len(n.ports) - 1) }

// Port returns a port, or nil if the node has none of that number.
func (n *Node) Port(num ib.PortNum) *Port {
	if int(num) >= len(n.ports) {
		return nil
	}
	return n.ports[num]
}

// Ports returns the ports that take a cable.
func (n *Node) Ports() []*Port { return n.ports[1:] }

// EndPorts returns the ports that have addresses: all of an adapter's, or a
// switch's port 0.
func (n *Node) EndPorts() []*Port {
	if n.Switch != nil {
		return n.ports[:1]
	}
	return n.ports[1:]
}

// Dropf records why a port dropped a packet.
func (p *Port) Dropf(pkt *Packet, format string, args ...any) {
	why := fmt.Sprintf(format, args...)
	p.Node.Net.Causes.Addf("%v dropped a packet from LID %d to LID %d, QP %v: %s", p, pkt.SLID, pkt.DLID, pkt.DestQP, why)
	pkt.DropReason = fmt.Sprintf("%v dropped it: %s", p, why)
}
