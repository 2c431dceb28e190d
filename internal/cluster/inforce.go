package cluster

// This file lists the faults that are in force. It reads them from the fabric's state.

import (
	"maps"
	"strconv"

	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
)

// FaultInForce is a fault that has not been undone, and the fault that would undo it.
type FaultInForce struct {
	Fault fault.Settings `json:"fault"`
	Undo  fault.Settings `json:"undo"`
}

// reversible returns a fault that has nothing but a place.
func reversible(do, undo fault.Action, place string) FaultInForce {
	return FaultInForce{Fault: fault.At(do, place), Undo: fault.At(undo, place)}
}

// Faults returns the faults in force: those of hosts and adapters, of switches, of cables, and the
// failures that have yet to happen.
func (c *Cluster) Faults() (all []FaultInForce) {
	for i, h := range c.Hosts {
		if h.Down && !c.isRemoved(i) {
			all = append(all, reversible(fault.HostDown, fault.HostUp, h.Name))
			continue
		}
		for _, s := range c.slots[i] {
			if s.device() == nil {
				all = append(all, reversible(fault.Disable, fault.Enable, s.adapter.Node.Name))
			}
		}
	}
	for _, s := range c.Switches {
		if s.Off() {
			all = append(all, reversible(fault.SwitchDown, fault.SwitchUp, s.Name))
		}
	}
	all = append(all, c.cableFaults()...)
	for _, f := range c.failures {
		all = append(all, f.inForce())
	}
	return all
}

// cableFaults names each cable by one end, which is an adapter's if it has such an end.
func (c *Cluster) cableFaults() (all []FaultInForce) {
	listed := map[*fabric.Port]bool{}
	for _, p := range c.AllPorts() {
		isFaulty := p.IsCut() || p.Impaired()
		if !isFaulty || listed[p.Peer()] {
			continue
		}
		listed[p] = true
		place := p.String()
		if p.IsCut() {
			all = append(all, reversible(fault.LinkDown, fault.LinkUp, place))
		}
		if p.Impaired() {
			impairing := fault.Impairing(place, p.Impairment())
			all = append(all, FaultInForce{Fault: impairing.Settings, Undo: fault.At(fault.Impair, place)})
		}
	}
	return all
}

// inForce returns the failure with its Nth counted from now.
func (f *failure) inForce() FaultInForce {
	do := fault.Settings{}
	maps.Copy(do, f.Settings)
	maps.Copy(do, fault.At(fault.Fail, f.Place))
	do["what"] = f.What
	delete(do, "after")
	if f.Nth > 1 {
		do["nth"] = strconv.Itoa(f.Nth)
	} else if f.Nth != fault.Every {
		delete(do, "nth")
	}
	undo := fault.At(fault.Fail, f.Place)
	undo["what"] = fault.Nothing
	return FaultInForce{Fault: do, Undo: undo}
}
