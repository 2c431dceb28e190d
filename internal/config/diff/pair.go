package diff

// This file finds the fabric's node for each of the plan's: by GUID, by name, or by where it is cabled.

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// key is something that a node is known by: its type, and a GUID or a name.
type key struct {
	typ   ib.NodeType
	guid  ib.GUID
	place string
}

func anyName(n Node) []key { return []key{{typ: n.Type, place: n.Place}} }

func realName(n Node) []key {
	if n.IsNameMadeUp {
		return nil
	}
	return anyName(n)
}

func nodeGUID(n Node) []key {
	if n.GUID == 0 || n.IsGUIDBorrowed {
		return nil
	}
	return []key{{typ: n.Type, guid: n.GUID}}
}

// portKey counts a router's port as an adapter's, since iblinkinfo does not always tell them apart.
func portKey(n Node, guid ib.GUID) key {
	if n.Type == ib.NodeRouter {
		return key{typ: ib.NodeCA, guid: guid}
	}
	return key{typ: n.Type, guid: guid}
}

// mayBeRouter reports whether a node may be a router that iblinkinfo --switches-only has shown as an adapter.
func (n Node) mayBeRouter(router Node) bool {
	return n.Type == ib.NodeCA && n.IsGUIDBorrowed && n.GUID == 0 && router.Type == ib.NodeRouter
}

func portGUIDs(n Node) (keys []key) {
	for _, guid := range n.PortGUIDs {
		keys = append(keys, portKey(n, guid))
	}
	return keys
}

// sharedGUID is the node's GUID if one of its ports has it too, as when it was borrowed from that.
func sharedGUID(n Node) []key {
	if !slices.Contains(n.PortGUIDs, n.GUID) {
		return nil
	}
	return []key{portKey(n, n.GUID)}
}

// onlyGUID is the node's GUID if Verbena has made up its ports'. Its author may have meant a port's.
func onlyGUID(n Node) []key {
	isGiven := func(guid ib.GUID) bool { return !topology.IsOwnGUID(guid) }
	if n.GUID == 0 || !isGiven(n.GUID) || slices.ContainsFunc(n.PortGUIDs, isGiven) {
		return nil
	}
	return []key{portKey(n, n.GUID)}
}

// pairByGUID tries ports first, since the GUID of one adapter's port can be the node GUID of the next.
func (c *comparison) pairByGUID() {
	c.pairNodes(sharedGUID, portGUIDs)
	c.pairNodes(portGUIDs, sharedGUID)
	c.pairNodes(nodeGUID, nodeGUID)
	c.pairNodes(onlyGUID, portGUIDs)
	c.pairNodes(portGUIDs, onlyGUID)
}

// pairNodes pairs those nodes that have no counterpart yet, and have a key in common.
func (c *comparison) pairNodes(inPlan, inFabric func(Node) []key) {
	owners := map[key]int{}
	for i, n := range c.fabric.Nodes {
		for _, k := range inFabric(n) {
			owners[k] = i
		}
	}
	for i, n := range c.plan.Nodes {
		for _, k := range inPlan(n) {
			// A file without node GUIDs may show the ports of one adapter as several adapters.
			mayShare := n.IsGUIDBorrowed && k.guid != 0
			if owner, found := owners[k]; found && !c.isPaired(i) && (mayShare || !c.isPlanned[owner]) {
				c.pair(i, owner)
			}
		}
	}
}

func (c *comparison) isPaired(planned int) bool {
	_, isPaired := c.counterpart[planned]
	return isPaired
}

func (c *comparison) pair(planned, found int) {
	c.counterpart[planned] = found
	c.isPlanned[found] = true
}

// pairNameless pairs the nodes that lack a real name on either side by their cables. A made-up name
// counts only for a node that has no cable to a paired one, since nothing else is known of it.
func (c *comparison) pairNameless() {
	c.pairByCables()
	isLocated := map[string]bool{}
	for near, far := range c.plan.peers() {
		if c.isPaired(far.Node) {
			isLocated[c.plan.Nodes[near.Node].Place] = true
		}
	}
	c.pairNodes(func(n Node) []key {
		if isLocated[n.Place] {
			return nil
		}
		return anyName(n)
	}, anyName)
}

// pairByCables goes outwards from the nodes that are paired.
func (c *comparison) pairByCables() {
	cables := make([][]Cable, len(c.plan.Nodes)) // of each node, with its own end first
	for _, cable := range c.plan.Cables {
		a, b := cable.Ends[0], cable.Ends[1]
		cables[a.Node] = append(cables[a.Node], Cable{Ends: [2]End{a, b}})
		cables[b.Node] = append(cables[b.Node], Cable{Ends: [2]End{b, a}})
	}
	var queue []int
	for i := range c.plan.Nodes {
		if c.isPaired(i) {
			queue = append(queue, i)
		}
	}
	peers := c.fabric.peers()
	for ; len(queue) > 0; queue = queue[1:] {
		for _, cable := range cables[queue[0]] {
			planned := cable.Ends[1]
			found, isCabled := peers[c.inBoth(cable.Ends[0])]
			if isCabled && c.canStandFor(planned, found) {
				c.pair(planned.Node, found.Node)
				queue = append(queue, planned.Node)
			}
		}
	}
}

// canStandFor reports whether the far ends of a cable in the plan and in the fabric may be on one node.
func (c *comparison) canStandFor(plannedEnd, foundEnd End) bool {
	planned, found := c.plan.Nodes[plannedEnd.Node], c.fabric.Nodes[foundEnd.Node]
	isNameless := planned.IsNameMadeUp || found.IsNameMadeUp
	areAlike := isNameless && planned.Type == found.Type || planned.mayBeRouter(found) || found.mayBeRouter(planned)
	if c.isPaired(plannedEnd.Node) || !areAlike {
		return false
	}
	// With neither a GUID nor a name, each port of an adapter appears as an adapter.
	mayShare := planned.Type == ib.NodeCA && planned.GUID == 0 && plannedEnd.Port == foundEnd.Port
	return mayShare || !c.isPlanned[foundEnd.Node]
}

// peers maps each end of a cable to the other.
func (v Inventory) peers() map[End]End {
	peers := make(map[End]End, 2*len(v.Cables))
	for _, c := range v.Cables {
		peers[c.Ends[0]] = c.Ends[1]
		peers[c.Ends[1]] = c.Ends[0]
	}
	return peers
}
