package topology

// This file tells what a description's faults do to its links from the start, without running it.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hostlist"
	"github.com/verbena-ib/verbena/internal/ib"
)

// InitialFaults returns the faults without a delay that are at either end of each cable, in their
// order. A place that does not exist is at no cable.
func (f *Fabric) InitialFaults() map[Cable][]fault.Fault {
	if len(f.Faults) == 0 {
		return nil
	}
	cables := f.cablesByPlace()
	faults := map[Cable][]fault.Fault{}
	for _, given := range f.Faults {
		if given.After != 0 {
			continue
		}
		places, _ := hostlist.Expand(given.Place)
		for _, place := range places {
			for _, c := range cables[place] {
				faults[c] = append(faults[c], given)
			}
		}
	}
	return faults
}

// ActiveRates returns the rate that each cabled port starts at. That is below its cable's Rate where
// the last of its initial impairments limits the width or the speed.
func (f *Fabric) ActiveRates() map[End]ib.Rate {
	faults := f.InitialFaults()
	rates := make(map[End]ib.Rate, 2*len(f.Cables))
	for _, c := range f.Cables {
		rate := c.Rate()
		for _, given := range slices.Backward(faults[c]) {
			if given.Action == fault.Impair {
				limits := given.Impairment
				rate.Width = min(rate.Width, cmp.Or(limits.Width, rate.Width))
				rate.Speed = min(rate.Speed, cmp.Or(limits.Speed, rate.Speed.Only()).Best())
				break
			}
		}
		rates[c[0]] = rate
		rates[c[1]] = rate
	}
	return rates
}

// cablesByPlace returns the cables at the place of each host, node and port.
func (f *Fabric) cablesByPlace() map[string][]Cable {
	cables := map[string][]Cable{}
	places := f.Places()
	for _, c := range f.Cables {
		for _, end := range c {
			node := places[end.Node]
			host, _, _ := strings.Cut(node, "/")
			for _, place := range slices.Compact([]string{host, node, places.OfPort(end)}) {
				cables[place] = append(cables[place], c)
			}
		}
	}
	return cables
}
