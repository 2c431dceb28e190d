package cluster

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/config/diff"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Inventory returns every node and every cable, also those that are off or down.
func (c *Cluster) Inventory() (inventory diff.Inventory) {
	var nodes []*fabric.Node
	for _, s := range slices.Concat(c.slots...) {
		nodes = append(nodes, s.adapter.Node)
	}
	listed := map[*fabric.Port]diff.End{}
	for i, n := range slices.Concat(nodes, c.Switches, c.Routers) {
		node := diff.Node{Place: n.Name, Type: n.Type, GUID: n.GUID, IsOff: n.Off()}
		node.IsAggregationNode = ib.IsAggregationNode(n.Description)
		for _, p := range n.EndPorts() {
			node.PortGUIDs = append(node.PortGUIDs, p.GUID)
		}
		for _, p := range n.Ports() {
			listed[p] = diff.End{Node: i, Port: p.Num}
			if far, isSecondEnd := listed[p.Peer()]; isSecondEnd {
				ends := [2]diff.End{far, listed[p]}
				cable := diff.Cable{Ends: ends, Rate: p.Rate(), IsDown: p.Phys() != ib.PhysLinkUp}
				inventory.Cables = append(inventory.Cables, cable)
			}
		}
		inventory.Nodes = append(inventory.Nodes, node)
	}
	return inventory
}
