// Package levels finds how far above the hosts each switch of a fabric lies, for drawing it. It has no state.
package levels

import "slices"

// Level is 0 for a leaf, 1 for a switch above leaves, and so on.
type Level int

const unplaced Level = -1

// Switch is one of a list, and names others by their positions in it.
type Switch struct {
	Hosts      int   // the cables to them
	Neighbours []int // each once
}

// Assign returns the level of each switch: its distance from the nearest leaf, or 0 if it reaches none.
//
// A leaf is a switch that has hosts, or that is cabled like one. So a rack or a pod whose hosts are gone stays on its
// level, although its distance from the hosts would put it above the spines.
func Assign(switches []Switch) []Level {
	isLeaf := make([]bool, len(switches))
	for i, s := range switches {
		isLeaf[i] = s.Hosts > 0 && !joinsLeaves(s, switches)
	}
	g := graph{switches: switches}
	g.measure(isLeaf)
	for i := range switches {
		if g.hasTwinBelow(i) {
			for _, leaf := range g.beyond(i, g.levels[i]-2) {
				isLeaf[leaf] = true
			}
		}
	}
	g.measure(isLeaf)
	for i := range g.levels {
		g.levels[i] = max(g.levels[i], 0)
	}
	return g.levels
}

// joinsLeaves reports whether a switch is a spine with a few hosts of its own, such as file servers.
// Then several of its neighbours, and most of them, have over twice as many.
func joinsLeaves(s Switch, all []Switch) bool {
	fuller := 0
	for _, n := range s.Neighbours {
		if all[n].Hosts > 2*s.Hosts {
			fuller++
		}
	}
	return fuller >= 2 && 2*fuller > len(s.Neighbours)
}

type graph struct {
	switches []Switch
	levels   []Level
}

// measure searches breadth first from the leaves.
func (g *graph) measure(isLeaf []bool) {
	g.levels = slices.Repeat([]Level{unplaced}, len(g.switches))
	var queue []int
	for i := range isLeaf {
		if isLeaf[i] {
			g.levels[i] = 0
			queue = append(queue, i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, next := range g.switches[queue[0]].Neighbours {
			if g.levels[next] == unplaced {
				g.levels[next] = g.levels[queue[0]] + 1
				queue = append(queue, next)
			}
		}
	}
}

// neighboursAt returns those of a switch that are some levels above it.
func (g *graph) neighboursAt(i int, above Level) (found []int) {
	for _, n := range g.switches[i].Neighbours {
		if g.levels[n] == g.levels[i]+above {
			found = append(found, n)
		}
	}
	return found
}

// hasTwinBelow reports whether a switch two levels lower has mostly the same neighbours in between. The top of a tree
// has no such twin, since it joins switches that have nothing in common below them.
func (g *graph) hasTwinBelow(i int) bool {
	if g.levels[i] < 2 {
		return false
	}
	between := g.neighboursAt(i, -1)
	shared := map[int]int{}
	for _, n := range between {
		for _, lower := range g.neighboursAt(n, -1) {
			shared[lower]++
		}
	}
	for lower, count := range shared {
		if 2*count > len(between) && 2*count > len(g.neighboursAt(lower, 1)) {
			return true
		}
	}
	return false
}

// beyond returns the switches that are some cables further from the hosts than one.
func (g *graph) beyond(i int, cables Level) []int {
	reached := []int{i}
	for range cables {
		var next []int
		for _, n := range reached {
			next = append(next, g.neighboursAt(n, 1)...)
		}
		slices.Sort(next)
		reached = slices.Compact(next)
	}
	return reached
}
