package ib

// Path is an address vector: the way from one of the adapter's ports to a peer.
type Path struct {
	Port       PortNum
	DLID       LID
	SL         SL
	PathBits   uint8
	StaticRate uint8 // kept for queries; nothing is paced

	Global       bool // whether packets have a GRH, with the fields below
	DGID         GID
	SGIDIndex    uint8
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}
