package service

// This file follows routes through the switches' tables.

import (
	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
)

// Route is the way that data packets take from one port to another.
type Route struct {
	// From and To are the places of the end ports. To is empty for a LID that no port has.
	From string `json:"from"`
	To   string `json:"to"`
	// LID is the destination's, or 0 on Ethernet.
	LID ib.LID `json:"lid"`
	// Hops has the links that the packets cross, in order.
	Hops    []Hop `json:"hops"`
	Arrives bool  `json:"arrives"`
	// End is the port that takes the packets or, unless they arrive, drops them. Why then says why.
	End string `json:"end"`
	Why string `json:"why,omitempty"`
}

// Hop is a link of a Route.
type Hop struct {
	// Out is the port that the packets leave by, and In the one that they come in by.
	Out  string `json:"out"`
	In   string `json:"in"`
	Rate string `json:"rate"`
	// Impaired reports whether the link has an impairment, so that it may lose them.
	Impaired bool `json:"impaired"`
}

// Route implements Service.
func (l *Local) Route(from, to string) (Route, error) {
	return query(l, func() (Route, error) {
		j, err := l.Cluster.Follow(from, to)
		if err != nil {
			return Route{}, err
		}
		r := Route{
			From: j.From.String(), LID: j.LID, Hops: []Hop{}, Arrives: j.Why == "", End: j.End.String(), Why: j.Why,
		}
		if j.To != nil {
			r.To = j.To.String()
		}
		for _, out := range j.Route {
			r.Hops = append(r.Hops, Hop{
				Out: out.String(), In: out.Peer().String(), Rate: out.Rate().String(), Impaired: out.Impaired(),
			})
		}
		return r, nil
	})
}

// CheckRoutes implements Service.
func (l *Local) CheckRoutes() (cluster.RouteCheck, error) {
	if err := l.do(func() error { return nil }); err != nil {
		return cluster.RouteCheck{}, err
	}
	return l.Cluster.CheckRoutes()
}
