package ib

import (
	"fmt"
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

// String names the counter as sysfs does or, if that lacks it, as perfquery does.
func (c Counter) String() string {
	if c >= NumCounters {
		return fmt.Sprintf("counter %d", uint8(c))
	}
	if !c.InSysfs() {
		return c.Name()
	}
	return [NumCounters]string{
		SentWords:               "port_xmit_data",
		ReceivedWords:           "port_rcv_data",
		SentPackets:             "port_xmit_packets",
		ReceivedPackets:         "port_rcv_packets",
		SentUnicast:             "unicast_xmit_packets",
		ReceivedUnicast:         "unicast_rcv_packets",
		SentMulticast:           "multicast_xmit_packets",
		ReceivedMulticast:       "multicast_rcv_packets",
		LinkDowned:              "link_downed",
		ReceiveErrors:           "port_rcv_errors",
		RelayErrors:             "port_rcv_switch_relay_errors",
		SendDiscards:            "port_xmit_discards",
		SendConstraintErrors:    "port_xmit_constraint_errors",
		ReceiveConstraintErrors: "port_rcv_constraint_errors",
		SymbolErrors:            "symbol_error",
		LinkRecoveries:          "link_error_recovery",
		RemoteErrors:            "port_rcv_remote_physical_errors",
		IntegrityErrors:         "local_link_integrity_errors",
		BufferOverruns:          "excessive_buffer_overrun_errors",
		VL15Dropped:             "VL15_dropped",
		SendWaits:               "port_xmit_wait",
	}[c]
}
