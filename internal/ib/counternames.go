package ib

// Name returns the name that perfquery prints for the counter.
func (c Counter) Name() string {
	return [NumCounters]string{
		SentWords:               "PortXmitData",
		ReceivedWords:           "PortRcvData",
		SentPackets:             "PortXmitPkts",
		ReceivedPackets:         "PortRcvPkts",
		SentUnicast:             "PortUnicastXmitPkts",
		ReceivedUnicast:         "PortUnicastRcvPkts",
		SentMulticast:           "PortMulticastXmitPkts",
		ReceivedMulticast:       "PortMulticastRcvPkts",
		LinkDowned:              "LinkDownedCounter",
		ReceiveErrors:           "PortRcvErrors",
		RelayErrors:             "PortRcvSwitchRelayErrors",
		SendDiscards:            "PortXmitDiscards",
		SendConstraintErrors:    "PortXmitConstraintErrors",
		ReceiveConstraintErrors: "PortRcvConstraintErrors",
		SymbolErrors:            "SymbolErrorCounter",
		LinkRecoveries:          "LinkErrorRecoveryCounter",
		RemoteErrors:            "PortRcvRemotePhysicalErrors",
		IntegrityErrors:         "LocalLinkIntegrityErrors",
		BufferOverruns:          "ExcessiveBufferOverrunErrors",
		VL15Dropped:             "VL15Dropped",
		SendWaits:               "PortXmitWait",
		LocalPhysicalErrors:     "PortLocalPhysicalErrors",
		MalformedPackets:        "PortMalformedPktErrors",
		OverrunErrors:           "PortBufferOverrunErrors",
		DLIDMappingErrors:       "PortDLIDMappingErrors",
		VLMappingErrors:         "PortVLMappingErrors",
		LoopingErrors:           "PortLoopingErrors",
		InactiveDiscards:        "PortInactiveDiscards",
		NeighborMTUDiscards:     "PortNeighborMTUDiscards",
		LifetimeDiscards:        "PortSwLifetimeLimitDiscards",
		HeadOfQueueDiscards:     "PortSwHOQLifetimeLimitDiscards",
	}[c]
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
