package ib

import "fmt"

// Counter identifies one of a port's performance counters, which the PortCounters and
// PortCountersExtended attributes report.
type Counter uint8

// The counters, with their names in the specification. Data is counted in words of four bytes,
// from the LRH to the ICRC. Those from SymbolErrors on count what a software link never has.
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
	NumCounters
)

// Counters holds the values of a port's counters, indexed by Counter.
type Counters [NumCounters]uint64

// String names the counter as sysfs does.
func (c Counter) String() string {
	if c >= NumCounters {
		return fmt.Sprintf("counter %d", uint8(c))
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
