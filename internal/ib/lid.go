package ib

// LID is a local identifier: the address of a port, or of a multicast group, within its subnet.
// The subnet manager assigns LIDs, and switches forward by them.
type LID uint16

// The ranges of LIDs. LID 0 is never assigned. Any port accepts the permissive LID, so
// directed-route SMPs use it before LIDs are assigned.
const (
	MaxUnicastLID     LID = 0xbfff
	FirstMulticastLID LID = 0xc000
	PermissiveLID     LID = 0xffff
)

// IsMulticast reports whether the LID addresses a multicast group.
func (l LID) IsMulticast() bool { return l >= FirstMulticastLID && l != PermissiveLID }

// LMC is a LID mask control. A port answers to 2^LMC consecutive LIDs, each of which may be routed
// differently. The low LMC bits of such a LID are its path bits.
type LMC uint8

// Mask returns the mask of a LID's path bits.
func (m LMC) Mask() LID { return 1<<m - 1 }

// SL is a service level: the class of service that a packet keeps across the subnet.
type SL uint8

// MaxSL is the highest service level.
const MaxSL SL = 15
