package diff

import (
	"maps"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/ib"
)

// comparison is the state of Compare.
type comparison struct {
	plan, fabric Inventory
	// both has the fabric's nodes, and then those that only the plan has. All ends are numbered as in it.
	both        Inventory
	counterpart map[int]int  // for a node of the plan, its index in both
	isPlanned   map[int]bool // the fabric's nodes that the plan has
	differences []Difference
}

// Compare returns how a fabric differs from a plan: first its nodes, and then its cables. What is off or
// down is never extra, since a dump would not show it.
func Compare(plan, fabric Inventory) []Difference {
	switch {
	case plan.IsOutline:
		plan, fabric = commonOutlines(plan, fabric)
	case fabric.IsOutline:
		fabric, plan = commonOutlines(fabric, plan)
	}
	c := comparison{
		plan: plan, fabric: fabric,
		both:        Inventory{Nodes: slices.Clone(fabric.Nodes), IsOutline: fabric.IsOutline},
		counterpart: map[int]int{}, isPlanned: map[int]bool{},
		differences: []Difference{},
	}
	c.pairByGUID()
	pairedByGUID := maps.Clone(c.isPlanned)
	c.pairNodes(realName, realName)
	c.pairNameless()
	c.compareNodes(pairedByGUID)
	c.compareCables()
	return c.differences
}

// isReplaced reports whether two nodes of one name or place are different hardware. A fabric that has none of a dump's
// GUIDs, but those that Verbena chooses, is taken to have been started from a file without any.
func isReplaced(planned, found ib.GUID, sharesGUIDs bool) bool {
	areComparable := sharesGUIDs || topology.IsOwnGUID(planned) == topology.IsOwnGUID(found)
	return planned != 0 && found != 0 && planned != found && areComparable
}

// compareNodes also gives each node that only the plan has its place in both.
func (c *comparison) compareNodes(pairedByGUID map[int]bool) {
	hasCable := map[int]bool{}
	for _, cable := range c.plan.Cables {
		hasCable[cable.Ends[0].Node] = true
		hasCable[cable.Ends[1].Node] = true
	}
	for i, planned := range c.plan.Nodes {
		at, isPaired := c.counterpart[i]
		if !isPaired {
			c.counterpart[i] = len(c.both.Nodes)
			c.both.Nodes = append(c.both.Nodes, planned)
			c.add(c.ofNode(Missing, planned))
			continue
		}
		found := c.fabric.Nodes[at]
		if !pairedByGUID[at] && isReplaced(planned.GUID, found.GUID, len(pairedByGUID) > 0) {
			c.add(c.ofNode(Replaced, found).changed(planned.GUID.String(), found.GUID.String()))
		}
		if found.IsOff && hasCable[i] { // `verbena topology` prints a switch that is off, without its cables
			c.add(c.ofNode(Down, found))
		}
	}
	for i, n := range c.fabric.Nodes {
		if !c.isPlanned[i] && !n.IsOff {
			c.add(c.ofNode(Extra, n))
		}
	}
}

func (c *comparison) compareCables() {
	unplanned := map[[2]End]Cable{}
	for _, cable := range c.fabric.Cables {
		unplanned[c.both.ordered(cable.Ends[0], cable.Ends[1])] = cable
	}
	var missing, extra []Cable
	for _, planned := range c.plan.Cables {
		planned.Ends = c.both.ordered(c.inBoth(planned.Ends[0]), c.inBoth(planned.Ends[1]))
		found, exists := unplanned[planned.Ends]
		delete(unplanned, planned.Ends)
		switch {
		case !exists:
			missing = append(missing, planned)
		case found.IsDown:
			c.add(c.ofCable(Down, planned.Ends))
		default:
			c.compareRates(planned.Ends, planned.Rate, found.Rate)
		}
	}
	for _, cable := range c.fabric.Cables {
		cable.Ends = c.both.ordered(cable.Ends[0], cable.Ends[1])
		if _, isUnplanned := unplanned[cable.Ends]; isUnplanned && !cable.IsDown {
			extra = append(extra, cable)
		}
	}
	// Where two hosts have swapped ports, it is their ends that have stayed, and not the switch's.
	missing, extra = c.findMoves(missing, extra, ib.NodeCA)
	missing, extra = c.findMoves(missing, extra, ib.NodeRouter)
	missing, extra = c.findMoves(missing, extra, ib.NodeSwitch)
	for _, cable := range missing {
		c.add(c.ofCable(Missing, cable.Ends))
	}
	for _, cable := range extra {
		c.add(c.ofCable(Extra, cable.Ends))
	}
}

// findMoves takes a missing and an extra cable for one that has moved, if they share an end on a node of
// a type. It returns the cables that are left.
func (c *comparison) findMoves(missing, extra []Cable, staying ib.NodeType) (stillMissing, stillExtra []Cable) {
	extraAt := map[End][]Cable{} // only in an outline can there be several
	for _, cable := range extra {
		for _, end := range cable.Ends {
			if c.both.Nodes[end.Node].Type == staying {
				extraAt[end] = append(extraAt[end], cable)
			}
		}
	}
	hasMoved := map[Cable]bool{}
	for _, planned := range missing {
		if !c.findMove(planned, extraAt, hasMoved) {
			stillMissing = append(stillMissing, planned)
		}
	}
	return stillMissing, slices.DeleteFunc(extra, func(cable Cable) bool { return hasMoved[cable] })
}

// findMove reports whether one of the extra cables is a planned one that has moved, and marks that one.
func (c *comparison) findMove(planned Cable, extraAt map[End][]Cable, hasMoved map[Cable]bool) bool {
	for _, end := range planned.Ends {
		for _, found := range extraAt[end] {
			from, to := planned.otherEnd(end), found.otherEnd(end)
			if hasMoved[found] || c.isComingOrGoingHost(from) || c.isComingOrGoingHost(to) {
				continue
			}
			hasMoved[found] = true
			ends := [2]End{end, to}
			c.add(c.ofCable(Moved, ends).changed(c.both.placeOf(from), c.both.placeOf(to)))
			c.compareRates(ends, planned.Rate, found.Rate)
			return true
		}
	}
	return false
}

// isComingOrGoingHost reports whether an end is on an adapter that is missing or extra. Its cable has gone
// or come with it, even if another has taken the port at the far end.
func (c *comparison) isComingOrGoingHost(e End) bool {
	return c.both.Nodes[e.Node].Type == ib.NodeCA && !c.isPlanned[e.Node]
}

func (c Cable) otherEnd(e End) End {
	if c.Ends[0] == e {
		return c.Ends[1]
	}
	return c.Ends[0]
}

func (c *comparison) compareRates(ends [2]End, planned, found ib.Rate) {
	if planned != found {
		c.add(c.ofCable(Rate, ends).changed(planned.String(), found.String()))
	}
}

// inBoth renumbers an end of the plan's.
func (c *comparison) inBoth(e End) End { return End{Node: c.counterpart[e.Node], Port: e.Port} }

func (c *comparison) add(d Difference) { c.differences = append(c.differences, d) }

func (c *comparison) ofNode(kind Kind, n Node) Difference {
	return Difference{Kind: kind, Part: c.both.partOf(n), Place: n.Place}
}

func (c *comparison) ofCable(kind Kind, ends [2]End) Difference {
	return Difference{Kind: kind, Part: CablePart, Place: c.both.placeOf(ends[0]), Peer: c.both.placeOf(ends[1])}
}

func (d Difference) changed(expected, found string) Difference {
	d.Expected = expected
	d.Found = found
	return d
}
