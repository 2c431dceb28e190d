package ib

import "fmt"

// NodeType tells adapters from switches.
type NodeType uint8

// The node types.
const (
	NodeCA NodeType = iota + 1
	NodeSwitch
)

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
	PhysPolling PhysState = 2
	PhysLinkUp  PhysState = 5
)

// String names the state as ibstat does.
func (s PhysState) String() string {
	switch s {
	case PhysPolling:
		return "Polling"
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
	CapAutoMigration  PortCaps = 1 << 5
	CapSystemGUID     PortCaps = 1 << 11
	CapExtendedSpeeds PortCaps = 1 << 14
)

// Identity is what every Verbena node says of its make.
const (
	VendorID uint32 = 0x025642 // a locally administered OUI, which no maker has
	DeviceID uint16 = 1
)
