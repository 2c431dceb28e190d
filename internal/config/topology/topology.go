// Package topology describes fabrics: their hosts, adapters, switches and cables, and the
// partitions, IPoIB interfaces and faults that they start with. A description is plain data, and
// needs no lock. Package cluster builds a running fabric from one, and package render writes it out.
//
// Start with Fabric, in topology.go. FatTree generates one, and Load reads one from a file:
//
//	yaml*.go          Verbena's own format, starting with yaml.go
//	ibnetdiscover.go  the output of ibnetdiscover, and ibsim's topology files
//	portlist.go       the output of ibnetdiscover -p
//	linkinfo*.go      the output of iblinkinfo
//	subnetlist.go     the .lst files of opensm and ibdiagnet
//	database*.go      ibdiagnet2.db_csv
//	slurm.go          Slurm's topology.conf
//	builder*.go       what all but YAML share: it checks what lines say, and makes the Fabric
//	unknown.go        what is wrong with a file in none of these formats
//	degraded.go       links that run below the rate that they support
//	initialfaults.go  what a description's faults do to its links from the start
//
// A place is the name of a port or a node within a fabric, such as HOST/ADAPTER/PORT or SWITCH/PORT.
package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/hw/pci"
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
	Unstated Unstated
}

// Unstated is what a fabric's file does not say, and has been made up.
type Unstated struct {
	// GUIDs has the nodes whose GUIDs have been.
	GUIDs []*Node
	// NodeGUIDs is set if the file has only ports' GUIDs, so that each adapter and router has taken one.
	NodeGUIDs bool
	// Names has the nodes whose descriptions give no name, or one that repeats.
	Names []*Node
	// Ports is set if the ports of the cables have been, with the adapters' names and the rates.
	Ports bool
}

// Adapters returns the adapters of all hosts.
func (f *Fabric) Adapters() (all []*Node) {
	for _, h := range f.Hosts {
		all = append(all, h.Adapters...)
	}
	return all
}

// HasLayer reports whether any adapter has a link layer.
func (f *Fabric) HasLayer(layer ib.LinkLayer) bool {
	return slices.ContainsFunc(f.Adapters(), func(n *Node) bool { return n.LinkLayer == layer })
}

// UseEthernet turns every adapter into one for RoCE, and every switch into an Ethernet switch.
func (f *Fabric) UseEthernet() error {
	if f.Routers != nil || f.Partitions != nil || f.Interfaces != nil {
		return errors.New("a fabric with routers, partitions or IPoIB interfaces cannot be turned into one of RoCE")
	}
	for _, n := range slices.Concat(f.Adapters(), f.Switches) {
		n.LinkLayer = ib.Ethernet
		n.Port0.LID, n.Port0.LMC = 0, 0
		for i := range n.Ports {
			n.Ports[i].LID, n.Ports[i].LMC = 0, 0
		}
	}
	return nil
}

// Places has the place of each node: HOST/ADAPTER, or else its name.
type Places map[*Node]string

// OfPort returns the place of a port.
func (p Places) OfPort(e End) string { return fmt.Sprintf("%s/%d", p[e.Node], e.Port) }

// Places returns those of the fabric's nodes.
func (f *Fabric) Places() Places {
	places := Places{}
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

// Peers maps each port that has a cable to the port at its other end.
func (f *Fabric) Peers() map[End]End {
	peers := make(map[End]End, 2*len(f.Cables))
	for _, c := range f.Cables {
		peers[c[0]] = c[1]
		peers[c[1]] = c[0]
	}
	return peers
}

// Host is a machine that runs programs, with its channel adapters.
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
	// Limits is nil unless the node is an adapter with lower ones than hca.FullLimits.
	Limits *ib.Limits
	PCI    pci.Settings // of an adapter
}

// SetLimits gives an adapter its limits.
func (n *Node) SetLimits(limits ib.Limits) {
	n.Limits = nil
	if limits != hca.FullLimits() {
		n.Limits = new(limits)
	}
}

