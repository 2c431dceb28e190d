package diff

// This file limits a comparison with Slurm's topology.conf to what that format can hold.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// parts is a set of an outline's nodes and cables, by name.
type parts struct {
	nodes  map[string]bool
	cables map[[2]string]bool // in both directions
}

func (p parts) addCable(a, b string) {
	p.cables[[2]string{a, b}] = true
	p.cables[[2]string{b, a}] = true
}

// commonOutlines returns the outlines of a topology.conf and of another fabric. Of the other, it leaves out
// what neither that file nor its own topology.conf has. Of the file, it leaves out the switches that Verbena
// would make up for the other.
func commonOutlines(file, other Inventory) (ofFile, ofOther Inventory) {
	file = file.outline()
	held := parts{nodes: map[string]bool{}, cables: map[[2]string]bool{}}
	for _, n := range file.Nodes {
		held.nodes[n.Place] = true
	}
	for _, c := range file.Cables {
		held.addCable(file.placeOf(c.Ends[0]), file.placeOf(c.Ends[1]))
	}
	// The file may have been written before some links went down, or after.
	working := other
	working.Cables = slices.DeleteFunc(slices.Clone(other.Cables), func(c Cable) bool { return c.IsDown })
	isMadeUp := map[string]bool{}
	for _, s := range render.SlurmTree(other.description()) {
		isMadeUp[s.Name] = s.IsMadeUp
	}
	for _, s := range render.SlurmTree(working.description()) {
		isMadeUp[s.Name] = s.IsMadeUp
		held.nodes[s.Name] = true
		for _, child := range s.Children {
			held.nodes[child] = true
			held.addCable(s.Name, child)
		}
	}
	exists := func(n Node) bool { return n.Type != ib.NodeSwitch || !isMadeUp[n.Place] }
	isHeld := func(n Node) bool { return held.nodes[n.Place] }
	return file.only(exists, held.cables), other.outline().only(isHeld, held.cables)
}

// only returns an outline with some of its nodes, and some of the cables between those.
func (v Inventory) only(keepsNode func(Node) bool, keepsCable map[[2]string]bool) Inventory {
	kept := Inventory{IsOutline: true}
	renumbered := map[int]int{}
	for i, n := range v.Nodes {
		if keepsNode(n) {
			renumbered[i] = len(kept.Nodes)
			kept.Nodes = append(kept.Nodes, n)
		}
	}
	for _, c := range v.Cables {
		a, hasA := renumbered[c.Ends[0].Node]
		b, hasB := renumbered[c.Ends[1].Node]
		if hasA && hasB && keepsCable[[2]string{v.placeOf(c.Ends[0]), v.placeOf(c.Ends[1])}] {
			c.Ends = [2]End{{Node: a}, {Node: b}}
			kept.Cables = append(kept.Cables, c)
		}
	}
	return kept
}

// description returns as much of a description as a topology.conf is made from.
func (v Inventory) description() *topology.Fabric {
	f := new(topology.Fabric)
	nodes := make([]*topology.Node, len(v.Nodes))
	for i, n := range v.Nodes {
		nodes[i] = &topology.Node{Name: n.Place}
		switch {
		case n.Type == ib.NodeSwitch:
			f.Switches = append(f.Switches, nodes[i])
		case n.Type == ib.NodeCA && !n.IsAggregationNode:
			nodes[i].Ports = make([]topology.Port, topology.MaxAdapterPorts)
			f.Hosts = append(f.Hosts, topology.Host{Name: n.outlineName(), Adapters: nodes[i : i+1]})
		}
	}
	for _, c := range v.Cables {
		a, b := c.Ends[0], c.Ends[1]
		cable := topology.Cable{{Node: nodes[a.Node], Port: a.Port}, {Node: nodes[b.Node], Port: b.Port}}
		f.Cables = append(f.Cables, cable)
	}
	return f
}
