package sm

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// router works out one switch's linear forwarding table.
type router struct {
	*subnet.Node
	trunks  []trunk
	sources int // the adapters on its ports

	// For the switch that is being routed to:
	hops   int
	nearer []*trunk
	inflow []int // for each of that one's LIDs, the adapters whose way leads through this
}

// trunk is a cable to another switch.
type trunk struct {
	port ib.PortNum
	to   *router
	load int // the pairs of an adapter and a LID whose way it is on
}

// routeAll sends each LID along shortest paths. Among those, a switch picks the cable
// with the least load. Counting only the ways that really pass, and not the table's
// entries, keeps the upper levels of a fat tree balanced too.
func routeAll(s *subnet.Subnet) *plan {
	planned := newPlan(s)
	routers := make([]router, len(s.Switches))
	size := (max(1, len(s.ByLID)) + wire.LinearBlock - 1) / wire.LinearBlock * wire.LinearBlock
	for i, n := range s.Switches {
		r := &routers[i]
		r.Node, n.Linear = n, emptyTable(size)
		for _, p := range n.Ports {
			switch {
			case p.Peer == nil:
			case p.Peer.Node.Switch == nil:
				r.sources++
			default:
				r.trunks = append(r.trunks, trunk{port: p.Num, to: &routers[p.Peer.Node.Index]})
			}
		}
	}
	queue := make([]*router, 0, len(routers))
	for i := range routers {
		for j := range routers {
			routers[j].hops = unreached
		}
		reached := routers[i].search(queue)
		routers[i].attract(reached)
		for _, r := range reached {
			planned.switches[i].hops[r.Index] = hopCount(r.hops)
		}
	}
	for i, n := range s.Switches {
		planned.switches[i].table = slices.Clone(n.Linear)
	}
	return planned
}

const unreached = -1

// search returns the other switches, nearest first.
func (r *router) search(queue []*router) []*router {
	r.hops, queue = 0, append(queue, r)
	for i := 0; i != len(queue); i++ { // the queue grows
		at := queue[i]
		at.nearer = at.nearer[:0]
		for j := range at.trunks {
			switch t := &at.trunks[j]; {
			case t.to.hops == unreached:
				t.to.hops, queue = at.hops+1, append(queue, t.to)
			case t.to.hops < at.hops:
				at.nearer = append(at.nearer, t)
			}
		}
	}
	return queue
}

// attract routes the switch's own LID, and those of its adapters, from everywhere.
func (r *router) attract(all []*router) {
	var own, lids []ib.LID
	for _, p := range r.Ports {
		end, list := p.Peer, &lids
		if p.Num == 0 {
			end, list = p, &own
		} else if end == nil || end.Node.Switch != nil {
			continue
		}
		for i := 0; i < end.LIDs() && end.LID() != 0; i++ {
			lid := end.LID() + ib.LID(i)
			*list, r.Linear[lid] = append(*list, lid), byte(p.Num)
		}
	}
	for _, at := range all {
		at.inflow = append(at.inflow[:0], make([]int, len(lids))...)
	}
	for _, at := range slices.Backward(all[1:]) {
		for _, lid := range own {
			at.pass(lid, 0)
		}
		for i, lid := range lids {
			flow := at.sources + at.inflow[i]
			at.pass(lid, flow).inflow[i] += flow
		}
	}
}

// pass routes a LID that so many adapters send to through the switch, and returns the next.
func (r *router) pass(lid ib.LID, flow int) *router {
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
	r.Linear[lid] = byte(best.port)
	return best.to
}