// Port describes one port of a node. Of a switch's ports, only port 0 has a GUID and a LID.
type Port struct {
	GUID ib.GUID
	Rate ib.Rate // the best that it can do
	LID  ib.LID  // 0 leaves it to the subnet manager
	LMC  ib.LMC
	MTU  ib.MTU // the largest that it supports, or 0 if that is the largest of all
}

// MTUCap returns the largest MTU that the port supports.
func (p *Port) MTUCap() ib.MTU { return cmp.Or(p.MTU, ib.MTU4096) }

// SetMTU gives the port the largest MTU that it supports.
func (p *Port) SetMTU(mtu ib.MTU) {
	p.MTU = 0
	if mtu < ib.MTU4096 {
		p.MTU = mtu
	}
}

// End is a port of a node, as the end of a cable.
type End struct {
	Node *Node
	Port ib.PortNum
}

// Spec returns the description of the port.
func (e End) Spec() *Port {
	if e.Port == 0 {
		return &e.Node.Port0
	}
	return &e.Node.Ports[e.Port-1]
}

// Addressed returns the port that has this one's GUID and LID: port 0 on a switch, and otherwise
// the port itself.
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

// complete fills in the descriptions, models and GUIDs that are missing. The GUIDs go by position,
// in steps that leave room for the ports' after each node's, and avoid those that are taken.
func (f *Fabric) complete(taken func(ib.GUID) bool) {
	for _, n := range slices.Concat(f.Adapters(), f.Switches, f.Routers) {
		if n.GUID == 0 {
			f.Unstated.GUIDs = append(f.Unstated.GUIDs, n)
		}
	}
	guid := BaseGUID
	for _, h := range f.Hosts {
		for _, a := range h.Adapters {
			guid += GUIDStep
			a.Complete(guid, h.Name+" "+a.Name, taken)
		}
	}
	for _, n := range slices.Concat(f.Switches, f.Routers) {
		guid += GUIDStep
		n.Complete(guid, n.Name, taken)
	}
}

// Complete gives a node the GUID and the description, unless it has its own, and derives the rest.
// Its ports get the GUIDs that follow, or others in place of those that are taken.
func (n *Node) Complete(guid ib.GUID, description string, taken func(ib.GUID) bool) {
	if n.GUID == 0 {
		n.GUID = freeGUID(guid, taken)
	}
	if n.Description == "" {
		n.Description = ib.PlainDescription(description)
	}
	n.SystemGUID = cmp.Or(n.SystemGUID, n.GUID)
	n.Model = cmp.Or(n.Model, n.UsualModel())
	if n.Type == ib.NodeSwitch {
		n.Port0.GUID = cmp.Or(n.Port0.GUID, n.GUID)
		n.Port0.Rate = n.Ports[0].Rate
		return
	}
	for i := range n.Ports {
		if n.Ports[i].GUID == 0 {
			n.Ports[i].GUID = freeGUID(guid+ib.GUID(i+1), taken)
		}
	}
}

// freeGUID returns the wanted GUID or, if that is taken, one that differs in its upper half.
func freeGUID(want ib.GUID, taken func(ib.GUID) bool) ib.GUID {
	for taken(want) {
		want += 1 << 32
	}
	return want
}

// UsualModel returns the model that the node has unless it is given another. The
// diagnostics ask only certain of Mellanox's whether a link runs at FDR10.
func (n *Node) UsualModel() ib.Model {
	const (
		mellanox  = 0x2c9
		connectX3 = 0x1003
		switchX   = 0xc738
	)
	switch {
	case !slices.ContainsFunc(n.Ports, func(p Port) bool { return p.Rate.Speed == ib.FDR10 }):
		return ib.Model{Vendor: ib.VendorID, Device: ib.DeviceID}
	case n.Type == ib.NodeSwitch:
		return ib.Model{Vendor: mellanox, Device: switchX}
	}
	return ib.Model{Vendor: mellanox, Device: connectX3}
}
