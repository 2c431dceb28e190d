// Package pma is a node's performance management agent (IBA 16.1), which perfquery talks to. It
// serves ClassPortInfo, PortCounters, PortCountersExtended, their details and the data by SL from the
// counters that package fabric keeps. Start at Serve, which needs the fabric's Loop held.
package pma

import (
	"fmt"

	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// These are the bits that the agent sets in ClassPortInfo's CapabilityMask and CapabilityMask2.
const (
	capAllPortSelect   = 1 << 8
	capExtendedWidth   = 1 << 9
	capXmitWait        = 1 << 12
	cap2ExtendedErrors = 1 << 1
)

// responseTime is the RespTimeValue of about a second.
const responseTime = 18

// Serve carries out a Get or a Set that came to an end port, and leaves the
// attribute's value in it.
func Serve(at *fabric.Port, m *wire.MAD) wire.Status {
	data := m[wire.CountersAt:]
	switch attr := m.Attribute(); {
	case m.ClassVersion() != 1:
		return refuse(at, m, wire.StatusBadVersion, "its class version must be 1")
	case attr == wire.AttrClassPortInfo && m.Method() != wire.MethodSet:
		wire.Pack(data, &wire.ClassPortInfo{
			Version:      1,
			Caps:         capAllPortSelect | capExtendedWidth | capXmitWait,
			Caps2:        cap2ExtendedErrors,
			ResponseTime: responseTime,
		})
		return wire.StatusOK
	case attr == wire.AttrPortCounters:
		counters := wire.Unpack[wire.PortCounters](data)
		defer wire.Pack(data, &counters)
		return serveCounters(at, m, &counters)
	case attr == wire.AttrPortCountersExtended:
		counters := wire.Unpack[wire.PortCountersExtended](data)
		defer wire.Pack(data, &counters)
		return serveCounters(at, m, (*wire.PortCounters)(&counters))
	case attr == wire.AttrRcvErrorDetails:
		counters := wire.Unpack[wire.RcvErrorDetails](data)
		defer wire.Pack(data, &counters)
		return serveCounters(at, m, (*wire.PortCounters)(&counters))
	case attr == wire.AttrXmitDiscardDetails:
		counters := wire.Unpack[wire.XmitDiscardDetails](data)
		defer wire.Pack(data, &counters)
		return serveCounters(at, m, (*wire.PortCounters)(&counters))
	case attr == wire.AttrXmitDataSL:
		return serveDataBySL(at, m, fabric.Sent)
	case attr == wire.AttrRcvDataSL:
		return serveDataBySL(at, m, fabric.Received)
	case attr == wire.AttrPortSamplesControl:
		return serveSamplesControl(at, m)
	}
	return refuse(at, m, wire.StatusBadAttribute,
		"its performance agent has only PortCounters, PortCountersExtended, their details, "+
			"the data by SL, and a ClassPortInfo and a PortSamplesControl that cannot be set")
}

// refuse records why a request gets a status, and returns that.
func refuse(at *fabric.Port, m *wire.MAD, status wire.Status, why string) wire.Status {
	at.Node.Net.Causes.Addf("%v refused %s: %s", at, m.Describe(), why)
	return status
}

// refusePort refuses a request for a port that the node lacks.
func refusePort(at *fabric.Port, m *wire.MAD, num ib.PortNum) wire.Status {
	why := fmt.Sprintf("it selects port %d, and the node's last is %d", num, at.Node.NumPorts())
	return refuse(at, m, wire.StatusBadValue, why)
}

// selectPorts returns the ports that a PortSelect field names. Zero means the port that was asked.
func selectPorts(at *fabric.Port, num ib.PortNum) (ports []*fabric.Port, ok bool) {
	switch num {
	case wire.AllPorts:
		return at.Node.Ports(), true
	case 0:
		return []*fabric.Port{at}, true
	}
	port := at.Node.Port(num)
	return []*fabric.Port{port}, port != nil
}

// serveCounters fills in the sums of the selected ports' counters. A Set first zeroes those that
// its CounterSelect names.
func serveCounters(at *fabric.Port, m *wire.MAD, counters *wire.PortCounters) wire.Status {
	ports, ok := selectPorts(at, counters.Port)
	if !ok {
		return refusePort(at, m, counters.Port)
	}
	counters.Values = ib.Counters{}
	for _, p := range ports {
		if m.Method() == wire.MethodSet {
			p.ResetCounters(counters.Select)
		}
		counters.Values.Add(new(p.Counters()))
	}
	return wire.StatusOK
}
