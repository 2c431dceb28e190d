package render

// This file finds the links that a description's faults have down or degraded from the start.

import (
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/topology"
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

// conditions knows how each cable of a fabric starts.
type conditions struct {
	faults map[topology.Cable][]fault.Fault
	rates  map[topology.End]ib.Rate
}

func conditionsOf(f *topology.Fabric) conditions {
	return conditions{faults: f.InitialFaults(), rates: f.ActiveRates()}
}

// of returns a cable's condition, and that in words. Its ends may be in either order.
func (c conditions) of(cable topology.Cable) (condition, string) {
	for _, f := range slices.Concat(c.faults[cable], c.faults[topology.Cable{cable[1], cable[0]}]) {
		if takesDown(f.Action) {
			return down, "down"
		}
	}
	rate := c.rates[cable[0]]
	if rate != cable.Rate() {
		return degraded, fmt.Sprintf("%v (could be %v)", rate, cable.Rate())
	}
	return healthy, rate.String()
}

func takesDown(a fault.Action) bool {
	return a == fault.LinkDown || a == fault.SwitchDown || a == fault.Disable || a == fault.HostDown
}
