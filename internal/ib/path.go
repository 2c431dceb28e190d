package ib

// Path is an address vector (struct ibv_ah_attr): the way from one of an adapter's ports to a peer.
type Path struct {
	Port       PortNum
	DLID       LID
	SL         SL
	PathBits   uint8 // the low bits of the source LID, which choose among the port's LIDs
	StaticRate uint8 // kept for queries; nothing is paced

	Global       bool // whether packets have a GRH, with the fields below (struct ibv_global_route)
	DGID         GID
	SGIDIndex    uint8 // into the port's GID table
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}

// ServiceID names a service that listens for connection requests, as a port number does in TCP.
type ServiceID uint64

// MTU is the largest payload of a packet, in its three-bit encoding (enum ibv_mtu).
type MTU uint8

// The path MTUs.
const (
	MTU256 MTU = iota + 1
	MTU512
	MTU1024
	MTU2048
	MTU4096
)

// Valid reports whether m encodes an MTU.
func (m MTU) Valid() bool { return m >= MTU256 && m <= MTU4096 }

// Bytes returns the largest payload of one packet.
func (m MTU) Bytes() int { return 128 << m }

// Packets returns how many packets carry a message of n bytes.
func (m MTU) Packets(n int) int { return max(1, (n+m.Bytes()-1)>>(7+m)) }

// AddressHandle is an address vector that an adapter has validated (struct ibv_ah). Only that
// adapter can send by it.
type AddressHandle interface {
	// Path returns what the handle was made from.
	Path() Path
}
