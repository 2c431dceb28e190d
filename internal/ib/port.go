package ib

import "fmt"

// PortState is a port's logical state.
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

// PhysState is a port's physical state.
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

// The capabilities that ports can have.
const (
	CapIsSM           PortCaps = 1 << 1
	CapTraps          PortCaps = 1 << 3
	CapAutoMigration  PortCaps = 1 << 5
	CapSystemGUID     PortCaps = 1 << 11
	CapSwitchPKeyTrap PortCaps = 1 << 12
	CapExtendedSpeeds PortCaps = 1 << 14
	CapMask2          PortCaps = 1 << 15
	CapConnections    PortCaps = 1 << 16
	CapCapsTrap       PortCaps = 1 << 22
	CapReregister     PortCaps = 1 << 25
	CapMulticastTop   PortCaps = 1 << 30
)

// PortCaps2 is PortInfo's CapabilityMask2.
type PortCaps2 uint16

// AllRates says that a port knows of the width 2X, and of HDR, NDR and XDR.
const AllRates PortCaps2 = 1<<4 | 1<<5 | 1<<10 | 1<<11 | 1<<12

// PortNum numbers a node's ports from 1. Port 0 is a switch's management port.
type PortNum uint8
