// Package topology describes fabrics: it reads fabric files and generates fat trees.
package topology

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// The limits of a fabric.
const (
	MaxSwitchPorts  = 254
	MaxAdapterPorts = 8
	MaxAdapters     = 64 // on one host
	MaxLIDs         = int(ib.MaxUnicastLID)
)

// Fabric is a description that is complete and consistent: every name, GUID and
// rate is filled in, and no port has two cables.
type Fabric struct {
	Hosts    []Host
	Switches []*Node
	Cables   []Cable
}

// Host is a machine.
type Host struct {
	Name     string
	Adapters []*Node
}

// Node is an adapter or a switch.
type Node struct {
	Name        string
	GUID        ib.GUID
	Description string
	Ports       []Port // from port 1 on
}

// Port is a port. A switch's ports have no GUIDs.
type Port struct {
	GUID ib.GUID
	Rate ib.Rate
}

// End is where a cable is plugged in.
type End struct {
	Node *Node
	Port ib.PortNum
}

// Cable joins two ports.
type Cable [2]End

func newNode(name string, ports int, rate ib.Rate) *Node {
	n := &Node{Name: name, Ports: make([]Port, ports)}
	for i := range n.Ports {
		n.Ports[i].Rate = rate
	}
	return n
}

// complete fills in the descriptions and GUIDs that are missing. The GUIDs go
// by position, in steps that leave room for the ports' after each node's, and
// pass over those that are taken.
func (f *Fabric) complete(taken func(ib.GUID) bool) {
	const step = 16
	last := ib.GUID(ib.VendorID) << 40
	fill := func(g *ib.GUID, want ib.GUID) {
		for ; *g == 0; want += 1 << 32 {
			if !taken(want) {
				*g = want
			}
		}
	}
	name := func(n *Node, description string) {
		last += step
		fill(&n.GUID, last)
		if n.Description == "" {
			n.Description = description[:min(len(description), maxDescription)]
		}
	}
	for _, h := range f.Hosts {
		for _, a := range h.Adapters {
			name(a, h.Name+" "+a.Name)
			for i := range a.Ports {
				fill(&a.Ports[i].GUID, last+ib.GUID(i+1))
			}
		}
	}
	for _, s := range f.Switches {
		name(s, s.Name)
	}
}

// maxDescription is the size of the NodeDescription attribute.
const maxDescription = 64
