package ib

// Counter is one of a port's performance counters.
type Counter uint8

// The counters. Words are of four bytes, from the LRH to the ICRC. Those from
// SymbolErrors on count what a software link never has.
const (
	SentWords Counter = iota
	ReceivedWords
	SentPackets
	ReceivedPackets
	SentUnicast
	ReceivedUnicast
	SentMulticast
	ReceivedMulticast
	LinkDowned
	ReceiveErrors // damaged or malformed packets
	RelayErrors   // a switch had no route
	SendDiscards  // the port was not active, or the packet too long
	SendConstraintErrors
	ReceiveConstraintErrors
	SymbolErrors
	LinkRecoveries
	RemoteErrors
	IntegrityErrors
	BufferOverruns
	VL15Dropped
	SendWaits
	NumCounters
)

// Counters is the values of a port's counters.
type Counters [NumCounters]uint64

// String names the counter as sysfs does.
func (c Counter) String() string {
	return [NumCounters]string{
		"port_xmit_data", "port_rcv_data", "port_xmit_packets", "port_rcv_packets",
		"unicast_xmit_packets", "unicast_rcv_packets", "multicast_xmit_packets", "multicast_rcv_packets",
		"link_downed", "port_rcv_errors", "port_rcv_switch_relay_errors", "port_xmit_discards",
		"port_xmit_constraint_errors", "port_rcv_constraint_errors", "symbol_error", "link_error_recovery",
		"port_rcv_remote_physical_errors", "local_link_integrity_errors", "excessive_buffer_overrun_errors",
		"VL15_dropped", "port_xmit_wait",
	}[c]
}
