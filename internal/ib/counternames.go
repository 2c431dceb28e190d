package ib

import "fmt"

// counterNames are a counter's names in perfquery's output and, if Linux has a file for it, in sysfs.
type counterNames struct{ perfquery, sysfs string }

func (c Counter) names() counterNames {
	return [NumCounters]counterNames{
		SentWords:               {"PortXmitData", "port_xmit_data"},
		ReceivedWords:           {"PortRcvData", "port_rcv_data"},
		SentPackets:             {"PortXmitPkts", "port_xmit_packets"},
		ReceivedPackets:         {"PortRcvPkts", "port_rcv_packets"},
		SentUnicast:             {"PortUnicastXmitPkts", "unicast_xmit_packets"},
		ReceivedUnicast:         {"PortUnicastRcvPkts", "unicast_rcv_packets"},
		SentMulticast:           {"PortMulticastXmitPkts", "multicast_xmit_packets"},
		ReceivedMulticast:       {"PortMulticastRcvPkts", "multicast_rcv_packets"},
		LinkDowned:              {"LinkDownedCounter", "link_downed"},
		ReceiveErrors:           {"PortRcvErrors", "port_rcv_errors"},
		RelayErrors:             {"PortRcvSwitchRelayErrors", "port_rcv_switch_relay_errors"},
		SendDiscards:            {"PortXmitDiscards", "port_xmit_discards"},
		SendConstraintErrors:    {"PortXmitConstraintErrors", "port_xmit_constraint_errors"},
		ReceiveConstraintErrors: {"PortRcvConstraintErrors", "port_rcv_constraint_errors"},
		SymbolErrors:            {"SymbolErrorCounter", "symbol_error"},
		LinkRecoveries:          {"LinkErrorRecoveryCounter", "link_error_recovery"},
		RemoteErrors:            {"PortRcvRemotePhysicalErrors", "port_rcv_remote_physical_errors"},
		IntegrityErrors:         {"LocalLinkIntegrityErrors", "local_link_integrity_errors"},
		BufferOverruns:          {"ExcessiveBufferOverrunErrors", "excessive_buffer_overrun_errors"},
		VL15Dropped:             {"VL15Dropped", "VL15_dropped"},
		SendWaits:               {"PortXmitWait", "port_xmit_wait"},
		LocalPhysicalErrors:     {"PortLocalPhysicalErrors", ""},
		MalformedPackets:        {"PortMalformedPktErrors", ""},
		OverrunErrors:           {"PortBufferOverrunErrors", ""},
		DLIDMappingErrors:       {"PortDLIDMappingErrors", ""},
		VLMappingErrors:         {"PortVLMappingErrors", ""},
		LoopingErrors:           {"PortLoopingErrors", ""},
		InactiveDiscards:        {"PortInactiveDiscards", ""},
		NeighborMTUDiscards:     {"PortNeighborMTUDiscards", ""},
		LifetimeDiscards:        {"PortSwLifetimeLimitDiscards", ""},
		HeadOfQueueDiscards:     {"PortSwHOQLifetimeLimitDiscards", ""},
	}[c]
}

// Name returns the name that perfquery prints for the counter.
func (c Counter) Name() string { return c.names().perfquery }

// String names the counter as sysfs does or, if that lacks it, as perfquery does.
func (c Counter) String() string {
	switch {
	case c >= NumCounters:
		return fmt.Sprintf("counter %d", uint8(c))
	case c.InSysfs():
		return c.names().sysfs
	}
	return c.Name()
}
