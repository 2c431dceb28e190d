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
	recabled []*plannedSwitch                // those that have lost or gained a switch link
	ends     map[*plannedSwitch][]ib.PortNum // the ports whose end port has gone or returned

	// Scratch space.
	stale  switchSet
	queue  []*plannedSwitch
	moved  []*plannedSwitch // those whose distance has changed
	nearer []ib.PortNum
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
	recabled := false
	for num := range sw.ports {
		port := &sw.ports[num]
		if port.up == isUp(num) {
			continue
		}
		port.up = !port.up
		if port.to != nil {
			recabled = true
		} else if !slices.Contains(r.ends[sw], ib.PortNum(num)) {
			r.ends[sw] = append(r.ends[sw], ib.PortNum(num))
		}
	}
	if recabled {
		r.recabled = append(r.recabled, sw)
	}
}

// reroute sets the routes that the noted changes affect, one destination switch at a time.
func (r *rerouter) reroute() {
	var unchanged []ib.PortNum
	for i := range r.switches {
		to := &r.switches[i]
		changed := r.ends[to]

		// End ports that have stayed need new routes only where the shortest paths have changed.
		if to.node != nil && len(r.recabled) > 0 {
			r.measure(to)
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

// measure corrects the distances to a switch. It collects in stale the switches that may now
// have other shortest paths to it, and visits no others.
func (r *rerouter) measure(to *plannedSwitch) {
	r.moved = r.moved[:0]
	if to.arrived {
		for i := range to.hops {
			to.hops[i] = unreachable
		}
		to.hops[to.index] = 0
		r.queue = append(r.queue[:0], to)
	} else {
		r.forgetDistances(to)
		r.queue = append(r.queue[:0], r.recabled...)
		r.queue = append(r.queue, r.moved...)
	}
	r.shortenDistances(to)
	for _, sw := range r.recabled {
		r.stale.add(sw)
	}
	for _, sw := range r.moved {
		r.stale.add(sw)
		for _, port := range sw.ports {
			if port.isSwitchLink() {
				r.stale.add(port.to)
			}
		}
	}
}

// forgetDistances marks as unreachable each switch that has no nearer neighbour left.
// After that, no distance is too short.
func (r *rerouter) forgetDistances(to *plannedSwitch) {
	r.queue = append(r.queue[:0], r.recabled...)
	for i := 0; i != len(r.queue); i++ { // the queue grows
		at := r.queue[i]
		old := to.hops[at.index]
		if at == to || old == unreachable || at.leastHops(to) < old {
			continue
		}
		to.hops[at.index] = unreachable
		r.moved = append(r.moved, at)
		for _, port := range at.ports {
			if port.isSwitchLink() && to.hops[port.to.index] == old+1 {
				r.queue = append(r.queue, port.to)
			}
		}
	}
}

// shortenDistances spreads shorter distances to and from the switches in the queue.
func (r *rerouter) shortenDistances(to *plannedSwitch) {
	shorten := func(at *plannedSwitch, neighbourHops hopCount) bool {
		if int(neighbourHops)+1 >= int(to.hops[at.index]) {
			return false
		}
		to.hops[at.index] = neighbourHops + 1
		r.moved = append(r.moved, at)
		return true
	}
	for _, at := range r.queue {
		shorten(at, at.leastHops(to))
	}
	for i := 0; i != len(r.queue); i++ { // the queue grows
		at := r.queue[i]
		for _, port := range at.ports {
			if port.isSwitchLink() && shorten(port.to, to.hops[at.index]) {
				r.queue = append(r.queue, port.to)
			}
		}
	}
}

// leastHops returns the distance to a switch from the nearest of this one's neighbours.
func (sw *plannedSwitch) leastHops(to *plannedSwitch) hopCount {
	least := unreachable
	for _, port := range sw.ports {
		if port.isSwitchLink() {
			least = min(least, to.hops[port.to.index])
		}
	}
	return least
}

// leadsNearer reports whether a port of the switch is on a shortest path to another.
func (sw *plannedSwitch) leadsNearer(num ib.PortNum, to *plannedSwitch) bool {
	port := sw.ports[num]
	return port.isSwitchLink() && to.hops[port.to.index] < to.hops[sw.index]
}

// route sets one switch's routes to the end ports behind some ports of another.
func (r *rerouter) route(at, to *plannedSwitch, endPorts []ib.PortNum) {
	if at.node == nil {
		return
	}
	r.nearer = r.nearer[:0]
	for _, num := range endPorts {
		end := to.ports[num]
		for lid := end.lid; lid <= end.lid|end.lmc.Mask(); lid++ {
			planned := ib.PortNum(at.lft[lid])
			switch {
			case !end.up:
				at.setRoute(lid, fabric.NoRoute)
			case at == to || at.leadsNearer(planned, to):
				at.setRoute(lid, planned)
			default:
				at.setRoute(lid, r.detour(at, to, lid))
			}
		}
	}
}

// detour picks one of the shortest paths. LIDs that shared a cable come in strides, and so do
// switches, so it hashes both to spread them evenly.
func (r *rerouter) detour(at, to *plannedSwitch, lid ib.LID) ib.PortNum {
	if len(r.nearer) == 0 {
		for num := range at.ports {
			if at.leadsNearer(ib.PortNum(num), to) {
				r.nearer = append(r.nearer, ib.PortNum(num))
			}
		}
	}
	// Fibonacci hashing: multiples of 2^32 over the golden ratio fall evenly in any stride.
	const golden = 0x9e3779b9
	fraction := (uint32(lid) + uint32(at.index)) * golden
	return r.nearer[uint64(fraction)*uint64(len(r.nearer))>>32]
}
