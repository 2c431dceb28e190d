package routecheck

// This file follows every route.

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// NoPath stands for the SL of a pair that the subnet administrator has no path for. Its route is
// followed with SL 0, but carries nothing, and so is part of no credit loop.
const NoPath ib.SL = 0xff

// SLs has, for some end ports, the SL that they use for each LID. Other ports use SL 0.
type SLs map[*fabric.Port][]ib.SL

// Result is what a check has found.
type Result struct {
	// Inactive has the end ports that can reach none, for want of a LID or an Active link.
	Inactive []*fabric.Port
	// Unreached has the other end ports that some cannot reach.
	Unreached []Unreached
	// Loops has one credit loop for each set of channels that all wait for each other.
	Loops [][]Channel
	// LinksLoop reports whether there would be a credit loop if all lanes were one. If not, no
	// choice of SLs can make one.
	LinksLoop bool
	// Loads has both directions of each working link between switches.
	Loads []Load
	// Longest is the most links on any route that arrives.
	Longest int
}

// Unreached is an end port that some others cannot reach at all of its LIDs.
type Unreached struct {
	To      *fabric.Port
	Sources int
	// From, LID and SL are those of one route that fails.
	From *fabric.Port
	LID  ib.LID
	SL   ib.SL
}

// Channel is a VL of one direction of a link, which has credits of its own.
type Channel struct {
	Out, In *fabric.Port
	VL      wire.VL
}

// Load is how many routes, each from an end port to a LID, take one direction of a link.
type Load struct {
	Out, In *fabric.Port
	Routes  int
}

// sourceGroup is some end ports whose packets all take the same routes and lanes.
type sourceGroup struct {
	ports []*port
	sls   []ib.SL // by LID, or nil
}

// step is the part of a route that leaves a switch.
type step struct {
	out *port
	vl  wire.VL
}

// checker is the state of a check.
type checker struct {
	Result
	loads []int // by port
	waits waitGraph
	route []step // the last that was followed
}

// Check follows the route from each end port to each LID of the others.
func (t *Tables) Check(sls SLs) Result {
	c := checker{loads: make([]int, len(t.ports)), waits: newWaitGraph(t.ports)}
	groups := t.groupSources(sls)
	for _, to := range t.ends {
		if to.isActive() {
			c.checkRoutesTo(to, groups)
		} else {
			c.Inactive = append(c.Inactive, to.real)
		}
	}
	for _, p := range t.ports {
		if p.joinsSwitches() {
			c.Loads = append(c.Loads, Load{Out: p.real, In: p.peer.real, Routes: c.loads[p.index]})
		}
	}
	c.LinksLoop = c.waits.withOneLane().loops() != nil
	if c.LinksLoop {
		c.Loops = c.waits.loops()
	}
	return c.Result
}

// groupSources sorts the active end ports into groups, so that one route stands for a leaf's.
func (t *Tables) groupSources(sls SLs) (groups []sourceGroup) {
	type likeness struct {
		node       *node
		alone      *port
		lanes, sls string
	}
	indexes := map[likeness]int{}
	for _, p := range t.ends {
		if !p.isActive() {
			continue
		}
		like := likeness{alone: p}
		if p.node == nil && p.peer.node != nil {
			like = likeness{node: p.peer.node, lanes: bytesOf(p.firstLanes()), sls: bytesOf(sls[p.real])}
		}
		if _, known := indexes[like]; !known {
			indexes[like] = len(groups)
			groups = append(groups, sourceGroup{sls: sls[p.real]})
		}
		g := &groups[indexes[like]]
		g.ports = append(g.ports, p)
	}
	return groups
}

// firstLanes returns all the SL-to-VL tables that an adapter's packets meet up to their second link.
func (p *port) firstLanes() (lanes []wire.VL) {
	lanes = append(lanes, p.table(0)[:]...)
	for _, out := range p.peer.node.ports {
		if out.lanes != nil {
			lanes = append(lanes, out.table(p.peer.num)[:]...)
		}
	}
	return lanes
}

func bytesOf[T ~uint8](values []T) string {
	b := make([]byte, len(values))
	for i, v := range values {
		b[i] = byte(v)
	}
	return string(b)
}

func (c *checker) checkRoutesTo(to *port, groups []sourceGroup) {
	unreached := Unreached{To: to.real}
	for i := range groups {
		g := &groups[i]
		from, count := g.without(to)
		if count == 0 {
			continue
		}
		fails := false
		for lid := to.lid; lid <= to.lid|to.lmc.Mask(); lid++ {
			sl, isUsed := g.slFor(lid)
			if c.follow(from, to, lid, sl) {
				c.record(count, isUsed)
				continue
			}
			fails = true
			if unreached.From == nil {
				unreached = Unreached{To: to.real, From: from.real, LID: lid, SL: sl}
			}
		}
		if fails {
			unreached.Sources += count
		}
	}
	if unreached.Sources > 0 {
		c.Unreached = append(c.Unreached, unreached)
	}
}

// without returns one of the group's ports other than a destination, and how many there are.
func (g *sourceGroup) without(to *port) (from *port, count int) {
	first := g.ports[0]
	switch {
	case first == to:
		return g.ports[len(g.ports)-1], len(g.ports) - 1
	case len(g.ports) == 1 || to.peer == nil || to.peer.node != first.peer.node:
		return first, len(g.ports)
	}
	for _, p := range g.ports {
		if p != to {
			count++
		}
	}
	return first, count
}

func (g *sourceGroup) slFor(lid ib.LID) (sl ib.SL, isUsed bool) {
	switch {
	case g.sls == nil:
		return 0, true
	case int(lid) >= len(g.sls) || g.sls[lid] == NoPath:
		return 0, false
	}
	return g.sls[lid], true
}

// follow leaves a route in c.route, and reports whether it arrives.
func (c *checker) follow(from, to *port, lid ib.LID, sl ib.SL) bool {
	c.route = c.route[:0]
	in := from
	if from.node == nil {
		if from.table(0)[sl] == wire.ManagementVL {
			return false
		}
		in = from.peer
	}
	for in.node != nil && len(c.route) < fabric.MaxSwitches {
		out := in.node.egress(lid)
		if out == nil || out == in || out.lanes == nil {
			return false
		}
		vl := out.table(in.num)[sl]
		if vl == wire.ManagementVL {
			return false
		}
		if out.num == 0 {
			return out == to
		}
		c.route = append(c.route, step{out: out, vl: vl})
		in = out.peer
	}
	return in == to
}

// record counts c.route for some sources and, if it is used, notes what its channels wait for.
func (c *checker) record(sources int, isUsed bool) {
	c.Longest = max(c.Longest, 1+len(c.route))
	for i, s := range c.route {
		c.loads[s.out.index] += sources
		if i > 0 && isUsed {
			c.waits.add(c.route[i-1], s)
		}
	}
}
