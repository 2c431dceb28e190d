package render

// This file finds the links that a description's faults have down or degraded from the start.

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/ib"
)

// condition is how a link is. The worse is the greater.
type condition int

const (
	healthy condition = iota
	degraded
	down
)

// String is also the condition's class in a picture.
func (c condition) String() string { return [...]string{"healthy", "degraded", "down"}[c] }

// mark shows a condition without colour.
func (c condition) mark() string { return [...]string{"", "▼ ", "✕ "}[c] }

// conditions has the faults of a fabric by the places that they name.
type conditions struct {
	places map[*topology.Node]string
	faults map[string][]fault.Fault
}

func conditionsOf(f *topology.Fabric) conditions {
	c := conditions{places: f.Places(), faults: map[string][]fault.Fault{}}
	for _, each := range f.Faults {
		places, _ := hostlist.Expand(each.Place) // a place that does not exist marks nothing
		for _, place := range places {
			if each.After == 0 {
				c.faults[place] = append(c.faults[place], each)
			}
		}
	}
	return c
}

// of returns a cable's condition, and that in words.
func (c conditions) of(cable topology.Cable) (condition, string) {
	rate := cable.Rate()
	for _, end := range cable {
		place := ""
		for part := range strings.SplitSeq(fmt.Sprint(c.places[end.Node], "/", end.Port), "/") {
			place = strings.TrimPrefix(place+"/"+part, "/")
			for _, f := range c.faults[place] {
				if takesDown(f.Action) {
					return down, "down"
				}
				rate = trained(rate, f)
			}
		}
	}
	if rate != cable.Rate() {
		return degraded, fmt.Sprintf("%v (could be %v)", rate, cable.Rate())
	}
	return healthy, rate.String()
}

func takesDown(a fault.Action) bool {
	return a == fault.LinkDown || a == fault.SwitchDown || a == fault.Disable
}

// trained returns the rate that a fault leaves of another.
func trained(rate ib.Rate, f fault.Fault) ib.Rate {
	rate.Width = cmp.Or(f.Impairment.Width, rate.Width)
	if f.Impairment.Speed != 0 {
		rate.Speed = f.Impairment.Speed.Best()
	}
	return rate
}
