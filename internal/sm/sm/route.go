package sm

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// switchRouter works out one switch's linear forwarding table.
type switchRouter struct {
	*subnet.Node
	links   []switchLink
	sources int // the adapters on its ports

	// For the switch that is being routed to:
	hops   int
	nearer []*switchLink
	inflow []int // for each of that one's LIDs, the adapters whose way leads through this
}

// switchLink is a cable to another switch.
type switchLink struct {
	port ib.PortNum
	to   *switchRouter
	load int // the pairs of an adapter and a LID whose way it is on
}

// routeAll sends each LID along shortest paths. Among those, a switch picks the cable
// with the least load. Counting only the ways that really pass, and not the table's
// entries, keeps the upper levels of a fat tree balanced too.
func routeAll(s *subnet.Subnet) *plan {
	planned := newPlan(s)
	routers := make([]switchRouter, len(s.Switches))
	size := (max(1, len(s.ByLID)) + wire.LinearBlock - 1) / wire.LinearBlock * wire.LinearBlock
	for i, n := range s.Switches {
		r := &routers[i]
		r.Node, n.LFT = n, emptyLFT(size)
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

// measureHops returns the other switches, nearest first.
func (r *switchRouter) measureHops(queue []*switchRouter) []*switchRouter {
	r.hops, queue = 0, append(queue, r)
	for i := 0; i != len(queue); i++ { // the queue grows
		at := queue[i]
		at.nearer = at.nearer[:0]
		for j := range at.links {
			switch t := &at.links[j]; {
			case t.to.hops == unreached:
				t.to.hops, queue = at.hops+1, append(queue, t.to)
			case t.to.hops < at.hops:
				at.nearer = append(at.nearer, t)
			}
		}
	}
	return queue
}

// routeToHere routes the switch's own LID, and those of its adapters, from everywhere.
func (r *switchRouter) routeToHere(all []*switchRouter) {
	var own, lids []ib.LID
	for _, p := range r.Ports {
		end, list := p.Peer, &lids
		if p.Num == 0 {
			end, list = p, &own
		} else if end == nil || end.Node.Switch != nil {
			continue
		}
		for i := 0; i < end.NumLIDs() && end.LID() != 0; i++ {
			lid := end.LID() + ib.LID(i)
			*list, r.LFT[lid] = append(*list, lid), byte(p.Num)
		}
	}
	for _, at := range all {
		at.inflow = append(at.inflow[:0], make([]int, len(lids))...)
	}
	for _, at := range slices.Backward(all[1:]) {
		for _, lid := range own {
			at.forward(lid, 0)
		}
		for i, lid := range lids {
			flow := at.sources + at.inflow[i]
			at.forward(lid, flow).inflow[i] += flow
		}
	}
}

// forward routes a LID that so many adapters send to through the switch, and returns the next.
func (r *switchRouter) forward(lid ib.LID, flow int) *switchRouter {
	best := r.nearer[0]
	if flow == 0 {
		best = r.nearer[int(lid)%len(r.nearer)]
	} else {
		for _, t := range r.nearer[1:] {
			if t.load < best.load {
				best = t
			}
		}
	}
	best.load += flow
	r.LFT[lid] = byte(best.port)
	return best.to
}
