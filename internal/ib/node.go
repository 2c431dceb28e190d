package ib

// NodeType tells adapters from switches.
type NodeType uint8

// The node types.
const (
	NodeCA NodeType = iota + 1
	NodeSwitch
	NodeRouter
)

// Identity is what a node says of itself.
type Identity struct {
	Type             NodeType
	GUID, SystemGUID GUID
	Model            Model
	Description      string
	BasePort0        bool // a switch has no processor behind its port 0
}

// Model is what a node says of its make.
type Model struct {
	Vendor uint32
	Device uint16
}

// What a node says of its make, unless it is told otherwise.
const (
	VendorID uint32 = 0x025642 // a locally administered OUI, which no maker has
	DeviceID uint16 = 1
)
