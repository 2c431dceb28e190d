package pma

// This file serves the counters by SL, and the length of PortXmitWait's tick.

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/wire"
)

// serveDataBySL fills in the sums of the selected ports' counters by SL. A Set first zeroes those
// that its CounterSelect names.
func serveDataBySL(at *fabric.Port, m *wire.MAD, direction fabric.Direction) wire.Status {
	data := m[wire.CountersAt:]
	counters := wire.Unpack[wire.DataSL](data)
	ports, ok := selectPorts(at, counters.Port)
	if !ok {
		return refusePort(at, m, counters.Port)
	}
	counters.Words = wire.WordsBySL{}
	for _, p := range ports {
		if m.Method() == wire.MethodSet {
			p.ResetDataBySL(direction, counters.Select)
		}
		for sl, words := range p.DataBySL(direction) {
			counters.Words[sl] += words
		}
	}
	wire.Pack(data, &counters)
	return wire.StatusOK
}

// serveSamplesControl gives a port's Tick. The other fields are zero, as the agent takes no samples.
func serveSamplesControl(at *fabric.Port, m *wire.MAD) wire.Status {
	if m.Method() == wire.MethodSet {
		return refuse(at, m, wire.StatusBadAttribute, "its performance agent takes no samples")
	}
	data := m[wire.CountersAt:]
	control := wire.Unpack[wire.SamplesControl](data)
	if control.Port == wire.AllPorts {
		return refuse(at, m, wire.StatusBadValue, "it selects all ports, and each has a tick of its own")
	}
	ports, ok := selectPorts(at, control.Port)
	if !ok {
		return refusePort(at, m, control.Port)
	}
	control.Tick = ports[0].Rate().Speed.TickCode()
	clear(data)
	wire.Pack(data, &control)
	return wire.StatusOK
}
