package topology

// This file makes the descriptions of nodes that are added to a running fabric.

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/ib"
)

// The GUIDs that Verbena gives nodes follow BaseGUID, GUIDStep apart. Their ports' lie in between.
const (
	BaseGUID = ib.GUID(ib.VendorID) << 40
	GUIDStep = 16
)

// IsOwnGUID reports whether a GUID has Verbena's OUI, as those that it makes up do.
func IsOwnGUID(guid ib.GUID) bool { return guid>>40 == BaseGUID>>40 }

// CheckName refuses what cannot be the name of a host or a node.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.80q cannot be a name: use at most 63 letters, digits and the marks _ . -", name)
	}
	return nil
}

// Sibling returns a node of the same make, with another name and a number of ports. It has no LIDs and,
// until Complete is called, no GUIDs and no description. Ports that the model lacks are like its first.
func (n *Node) Sibling(name string, ports int) *Node {
	s := &Node{Name: name, Limits: n.Limits, PCI: n.PCI}
	s.Identity = ib.Identity{Type: n.Type, LinkLayer: n.LinkLayer, Model: n.Model, BasePort0: n.BasePort0}
	s.Port0.MTU = n.Port0.MTU
	for i := range ports {
		model := n.Ports[0]
		if i < len(n.Ports) {
			model = n.Ports[i]
		}
		s.Ports = append(s.Ports, Port{Rate: model.Rate, MTU: model.MTU})
	}
	return s
}

// SetRate gives all of the node's ports a rate, and the node a model that can report it.
func (n *Node) SetRate(rate ib.Rate) {
	for i := range n.Ports {
		n.Ports[i].Rate = rate
	}
	if rate.Speed == ib.FDR10 {
		n.Model = n.UsualModel()
	}
}

// NewSwitch returns a switch like those of FatTree, which is yet to be completed.
func NewSwitch(layer ib.LinkLayer, rate ib.Rate) *Node {
	n := newNode(ib.NodeSwitch, "", commonRadix, rate)
	n.LinkLayer = layer
	return n
}
