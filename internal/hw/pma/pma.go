// Package pma is a node's performance management agent (IBA 16.1). It needs the
// fabric's Loop held.
package pma

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// What the agent says that it has, in its two capability masks.
const (
	hasAllPorts       = 1 << 8
	hasExtended       = 1 << 9
	hasSendWaits      = 1 << 12
	hasExtendedErrors = 1 << 1
)

// Serve carries out a Get or a Set that came to an end port, and leaves the
// attribute's value in it.
func Serve(at *fabric.Port, m *wire.MAD) wire.Status {
	data, set := m[wire.CountersAt:], m.Method() == wire.MethodSet
	switch attr := m.Attribute(); {
	case m.ClassVersion() != 1:
		return refuse(at, m, wire.StatusBadVersion, "its class version must be 1")
	case attr == wire.AttrClassPortInfo && !set:
		const aboutASecond = 18
		wire.Pack(data, &wire.ClassPortInfo{Version: 1, Caps: hasAllPorts | hasExtended | hasSendWaits, Caps2: hasExtendedErrors, ResponseTime: aboutASecond})
		return wire.StatusOK
	case attr == wire.AttrPortCounters:
		counters := wire.Unpack[wire.PortCounters](data)
		defer wire.Pack(data, &counters)
		return fill(at, m, &counters)
	case attr == wire.AttrExtendedCounters:
		counters := wire.Unpack[wire.ExtendedCounters](data)
		defer wire.Pack(data, &counters)
		return fill(at, m, (*wire.PortCounters)(&counters))
	}
	return refuse(at, m, wire.StatusBadAttribute,
		"its performance agent has only PortCounters, PortCountersExtended and a ClassPortInfo that cannot be set")
}

// refuse records why a request gets a status, and returns that.
func refuse(at *fabric.Port, m *wire.MAD, status wire.Status, why string) wire.Status {
	at.Node.Net.Causes.Addf("%v refused %s: %s", at, m.Describe(), why)
	return status
}

func fill(at *fabric.Port, m *wire.MAD, counters *wire.PortCounters) wire.Status {
	ports := []*fabric.Port{at.Node.Port(counters.Port)}
	switch {
	case counters.Port == wire.AllPorts:
		ports = at.Node.Ports()
	case counters.Port == 0:
		ports[0] = at
	case ports[0] == nil:
		why := fmt.Sprintf("it selects port %d, and the node's last is %d", counters.Port, at.Node.NumPorts())
		return refuse(at, m, wire.StatusBadValue, why)
	}
	counters.Values = ib.Counters{}
	for _, p := range ports {
		if m.Method() == wire.MethodSet {
			p.ResetCounters(counters.Select)
		}
		for c, value := range p.Counters() {
			counters.Values[c] += value
		}
	}
	return wire.StatusOK
}
