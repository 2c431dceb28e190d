package ib

import (
	"strings"
	"unicode"
)

// NodeType says whether a node is a channel adapter, a switch or a router (enum ibv_node_type).
type NodeType uint8

// The node types, as NodeInfo encodes them.
const (
	NodeCA NodeType = iota + 1
	NodeSwitch
	NodeRouter
)

// Identity is what a node reports about itself in NodeInfo and NodeDescription.
type Identity struct {
	Type        NodeType
	LinkLayer   LinkLayer // of all its ports
	GUID        GUID      // the NodeGUID
	SystemGUID  GUID      // the SystemImageGUID, which the nodes of one chassis share
	Model       Model
	Description string
	BasePort0   bool // the switch has a base port 0, with no processor behind it, not an enhanced one
}

// IsAggregationNode reports whether a node's description is that of the adapter inside a switch that has SHARP.
func IsAggregationNode(description string) bool {
	return strings.Contains(description, "Aggregation Node")
}

// Model is a node's make: NodeInfo's VendorID and DeviceID.
type Model struct {
	Vendor uint32 // an IEEE OUI, of 24 bits
	Device uint16
}

// The make of a node whose description gives none.
const (
	VendorID uint32 = 0x025642 // a locally administered OUI, which no maker has
	DeviceID uint16 = 1
)

// MaxDescription is the size of the NodeDescription attribute.
const MaxDescription = 64

// Unprintable reports whether a character could do more on a terminal than show.
func Unprintable(r rune) bool { return !unicode.IsGraphic(r) }

// PlainDescription makes a NodeDescription of any text: printable, and short enough.
func PlainDescription(s string) string {
	s = strings.Map(func(r rune) rune {
		if Unprintable(r) {
			return ' '
		}
		return r
	}, s)
	return strings.ToValidUTF8(s[:min(len(s), MaxDescription)], "")
}
