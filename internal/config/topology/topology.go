// Package topology describes fabrics: it reads and writes fabric files, and generates fat trees.
package topology

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/partition"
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
	Routers  []*Node
	Cables   []Cable
	// Partitions is nil for an open fabric.
	Partitions partition.Policy
	Interfaces []Interface
	Faults     []fault.Fault
	// Warnings are the oddities in its file that did not keep it from loading.
	Warnings []string
}

// Adapters returns the adapters of all hosts.
func (f *Fabric) Adapters() (all []*Node) {
	for _, h := range f.Hosts {
		all = append(all, h.Adapters...)
	}
	return all
}

// Places returns the place of each node: HOST/ADAPTER, or else its name.
func (f *Fabric) Places() map[*Node]string {
	places := map[*Node]string{}
	for _, h := range f.Hosts {
		for _, a := range h.Adapters {
			places[a] = h.Name + "/" + a.Name
		}
	}
	for _, n := range slices.Concat(f.Switches, f.Routers) {
		places[n] = n.Name
	}
	return places
}

// Peers returns the other end of each cable.
func (f *Fabric) Peers() map[End]End {
	peers := make(map[End]End, 2*len(f.Cables))
	for _, c := range f.Cables {
		peers[c[0]], peers[c[1]] = c[1], c[0]
	}
	return peers
}

// Host is a machine.
type Host struct {
	Name     string
	Adapters []*Node
}

// Node is an adapter, a switch or a router.
type Node struct {
	Name string
	ib.Identity
	Port0 Port   // of a switch
	Ports []Port // from port 1 on
}

// Port is a port. Of a switch's ports, only port 0 has addresses.
type Port struct {
	GUID ib.GUID
	Rate ib.Rate // the best that it can do
	LID  ib.LID  // 0 leaves it to the subnet manager
	LMC  ib.LMC
}

// End is where a cable is plugged in.
type End struct {
	Node *Node
	Port ib.PortNum
}

// Spec returns the port.
func (e End) Spec() *Port {
	if e.Port == 0 {
		return &e.Node.Port0
	}
	return &e.Node.Ports[e.Port-1]
}

// Addressed returns the port whose addresses stand for this one.
func (e End) Addressed() *Port {
	if e.Node.Type == ib.NodeSwitch {
		return &e.Node.Port0
	}
	return e.Spec()
}

// Cable joins two ports.
type Cable [2]End

// Rate returns the rate that the link settles on.
func (c Cable) Rate() ib.Rate { return c[0].Spec().Rate.Meet(c[1].Spec().Rate) }

func newNode(typ ib.NodeType, name string, ports int, rate ib.Rate) *Node {
	n := &Node{Name: name, Identity: ib.Identity{Type: typ}, Ports: make([]Port, ports)}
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
			n.Description = plainText(description)
		}
		n.SystemGUID, n.Model = cmp.Or(n.SystemGUID, n.GUID), cmp.Or(n.Model, n.UsualModel())
		if n.Type == ib.NodeSwitch {
			n.Port0.GUID, n.Port0.Rate = cmp.Or(n.Port0.GUID, n.GUID), n.Ports[0].Rate
			return
		}
		for i := range n.Ports {
			fill(&n.Ports[i].GUID, last+ib.GUID(i+1))
		}
	}
	for _, h := range f.Hosts {
		for _, a := range h.Adapters {
			name(a, h.Name+" "+a.Name)
		}
	}
	for _, n := range slices.Concat(f.Switches, f.Routers) {
		name(n, n.Name)
	}
}

// UsualModel returns the model that the node has unless it is given another. The
// diagnostics ask only certain of Mellanox's whether a link runs at FDR10.
func (n *Node) UsualModel() ib.Model {
	const mellanox, connectX3, switchX = 0x2c9, 0x1003, 0xc738
	switch {
	case !slices.ContainsFunc(n.Ports, func(p Port) bool { return p.Rate.Speed == ib.FDR10 }):
		return ib.Model{Vendor: ib.VendorID, Device: ib.DeviceID}
	case n.Type == ib.NodeSwitch:
		return ib.Model{Vendor: mellanox, Device: switchX}
	}
	return ib.Model{Vendor: mellanox, Device: connectX3}
}

// unprintable reports whether a character could do more on a terminal than show.
func unprintable(r rune) bool { return !unicode.IsGraphic(r) }

// plainText makes a description of any text.
func plainText(s string) string {
	s = strings.Map(func(r rune) rune {
		if unprintable(r) {
			return ' '
		}
		return r
	}, s)
	return strings.ToValidUTF8(s[:min(len(s), maxDescription)], "")
}

// maxDescription is the size of the NodeDescription attribute.
const maxDescription = 64
