package ib

import (
	"math"
)

// Counter identifies one of a port's performance counters, which the PortCounters and
// PortCountersExtended attributes report.
type Counter uint8

// The counters, with their names in the specification. Data is counted in words of four bytes,
// from the LRH to the ICRC.
const (
	SentWords               Counter = iota // PortXmitData
	ReceivedWords                          // PortRcvData
	SentPackets                            // PortXmitPkts
	ReceivedPackets                        // PortRcvPkts
	SentUnicast                            // PortUnicastXmitPkts
	ReceivedUnicast                        // PortUnicastRcvPkts
	SentMulticast                          // PortMulticastXmitPkts
	ReceivedMulticast                      // PortMulticastRcvPkts
	LinkDowned                             // LinkDownedCounter
	ReceiveErrors                          // PortRcvErrors: damaged or malformed packets
	RelayErrors                            // PortRcvSwitchRelayErrors: a switch had no route
	SendDiscards                           // PortXmitDiscards: port not active, or packet too long
	SendConstraintErrors                   // PortXmitConstraintErrors
	ReceiveConstraintErrors                // PortRcvConstraintErrors
	SymbolErrors                           // SymbolErrorCounter
	LinkRecoveries                         // LinkErrorRecoveryCounter
	RemoteErrors                           // PortRcvRemotePhysicalErrors
	IntegrityErrors                        // LocalLinkIntegrityErrors
	BufferOverruns                         // ExcessiveBufferOverrunErrors
	VL15Dropped                            // VL15Dropped
	SendWaits                              // PortXmitWait

	// These are the details of other counters, which Total names.

	LocalPhysicalErrors // PortLocalPhysicalErrors
	MalformedPackets    // PortMalformedPacketErrors
	OverrunErrors       // PortBufferOverrunErrors
	DLIDMappingErrors   // PortDLIDMappingErrors
	VLMappingErrors     // PortVLMappingErrors
	LoopingErrors       // PortLoopingErrors
	InactiveDiscards    // PortInactiveDiscards
	NeighborMTUDiscards // PortNeighborMTUDiscards
	LifetimeDiscards    // PortSwLifetimeLimitDiscards
	HeadOfQueueDiscards // PortSwHOQLifetimeLimitDiscards
	NumCounters
)

// Counters holds the values of a port's counters, indexed by Counter.
type Counters [NumCounters]uint64

// Add adds other values to the counters, which stop at their largest value.
func (values *Counters) Add(more *Counters) {
	for c, value := range more {
		values[c] += min(value, math.MaxUint64-values[c])
	}
}

// Total returns the counter that c is a detail of, if it is one.
func (c Counter) Total() (total Counter, isDetail bool) {
	switch c {
	case LocalPhysicalErrors, MalformedPackets, OverrunErrors:
		return ReceiveErrors, true
	case DLIDMappingErrors, VLMappingErrors, LoopingErrors:
		return RelayErrors, true
	case InactiveDiscards, NeighborMTUDiscards, LifetimeDiscards, HeadOfQueueDiscards:
		return SendDiscards, true
	default:
		return c, false
	}
}

// InSysfs reports whether Linux has a file for the counter.
func (c Counter) InSysfs() bool { return c <= SendWaits }

// SysfsLimit returns the value at which that file saturates. Linux reads the traffic from
// PortCountersExtended, and the rest from PortCounters.
func (c Counter) SysfsLimit() uint64 {
	switch c {
	case IntegrityErrors, BufferOverruns:
		return 1<<4 - 1
	case LinkRecoveries, LinkDowned, SendConstraintErrors, ReceiveConstraintErrors:
		return math.MaxUint8
	case SymbolErrors, ReceiveErrors, RemoteErrors, RelayErrors, SendDiscards, VL15Dropped:
		return math.MaxUint16
	case SendWaits:
		return math.MaxUint32
	default:
		return math.MaxUint64
	}
}

// Errors returns the error counters of PortCounters that are not 0, by their Name, or nil.
func (values *Counters) Errors() (errors map[string]uint64) {
	for c := LinkDowned; c <= VL15Dropped; c++ {
		if values[c] == 0 {
			continue
		}
		if errors == nil {
			errors = map[string]uint64{}
		}
		errors[c.Name()] = values[c]
	}
	return errors
}
