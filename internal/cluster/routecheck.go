package cluster

// This file checks the routes of every subnet, and names what it finds.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/routecheck"
	"github.com/verbena-ib/verbena/internal/wire"
)

// busiestLinks is how many links a RouteCheck lists.
const busiestLinks = 10

// RouteCheck is the outcome of following the routes between all cabled InfiniBand ports of adapters.
type RouteCheck struct {
	Ports int `json:"ports"`
	// Pairs counts the ordered pairs of ports that the cabling connects.
	Pairs            int `json:"pairs"`
	UnreachablePairs int `json:"unreachable_pairs"`
	// Unreachable has the ports that some cannot reach, the worst first.
	Unreachable []UnreachablePort `json:"unreachable"`
	// CreditLoops has a loop for each set of lanes that can deadlock. Each lane waits for the next.
	CreditLoops [][]Lane `json:"credit_loops"`
	// LongestRoute is in links.
	LongestRoute int `json:"longest_route"`
	// Busiest has the links between switches that most routes take, and MeanRoutes the mean of all.
	Busiest    []LinkLoad `json:"busiest_links"`
	MeanRoutes float64    `json:"mean_routes"`
	// Notes say what was assumed of the pairs' SLs, where that matters.
	Notes []string `json:"notes"`
}

// UnreachablePort is a port that some others cannot reach.
type UnreachablePort struct {
	Place string `json:"place"`
	// Sources counts those others. It leaves out the inactive ones, unless this port is inactive.
	Sources int `json:"sources"`
	// From is one of them, whose route ends at the port End. Both are empty if this port is inactive.
	From string `json:"from,omitempty"`
	End  string `json:"end,omitempty"`
	Why  string `json:"why"`
}

// Lane is a VL of one direction of a link.
type Lane struct {
	Out string  `json:"out"`
	In  string  `json:"in"`
	VL  wire.VL `json:"vl"`
}

// LinkLoad is how many routes, each from a port to a LID, take one direction of a link.
type LinkLoad struct {
	Out    string `json:"out"`
	In     string `json:"in"`
	Routes int    `json:"routes"`
}

// HasFindings reports whether a pair is unreachable or there is a credit loop.
func (r *RouteCheck) HasFindings() bool { return r.UnreachablePairs > 0 || len(r.CreditLoops) > 0 }

// checkedSubnet is a subnet whose routes are being checked.
type checkedSubnet struct {
	*subnet
	adapters []*fabric.Port
	tables   *routecheck.Tables
}

// CheckRoutes checks the switches' tables as they are now. It takes the Loop itself, and holds it
// only to copy them, to ask for SLs and to explain its findings.
func (c *Cluster) CheckRoutes() (RouteCheck, error) {
	var subnets []*checkedSubnet
	c.Net.Do(func() { subnets = c.copySubnets() })
	if subnets == nil {
		return RouteCheck{}, errors.New("no InfiniBand adapter has a cable, so there are no routes to check")
	}
	r := RouteCheck{Unreachable: []UnreachablePort{}, CreditLoops: [][]Lane{}, Notes: []string{}}
	var loads []routecheck.Load
	for _, s := range subnets {
		result := s.tables.Check(nil)
		if result.LinksLoop || s.tables.DropsAnSL() {
			sls, note := c.askForSLs(s)
			if note != "" {
				r.Notes = append(r.Notes, note)
			}
			if sls != nil {
				result = s.tables.Check(sls)
			}
		}
		c.Net.Do(func() { r.add(len(s.adapters), &result) })
		loads = append(loads, result.Loads...)
	}
	slices.SortStableFunc(r.Unreachable, func(a, b UnreachablePort) int { return cmp.Compare(b.Sources, a.Sources) })
	r.setLoads(loads)
	return r, nil
}

// copySubnets copies the tables of each InfiniBand subnet that has adapters.
func (c *Cluster) copySubnets() (all []*checkedSubnet) {
	copies := map[*subnet]*checkedSubnet{}
	for _, p := range c.adapterPorts() {
		s := c.subnets[p]
		if s == nil || p.IsEthernet() {
			continue
		}
		if copies[s] == nil {
			copies[s] = &checkedSubnet{subnet: s}
			all = append(all, copies[s])
		}
		copies[s].adapters = append(copies[s].adapters, p)
	}
	for _, s := range all {
		s.tables = routecheck.Copy(s.adapters)
	}
	return all
}

// add adds what was found among a subnet's ports.
func (r *RouteCheck) add(ports int, result *routecheck.Result) {
	active := ports - len(result.Inactive)
	r.Ports += ports
	r.Pairs += ports * (ports - 1)
	r.UnreachablePairs += ports*(ports-1) - active*(active-1)
	r.LongestRoute = max(r.LongestRoute, result.Longest)
	for _, p := range result.Inactive {
		if ports > 1 {
			why := cmp.Or(p.WhyBlocked(nil, 0), "the port has no LID")
			r.Unreachable = append(r.Unreachable, UnreachablePort{Place: p.String(), Sources: ports - 1, Why: why})
		}
	}
	for _, u := range result.Unreached {
		r.UnreachablePairs += u.Sources
		r.Unreachable = append(r.Unreachable, explain(u))
	}
	for _, loop := range result.Loops {
		var lanes []Lane
		for _, channel := range loop {
			lanes = append(lanes, Lane{Out: channel.Out.String(), In: channel.In.String(), VL: channel.VL})
		}
		r.CreditLoops = append(r.CreditLoops, lanes)
	}
}

// explain follows one of the routes that fail.
func explain(u routecheck.Unreached) UnreachablePort {
	walk := u.From.FollowLID(u.LID, u.SL)
	switch {
	case walk.Why != "":
	case walk.End != u.To:
		walk.Why = fmt.Sprintf("this port has LID %d too", u.LID)
	default:
		walk.Why = "the route was mended during the check"
	}
	return UnreachablePort{
		Place: u.To.String(), Sources: u.Sources, From: u.From.String(), End: walk.End.String(), Why: walk.Why,
	}
}

func (r *RouteCheck) setLoads(loads []routecheck.Load) {
	slices.SortStableFunc(loads, func(a, b routecheck.Load) int { return cmp.Compare(b.Routes, a.Routes) })
	r.Busiest = []LinkLoad{}
	total := 0
	for i, load := range loads {
		total += load.Routes
		if i < busiestLinks && load.Routes > 0 {
			r.Busiest = append(r.Busiest, LinkLoad{Out: load.Out.String(), In: load.In.String(), Routes: load.Routes})
		}
	}
	r.MeanRoutes = float64(total) / float64(max(1, len(loads)))
}
