package ib

// LID is a port's address within its subnet.
type LID uint16

// The ranges of LIDs. LID 0 is never assigned.
const (
	MaxUnicastLID     LID = 0xbfff
	FirstMulticastLID LID = 0xc000
	PermissiveLID     LID = 0xffff
)

// IsMulticast reports whether the LID names a group.
func (l LID) IsMulticast() bool { return l >= FirstMulticastLID && l != PermissiveLID }

// LMC is the number of low LID bits that choose among a port's paths.
type LMC uint8

// Mask returns the path bits.
func (m LMC) Mask() LID { return 1<<m - 1 }

// SL is a service level.
type SL uint8

// MaxSL is the highest service level.
const MaxSL SL = 15
