package sm

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// switchRouter holds what routing needs to know of one switch.
type switchRouter struct {
	*subnet.Node
	links   []switchLink
	sources int // the adapters on its ports

	// These are about the destination, the switch that is being routed to.
	hops   int
	nearer []*switchLink // the links that lie on a shortest path to it
	inflow []int         // for each of its adapters' LIDs, how many sources other switches forward here
}

// switchLink is one direction of a link between switches.
type switchLink struct {
	port ib.PortNum
	to   *switchRouter
	load int // how many paths, each from an adapter to a LID, use it
}

// routeAll computes every switch's LFT, and returns the plan for later light sweeps.
//
// Like opensm's minhop, it sends each LID along shortest paths, and among those a switch picks the
// link with the least load. It counts only the paths that really pass, and not the table's
// entries, which keeps the upper levels of a fat tree balanced too.
func routeAll(s *subnet.Subnet) *plan {
	planned := newPlan(s)
	routers := make([]switchRouter, len(s.Switches))
	blocks := (max(1, len(s.ByLID)) + wire.LinearBlock - 1) / wire.LinearBlock
	for i, n := range s.Switches {
		r := &routers[i]
		r.Node = n
		n.LFT = emptyLFT(blocks * wire.LinearBlock)
		for _, p := range n.Ports {
			switch {
			case p.Peer == nil:
			case p.Peer.Node.Switch == nil:
				r.sources++
			default:
				r.links = append(r.links, switchLink{port: p.Num, to: &routers[p.Peer.Node.Index]})
			}
		}
	}
	queue := make([]*switchRouter, 0, len(routers))
	for i := range routers {
		for j := range routers {
			routers[j].hops = unreached
		}
		reached := routers[i].measureHops(queue)
		routers[i].routeToHere(reached)
		for _, r := range reached {
			planned.switches[i].hops[r.Index] = hopCount(r.hops)
		}
	}
	for i, n := range s.Switches {
		planned.switches[i].lft = slices.Clone(n.LFT)
	}
	return planned
}

const unreached = -1

// measureHops makes r the destination: by a breadth-first search, it sets hops and nearer in all
// the switches that it reaches. It returns those, nearest first, in the given queue's memory.
func (r *switchRouter) measureHops(queue []*switchRouter) []*switchRouter {
	r.hops = 0
	queue = append(queue, r)
	for i := 0; i != len(queue); i++ { // the queue grows
		at := queue[i]
		at.nearer = at.nearer[:0]
		for j := range at.links {
			link := &at.links[j]
			switch {
			case link.to.hops == unreached:
				link.to.hops = at.hops + 1
				queue = append(queue, link.to)
			case link.to.hops < at.hops:
				at.nearer = append(at.nearer, link)
			}
		}
	}
	return queue
}

// routeToHere routes the switch's own LIDs, and those of its adapters, from all the switches that
// measureHops has returned.
func (r *switchRouter) routeToHere(all []*switchRouter) {
	ownLIDs := r.routeLocally(nil, r.Ports[0], 0)
	var adapterLIDs []ib.LID
	for _, p := range r.Ports[1:] {
		if p.Peer != nil && p.Peer.Node.Switch == nil {
			adapterLIDs = r.routeLocally(adapterLIDs, p.Peer, p.Num)
		}
	}
	for _, at := range all {
		at.inflow = append(at.inflow[:0], make([]int, len(adapterLIDs))...)
	}
	// The farthest switches go first, so that each knows its inflow when its turn comes.
	for _, at := range slices.Backward(all[1:]) {
		for _, lid := range ownLIDs {
			at.forward(lid, 0)
		}
		for i, lid := range adapterLIDs {
			flow := at.sources + at.inflow[i]
			next := at.forward(lid, flow)
			next.inflow[i] += flow
		}
	}
}

// routeLocally routes an end port's LIDs out of one of the switch's ports, and appends them to lids.
func (r *switchRouter) routeLocally(lids []ib.LID, end *subnet.Port, out ib.PortNum) []ib.LID {
	if end.LID() == 0 {
		return lids
	}
	for i := range end.NumLIDs() {
		lid := end.LID() + ib.LID(i)
		r.LFT[lid] = byte(out)
		lids = append(lids, lid)
	}
	return lids
}

// forward chooses the switch's link for a LID, and returns the next switch. The flow is how many
// adapters reach the LID through this switch.
func (r *switchRouter) forward(lid ib.LID, flow int) *switchRouter {
	best := r.nearer[0]
	if flow == 0 {
		best = r.nearer[int(lid)%len(r.nearer)]
	} else {
		for _, link := range r.nearer[1:] {
			if link.load < best.load {
				best = link
			}
		}
	}
	best.load += flow
	r.LFT[lid] = byte(best.port)
	return best.to
}
