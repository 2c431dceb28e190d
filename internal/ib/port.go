package ib

import "fmt"

// PortNum numbers a node's ports from 1. Port 0 is a switch's management port.
type PortNum uint8

// PortState is a port's logical state (enum ibv_port_state). A port reaches PortInit when its link
// comes up; the subnet manager then takes it to PortArmed and PortActive.
type PortState uint8

// The logical states. Only management packets pass below PortArmed.
const (
	PortDown PortState = iota + 1
	PortInit
	PortArmed
	PortActive
)

// String names the state as ibstat does.
func (s PortState) String() string {
	if s < PortDown || s > PortActive {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"Down", "Initializing", "Armed", "Active"}[s-PortDown]
}

// PhysState is the state of a port's physical link: PortInfo's PortPhysicalState.
type PhysState uint8

// The physical states that a software link can be in.
const (
	PhysPolling  PhysState = 2
	PhysDisabled PhysState = 3
	PhysLinkUp   PhysState = 5
)

// String names the state as ibstat does.
func (s PhysState) String() string {
	switch s {
	case PhysPolling:
		return "Polling"
	case PhysDisabled:
		return "Disabled"
	case PhysLinkUp:
		return "LinkUp"
	}
	return fmt.Sprintf("state %d", uint8(s))
}

// PortCaps is PortInfo's CapabilityMask.
type PortCaps uint32

// The capability bits that Verbena's ports can have, with their names in the specification.
const (
	CapIsSM           PortCaps = 1 << 1  // IsSM: a subnet manager runs on the port
	CapTraps          PortCaps = 1 << 3  // IsTrapSupported
	CapAutoMigration  PortCaps = 1 << 5  // IsAutomaticMigrationSupported
	CapSLMapping      PortCaps = 1 << 6  // IsSLMappingSupported
	CapSystemGUID     PortCaps = 1 << 11 // IsSystemImageGUIDSupported
	CapSwitchPKeyTrap PortCaps = 1 << 12 // IsPKeySwitchExternalPortTrapSupported
	CapExtendedSpeeds PortCaps = 1 << 14 // IsExtendedSpeedsSupported
	CapMask2          PortCaps = 1 << 15 // IsCapabilityMask2Supported
	CapConnections    PortCaps = 1 << 16 // IsCommunicationManagementSupported
	CapCapsTrap       PortCaps = 1 << 22 // IsCapabilityMaskNoticeSupported
	CapReregister     PortCaps = 1 << 25 // IsClientReregistrationSupported
	CapIPBasedGIDs    PortCaps = 1 << 26 // Linux's IB_UVERBS_PCF_IP_BASED_GIDS, on RoCE
	CapMulticastTop   PortCaps = 1 << 30 // IsMulticastFDBTopSupported
)

// PortCaps2 is PortInfo's CapabilityMask2.
type PortCaps2 uint16

// AllRates has the capability bits for the width 2X and for the speeds HDR, NDR and XDR.
const AllRates PortCaps2 = 1<<4 | 1<<5 | 1<<10 | 1<<11 | 1<<12
