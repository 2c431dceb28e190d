// Package diff compares the nodes and cables of a fabric with those of a plan, or of an earlier dump.
//
// Start with [Compare]. It takes the [Inventory] of each.
package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Inventory is all that is compared of a fabric.
type Inventory struct {
	Nodes  []Node
	Cables []Cable
	// IsOutline says that only the names of hosts and switches are known, and which have cables between them.
	IsOutline bool `json:",omitzero"`
}

// Node is an adapter, a switch or a router. In an outline, a host stands for its adapters.
type Node struct {
	Place string
	Type  ib.NodeType
	GUID  ib.GUID `json:",omitzero"` // 0 if its file gives none
	// PortGUIDs are those of its end ports.
	PortGUIDs []ib.GUID `json:",omitzero"`
	// IsGUIDBorrowed says that its file has only ports' GUIDs, and GUID is one of those.
	IsGUIDBorrowed bool `json:",omitzero"`
	// IsNameMadeUp says that its file gives it no name, or one that others have too.
	IsNameMadeUp bool `json:",omitzero"`
	// IsAggregationNode says that it is one of SHARP's, and so no host's.
	IsAggregationNode bool `json:",omitzero"`
	IsOff             bool `json:",omitzero"`
}

// Cable joins two ports. Its Rate is the one that its link runs at.
type Cable struct {
	Ends   [2]End
	Rate   ib.Rate
	IsDown bool `json:",omitzero"`
}

// End is a port of a node. In an outline, the port is 0.
type End struct {
	Node int // its index in Nodes
	Port ib.PortNum
}

// InventoryOf returns the inventory of a description.
func InventoryOf(f *topology.Fabric) Inventory {
	inventory := Inventory{IsOutline: f.Unstated.Ports}
	places := f.Places()
	index := map[*topology.Node]int{}
	for i, n := range slices.Concat(f.Adapters(), f.Switches, f.Routers) {
		index[n] = i
		node := Node{Place: places[n], Type: n.Type, GUID: n.GUID}
		node.IsGUIDBorrowed = f.Unstated.NodeGUIDs && n.Type != ib.NodeSwitch
		node.IsAggregationNode = ib.IsAggregationNode(n.Description)
		for _, p := range append([]topology.Port{n.Port0}, n.Ports...) {
			if p.GUID != 0 {
				node.PortGUIDs = append(node.PortGUIDs, p.GUID)
			}
		}
		inventory.Nodes = append(inventory.Nodes, node)
	}
	for _, n := range f.Unstated.GUIDs {
		inventory.Nodes[index[n]].GUID = 0
		inventory.Nodes[index[n]].PortGUIDs = nil
	}
	for _, n := range f.Unstated.Names {
		inventory.Nodes[index[n]].IsNameMadeUp = true
	}
	rates := f.ActiveRates()
	for _, c := range f.Cables {
		ends := [2]End{{index[c[0].Node], c[0].Port}, {index[c[1].Node], c[1].Port}}
		inventory.Cables = append(inventory.Cables, Cable{Ends: ends, Rate: rates[c[0]]})
	}
	return inventory
}

// outline reduces an inventory to hosts and switches, with at most one cable between any two. A host is
// off, and a cable down, if all that it stands for are.
func (v Inventory) outline() Inventory {
	outline := Inventory{IsOutline: true}
	nodes := map[string]int{}
	renumbered := make([]int, len(v.Nodes))
	for i, n := range v.Nodes {
		name := n.outlineName()
		at, isListed := nodes[name]
		if !isListed {
			at = len(outline.Nodes)
			nodes[name] = at
			outline.Nodes = append(outline.Nodes, Node{Place: name, Type: n.Type, IsOff: true})
		}
		outline.Nodes[at].IsOff = outline.Nodes[at].IsOff && n.IsOff
		renumbered[i] = at
	}
	cables := map[[2]End]int{}
	for _, c := range v.Cables {
		ends := outline.ordered(End{Node: renumbered[c.Ends[0].Node]}, End{Node: renumbered[c.Ends[1].Node]})
		at, isListed := cables[ends]
		if !isListed {
			at = len(outline.Cables)
			cables[ends] = at
			outline.Cables = append(outline.Cables, Cable{Ends: ends, IsDown: true})
		}
		outline.Cables[at].IsDown = outline.Cables[at].IsDown && c.IsDown
	}
	return outline
}

// outlineName returns the name of an adapter's host, or that of another node.
func (n Node) outlineName() string {
	name, _, _ := strings.Cut(n.Place, "/")
	return name
}

// ordered returns a cable's ends in an order that does not depend on the one given: an adapter's comes first.
func (v Inventory) ordered(a, b End) [2]End {
	order := cmp.Or(
		cmp.Compare(v.Nodes[a.Node].Type, v.Nodes[b.Node].Type),
		cmp.Compare(a.Node, b.Node),
		cmp.Compare(a.Port, b.Port),
	)
	if order > 0 {
		return [2]End{b, a}
	}
	return [2]End{a, b}
}

func (v Inventory) placeOf(e End) string {
	if v.IsOutline {
		return v.Nodes[e.Node].Place
	}
	return fmt.Sprintf("%s/%d", v.Nodes[e.Node].Place, e.Port)
}

func (v Inventory) partOf(n Node) Part {
	switch {
	case n.Type == ib.NodeSwitch:
		return SwitchPart
	case n.Type == ib.NodeRouter:
		return RouterPart
	case v.IsOutline:
		return HostPart
	}
	return AdapterPart
}
