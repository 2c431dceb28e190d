// Package fabric is InfiniBand's link layer (IBA chapter 7) and its switches (chapter 18): nodes,
// ports, cables, forwarding tables and port counters. Adapters and management agents plug into it
// as Endpoints. ethernet.go has the link layer of RoCE.
//
// Sending a packet carries it all the way to its Endpoint before the call returns, unless an
// impaired link delays it. To follow one, start at Port.Send in transmit.go, which leads through
// Transmit, Link.Carry, arrive and Switch.forward. cable.go has link training.
//
// Everything here needs the Network's Loop held.
package fabric

import (
	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Network holds what the nodes of one fabric share. The zero value is ready.
type Network struct {
	loop.Loop
	// Causes records why packets were dropped and requests refused, and what is waiting.
	Causes cause.Log
	// Copier is shared by the adapters, so that a fabric has only one bounce buffer.
	Copier mem.Copier
	// Observer, if set, is told of changes to ports and forwarding tables.
	Observer Observer

	taps     []*Tap
	grants   map[Grant]struct{}
	forgone  map[forgoneResponse]bool
	ethernet ethernet
	nodes    int // how many have been made
}

// Endpoint is what a node's packets are delivered to: an adapter, or the
// management side of a switch.
type Endpoint interface {
	// Receive takes a packet that arrived by the given port. The packet and its
	// payload are valid only during the call.
	Receive(in *Port, p *Packet)
	// PortChanged reports that a port's settings have changed, and what they were.
	PortChanged(port *Port, old Settings)
	// Violated reports a packet that a port has dropped for its P_Key or Q_Key, and the trap
	// that this calls for.
	Violated(port *Port, p *Packet, trap wire.Trap)
	// LinkFailing reports that the errors on a port's link call for a trap.
	LinkFailing(port *Port, trap wire.Trap)
}

// NodeSpec describes a node.
type NodeSpec struct {
	Name string // for messages, such as "node1/hca0" or "switch1"
	ib.Identity
	Port0 PortSpec   // of a switch
	Ports []PortSpec // from port 1 on
}

// PortSpec describes a port. Of a switch's ports, only port 0 has addresses.
type PortSpec struct {
	GUID ib.GUID
	Rate ib.Rate // the highest that it supports
	LID  ib.LID  // what it holds until a subnet manager writes another
	LMC  ib.LMC
	MTU  ib.MTU // the largest that it supports; 0 stands for the largest of all
}

// Node is an adapter or a switch.
type Node struct {
	Net  *Network
	Name string
	ib.Identity
	Endpoint Endpoint // must be set before a cable is plugged in
	Switch   *Switch  // nil for an adapter

	ports  []*Port // by number; an adapter has no port 0
	off    bool
	serial int // its number among the network's nodes
}

// NewNode adds a node, which has no cables yet.
func (n *Network) NewNode(spec NodeSpec) *Node {
	node := &Node{Net: n, Name: spec.Name, Identity: spec.Identity, serial: n.nodes}
	n.nodes++
	node.ports = make([]*Port, 1+len(spec.Ports))
	for i, p := range spec.Ports {
		node.ports[i+1] = newPort(node, ib.PortNum(i+1), p)
		if spec.LinkLayer == ib.Ethernet && spec.Type == ib.NodeCA {
			n.ethernet.add(node.ports[i+1])
		}
	}
	if spec.Type == ib.NodeSwitch {
		node.Switch = &Switch{node: node}
		node.ports[0] = newPort(node, 0, spec.Port0)
		node.ports[0].settings.State = ib.PortActive
	}
	return node
}

func (n *Node) String() string { return n.Name }

// NumPorts returns the number of physical ports, which leaves out a switch's port 0.
func (n *Node) NumPorts() ib.PortNum { return ib.PortNum(len(n.ports) - 1) }

// Port returns a port, or nil if the node has none of that number.
func (n *Node) Port(num ib.PortNum) *Port {
	if int(num) >= len(n.ports) {
		return nil
	}
	return n.ports[num]
}

// Ports returns the physical ports, from port 1 on.
func (n *Node) Ports() []*Port { return n.ports[1:] }

// AllPorts returns the physical ports, after a switch's port 0.
func (n *Node) AllPorts() []*Port {
	if n.Switch != nil {
		return n.ports
	}
	return n.Ports()
}

// EndPorts returns the ports that have addresses: all of an adapter's, or a
// switch's port 0.
func (n *Node) EndPorts() []*Port {
	if n.Switch != nil {
		return n.ports[:1]
	}
	return n.ports[1:]
}
