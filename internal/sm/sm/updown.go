package sm

// This file has the rule that keeps routes free of credit loops: up*/down*.
//
// The switches are ranked, and a link leads up if it leads to a switch of an earlier rank. No route
// goes up after it has gone down, so no circle of links can wait for each other's credits. Each
// switch but the first has a link that leads up, so all can reach each other. That holds for the
// switches' own LIDs too, whose GMPs travel on data lanes.
//
// The ranking takes the most central switches first, as far as they have a link to one that is
// ranked already. In a fat tree that gives the first spine, one leaf, the other spines and then the
// other leaves. All shortest paths between leaves are then allowed, and spines reach each other
// through that one leaf, as they do with opensm's ftree.

import (
	"cmp"
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
)

// switchLink is one direction of a working link between two switches.
type switchLink struct {
	to     int32 // in plan.switches
	port   ib.PortNum
	upward bool
}

// distance is twice the hops of a switch's routes to another, plus 1 if they all begin downward.
//
// An LFT cannot tell where a packet has come from. So a switch may send down to another only if
// that one never sends up. Of two distances with the same hops the lesser wins, which leaves a switch
// all of its shortest routes to spread its load over.
type distance uint16

const (
	noDistance  distance = 1 // that of the destination itself
	unreachable distance = 1<<15 - 1
)

func (d distance) hops() int { return int(d >> 1) }

// descends reports whether the switch can take packets that are on their way down.
func (d distance) descends() bool { return d&1 != 0 }

// behind returns the distance of a switch that sends by a link to one of distance d.
func (d distance) behind(upward bool) distance {
	switch {
	case upward:
		return min(d&^1+2, unreachable)
	case d.descends():
		return min(d+2, unreachable)
	}
	return unreachable
}

// sortByCentrality lists the switches by the sum of their hops to all adapters, the least first.
// Unlike the height above the leaves, that is not misled by a few adapters on spines.
func (p *plan) sortByCentrality() {
	p.listLinks(make([]int, len(p.switches))) // plain hops need no ranks
	sums := make([]int, len(p.switches))
	hops := make([]int32, len(p.switches))
	queue := make([]int32, 0, len(p.switches))
	for i := range p.switches {
		adapters := p.switches[i].adapters()
		if adapters == 0 {
			continue
		}
		clear(hops)
		hops[i] = 1 // 0 is for those that have yet to be reached
		queue = append(queue[:0], int32(i))
		for next := 0; next != len(queue); next++ { // the queue grows
			at := queue[next]
			sums[at] += adapters * int(hops[at])
			for _, link := range p.switches[at].links {
				if hops[link.to] == 0 {
					hops[link.to] = hops[at] + 1
					queue = append(queue, link.to)
				}
			}
		}
	}
	for i := range p.switches {
		p.central = append(p.central, &p.switches[i])
	}
	slices.SortStableFunc(p.central, func(a, b *plannedSwitch) int {
		return cmp.Compare(sums[a.index], sums[b.index])
	})
	for i, sw := range p.central {
		sw.centrality = i
	}
}

// rank returns the rank of each switch that is present, by index. It depends only on what is up.
func (p *plan) rank() []int {
	ranks := make([]int, len(p.switches))      // from 1
	candidate := make([]bool, len(p.switches)) // by centrality: it has a link to a ranked switch
	next := slices.IndexFunc(p.central, func(sw *plannedSwitch) bool { return sw.node != nil })
	if next < 0 {
		return ranks
	}
	candidate[next] = true
	for ranked := 0; next < len(p.central); {
		sw := p.central[next]
		next++
		if !candidate[sw.centrality] || ranks[sw.index] != 0 {
			continue
		}
		ranked++
		ranks[sw.index] = ranked
		for _, port := range sw.ports {
			if port.isSwitchLink() && !candidate[port.to.centrality] {
				candidate[port.to.centrality] = true
				next = min(next, port.to.centrality)
			}
		}
	}
	return ranks
}

// listLinks brings each switch's links and parent up to date. It returns the switches that have
// arrived, and those on which a link has gone, has come or has turned round.
func (p *plan) listLinks(ranks []int) (changed []*plannedSwitch) {
	var links []switchLink
	for i := range p.switches {
		sw := &p.switches[i]
		links = links[:0]
		sw.parent = 0
		highest := ranks[i]
		for num, port := range sw.ports {
			if !port.isSwitchLink() || port.to == sw {
				continue
			}
			rank := ranks[port.to.index]
			links = append(links, switchLink{
				to: int32(port.to.index), port: ib.PortNum(num), upward: rank < ranks[i],
			})
			if rank < highest {
				highest = rank
				sw.parent = ib.PortNum(num)
			}
		}
		if sw.arrived || !slices.Equal(links, sw.links) {
			sw.links = append(sw.links[:0], links...)
			changed = append(changed, sw)
		}
	}
	return changed
}

// measure sets all distances to a switch by a breadth-first search. It returns the switches that it
// has reached, nearest first, in the given queue's memory.
func (p *plan) measure(to *plannedSwitch, queue []*plannedSwitch) []*plannedSwitch {
	distances := to.distances
	for i := range distances {
		distances[i] = unreachable
	}
	distances[to.index] = noDistance
	queue = append(queue[:0], to)
	for i := 0; i != len(queue); i++ { // the queue grows
		here := distances[queue[i].index]
		fromBelow, fromAbove := here.behind(true), here.behind(false)
		for _, link := range queue[i].links {
			offered := fromBelow
			if link.upward {
				offered = fromAbove
			}
			if known := distances[link.to]; offered < known {
				distances[link.to] = offered
				if known == unreachable {
					queue = append(queue, &p.switches[link.to])
				}
			}
		}
	}
	return queue
}

// leastDistance returns the switch's distance to another, as it follows from its neighbours'.
func (sw *plannedSwitch) leastDistance(to *plannedSwitch) distance {
	if sw == to {
		return noDistance
	}
	least := unreachable
	for _, link := range sw.links {
		least = min(least, to.distances[link.to].behind(link.upward))
	}
	return least
}

// nextHops returns the links by which the switch may forward to another, in the given memory.
func (sw *plannedSwitch) nextHops(to *plannedSwitch, links []switchLink) []switchLink {
	links = links[:0]
	distances := to.distances
	nearer := distances[sw.index].hops() - 1
	for _, link := range sw.links {
		neighbour := distances[link.to]
		if neighbour.hops() == nearer && (link.upward || neighbour.descends()) {
			links = append(links, link)
		}
	}
	return links
}
