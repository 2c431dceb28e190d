package verbena

// This file has the methods that read the switches' forwarding tables.

import "github.com/verbena-ib/verbena/verbs"

// Route is the way that data packets take from one port to another.
type Route struct {
	// From and To are the places of the end ports. To is empty for a LID that no port has.
	From, To string
	// LID is the destination's, or 0 on Ethernet.
	LID verbs.LID
	// Hops has the links that the packets cross, in order.
	Hops    []Hop
	Arrives bool
	// End is the port that takes the packets or, unless they arrive, drops them. Why then says why.
	End, Why string
}

// Hop is a link of a [Route]: the port that packets leave by, and the one that they come in by.
type Hop struct{ Out, In string }

// Route follows the switches' tables from one place to another, as packets of SL 0 would, and sends
// nothing. The second place may be a LID that no port has. Of a host's ports it takes the first that
// the cabling connects to the other place, and prefers those that are Active.
func (f *Fabric) Route(from, to string) (Route, error) {
	r, err := f.running().Route(from, to)
	route := Route{From: r.From, To: r.To, LID: verbs.LID(r.LID), Arrives: r.Arrives, End: r.End, Why: r.Why}
	for _, hop := range r.Hops {
		route.Hops = append(route.Hops, Hop{Out: hop.Out, In: hop.In})
	}
	return route, err
}

// RouteCheck is what `verbena check --routes` prints.
type RouteCheck struct {
	// Pairs counts the ordered pairs of adapters' InfiniBand ports that the cabling connects.
	Pairs, UnreachablePairs int
	// Unreachable has the ports that some cannot reach, the worst first. [Fabric.Route] says why.
	Unreachable []string
	// CreditLoops has a loop for each set of lanes that can deadlock. Each lane waits for the next.
	CreditLoops [][]Lane
	// Busiest has the ten links between switches that most routes take.
	Busiest []LinkLoad
	// Notes say what was assumed of the pairs' SLs, where that matters.
	Notes []string
}

// Lane is a virtual lane of one direction of a link.
type Lane struct {
	Hop
	VL uint8
}

// LinkLoad is how many routes, each from a port to a LID, take one direction of a link.
type LinkLoad struct {
	Hop
	Routes int
}

// CheckRoutes follows the routes between all InfiniBand ports of adapters. What it finds is no error.
func (f *Fabric) CheckRoutes() (RouteCheck, error) {
	r, err := f.running().CheckRoutes()
	check := RouteCheck{Pairs: r.Pairs, UnreachablePairs: r.UnreachablePairs, Notes: r.Notes}
	for _, port := range r.Unreachable {
		check.Unreachable = append(check.Unreachable, port.Place)
	}
	for _, loop := range r.CreditLoops {
		var lanes []Lane
		for _, lane := range loop {
			lanes = append(lanes, Lane{Hop: Hop{Out: lane.Out, In: lane.In}, VL: uint8(lane.VL)})
		}
		check.CreditLoops = append(check.CreditLoops, lanes)
	}
	for _, link := range r.Busiest {
		check.Busiest = append(check.Busiest, LinkLoad{Hop: Hop{Out: link.Out, In: link.In}, Routes: link.Routes})
	}
	return check, err
}
