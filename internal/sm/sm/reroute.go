package sm

import (
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/sm/subnet"
)

// rerouter brings a plan's distances and routes up to date after links have gone or returned.
type rerouter struct {
	*plan
	recabled []*plannedSwitch                // those on which a switch link has gone, come or turned
	relinked bool                            // a switch link has gone or returned
	ends     map[*plannedSwitch][]ib.PortNum // the ports whose end port has gone or returned

	// Scratch space.
	stale switchSet
	queue []*plannedSwitch
	next  []switchLink
}

// switchSet is a set of switches. Only one may have members at a time.
type switchSet []*plannedSwitch

func (s *switchSet) add(sw *plannedSwitch) {
	if !sw.listed {
		sw.listed = true
		*s = append(*s, sw)
	}
}

func (s *switchSet) clear() {
	for _, sw := range *s {
		sw.listed = false
	}
	*s = (*s)[:0]
}

func newRerouter(p *plan) *rerouter {
	return &rerouter{plan: p, ends: map[*plannedSwitch][]ib.PortNum{}}
}

// remove notes that a switch has gone.
func (r *rerouter) remove(n *subnet.Node) {
	sw := r.byGUID[n.Info.NodeGUID]
	sw.node = nil
	r.setLinks(sw, func(int) bool { return false })
}

// observe notes which links a switch has now. One that was away gets a new table.
func (r *rerouter) observe(n *subnet.Node, ports []*subnet.Port) {
	sw := r.byGUID[n.Info.NodeGUID]
	if sw.node == nil {
		sw.node = n
		sw.arrived = true
		n.LFT = emptyLFT(len(sw.lft))
	}
	r.setLinks(sw, func(num int) bool { return num == 0 || ports[num].Peer != nil })
}

// setLinks updates which of a switch's ports are up, and notes those that have changed.
func (r *rerouter) setLinks(sw *plannedSwitch, isUp func(num int) bool) {
	for num := range sw.ports {
		port := &sw.ports[num]
		if port.up == isUp(num) {
			continue
		}
		port.up = !port.up
		if port.to != nil {
			r.relinked = true
		} else if !slices.Contains(r.ends[sw], ib.PortNum(num)) {
			r.ends[sw] = append(r.ends[sw], ib.PortNum(num))
		}
	}
}

// reroute sets the routes that the noted changes affect, one destination switch at a time.
func (r *rerouter) reroute() {
	if r.relinked {
		r.recabled = r.listLinks(r.rank())
	}
	var unchanged []ib.PortNum
	for i := range r.switches {
		to := &r.switches[i]
		changed := r.ends[to]

		// End ports that have stayed need new routes only where the next hops have changed.
		if to.node != nil && r.relinked {
			r.remeasure(to)
			unchanged = unchanged[:0]
			for num, port := range to.ports {
				if port.lid != 0 && port.up && !slices.Contains(changed, ib.PortNum(num)) {
					unchanged = append(unchanged, ib.PortNum(num))
				}
			}
			for _, at := range r.stale {
				r.route(at, to, unchanged)
			}
			r.stale.clear()
		}

		// Those that have gone or returned need them on every switch.
		if changed != nil {
			for j := range r.switches {
				r.route(&r.switches[j], to, changed)
			}
		}
	}
}

// remeasure corrects the distances to a switch. It collects in stale the switches that may now have
// other next hops to it, and visits no others.
//
// Each distance follows from the neighbours', and only the right ones all agree. So it checks
// switches until none changes: after n rounds, the distances of up to n hops are right.
func (r *rerouter) remeasure(to *plannedSwitch) {
	if to.arrived {
		r.queue = r.measure(to, r.queue) // reroute sets its routes on every switch anyway
		return
	}
	r.queue = r.queue[:0]
	for _, sw := range r.recabled {
		r.enqueue(sw)
	}
	for i := 0; i != len(r.queue); i++ { // the queue grows
		at := r.queue[i]
		at.queued = false
		now := at.leastDistance(to)
		if now == to.distances[at.index] {
			continue
		}
		to.distances[at.index] = now
		for _, link := range at.links {
			r.enqueue(&r.switches[link.to])
		}
	}
}

func (r *rerouter) enqueue(sw *plannedSwitch) {
	r.stale.add(sw)
	if !sw.queued {
		sw.queued = true
		r.queue = append(r.queue, sw)
	}
}

// route sets one switch's routes to the end ports behind some ports of another.
func (r *rerouter) route(at, to *plannedSwitch, endPorts []ib.PortNum) {
	if at.node == nil {
		return
	}
	var allowed fabric.PortSet
	if at != to && to.node != nil {
		r.next = at.nextHops(to, r.next)
		for _, link := range r.next {
			allowed.Add(link.port)
		}
	}
	for _, num := range endPorts {
		end := to.ports[num]
		for lid := end.lid; lid <= end.lid|end.lmc.Mask(); lid++ {
			planned := ib.PortNum(at.lft[lid])
			switch {
			case !end.up:
				at.setRoute(lid, fabric.NoRoute)
			case at == to || allowed.Has(planned):
				at.setRoute(lid, planned)
			default:
				at.setRoute(lid, r.detour(at, lid))
			}
		}
	}
}

// detour picks one of the links in next. LIDs that shared a cable come in strides, and so do
// switches, so it hashes both to spread them evenly.
func (r *rerouter) detour(at *plannedSwitch, lid ib.LID) ib.PortNum {
	// Fibonacci hashing: multiples of 2^32 over the golden ratio fall evenly in any stride.
	const golden = 0x9e3779b9
	fraction := (uint32(lid) + uint32(at.index)) * golden
	return r.next[uint64(fraction)*uint64(len(r.next))>>32].port
}
