package sm

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
	"github.com/verbena-ib/verbena/internal/wire"
)

// router computes all of a plan's routes.
type router struct {
	*plan
	sources []int   // by switch: the adapters on its ports
	loads   [][]int // by switch and port: how many paths, each from an adapter to a LID, leave by it

	// Scratch space.
	inflow []int // by switch and LID of the destination: how many sources other switches forward there
	next   []switchLink
}

// routeAll computes every switch's LFT, and returns the plan for later light sweeps.
//
// It sends each LID along the shortest paths that updown.go allows, and among those a switch picks
// the link with the least load. Unlike opensm's minhop, it counts only the paths that really pass,
// and not the table's entries, which keeps the upper levels of a fat tree balanced too.
func routeAll(s *subnet.Subnet) *plan {
	r := router{plan: newPlan(s)}
	r.sortByCentrality()
	r.listLinks(r.rank())
	blocks := (max(1, len(s.ByLID)) + wire.LinearBlock - 1) / wire.LinearBlock
	for i, n := range s.Switches {
		r.switches[i].lft = emptyLFT(blocks * wire.LinearBlock)
		r.sources = append(r.sources, r.switches[i].adapters())
		r.loads = append(r.loads, make([]int, len(n.Ports)))
	}
	var reached []*plannedSwitch
	for i := range r.switches {
		reached = r.measure(&r.switches[i], reached)
		r.routeTo(&r.switches[i], reached[1:])
	}
	for i, n := range s.Switches {
		n.LFT = slices.Clone(r.switches[i].lft)
		r.switches[i].setUpstream()
	}
	return r.plan
}

// routeTo routes a switch's own LIDs, and those of its adapters, from the other switches, of which
// the nearest are first.
func (r *router) routeTo(to *plannedSwitch, others []*plannedSwitch) {
	ownLIDs := to.routeLocally(nil, 0)
	var adapterLIDs []ib.LID
	for num := 1; num < len(to.ports); num++ {
		adapterLIDs = to.routeLocally(adapterLIDs, ib.PortNum(num))
	}
	count := len(adapterLIDs)
	r.inflow = append(r.inflow[:0], make([]int, count*len(r.switches))...)

	// The farthest switches go first, so that each knows its inflow when its turn comes.
	for _, at := range slices.Backward(others) {
		r.next = at.nextHops(to, r.next)
		for _, lid := range ownLIDs {
			r.forward(at, lid, 0)
		}
		for i, lid := range adapterLIDs {
			flow := r.sources[at.index] + r.inflow[at.index*count+i]
			link := r.forward(at, lid, flow)
			r.inflow[int(link.to)*count+i] += flow
		}
	}
}

// routeLocally routes the LIDs of the end port, if any, behind one of the switch's ports, and
// appends them to lids.
func (sw *plannedSwitch) routeLocally(lids []ib.LID, out ib.PortNum) []ib.LID {
	end := sw.ports[out]
	if end.lid == 0 {
		return lids
	}
	for lid := end.lid; lid <= end.lid|end.lmc.Mask(); lid++ {
		sw.lft[lid] = byte(out)
		lids = append(lids, lid)
	}
	return lids
}

// forward chooses one of the links in next for a LID. The flow is how many adapters reach the LID
// through the switch.
func (r *router) forward(at *plannedSwitch, lid ib.LID, flow int) switchLink {
	best := r.next[0]
	if flow == 0 {
		best = r.next[int(lid)%len(r.next)]
	} else {
		loads := r.loads[at.index]
		least := loads[best.port]
		for _, link := range r.next[1:] {
			if load := loads[link.port]; load < least {
				best, least = link, load
			}
		}
		loads[best.port] += flow
	}
	at.lft[lid] = byte(best.port)
	return best
}
