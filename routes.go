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
