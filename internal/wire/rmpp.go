package wire

// Where the common MAD header ends, and where the RMPP header that may follow it does (IBA
// 13.6.2).
const (
	MADHeaderSize = 24
	RMPPEnd       = 36
)

// HasRMPP reports whether the class uses RMPP, so that its messages may span several MADs.
func (c Class) HasRMPP() bool { return c.HeaderSize() > MADHeaderSize }

// HasOUI reports whether the class is in the second vendor range, whose MADs carry the vendor's
// OUI.
func (c Class) HasOUI() bool { return c >= 0x30 && c <= 0x4f }

// HeaderSize returns the length of the headers that each of a message's segments repeats.
func (c Class) HeaderSize() int {
	const (
		deviceManagement     = 0x06
		deviceAdministration = 0x10
		bootInformation      = 0x12
	)
	switch {
	case c == ClassSA:
		return SAHeaderSize
	case c == deviceManagement, c == deviceAdministration, c == bootInformation:
		return 64
	case c.HasOUI():
		return 40
	}
	return MADHeaderSize
}

// RMPPType says whether an RMPP packet carries a segment or controls the transfer.
type RMPPType uint8

// The types of RMPP packet.
const (
	RMPPData RMPPType = iota + 1
	RMPPAck
	RMPPStop
	RMPPAbort
)

// RMPPStatus says why a transfer ended early.
type RMPPStatus uint8

// The statuses of a STOP or an ABORT, which Describe explains.
const (
	RMPPNoResources    RMPPStatus = 1
	RMPPTooSlow        RMPPStatus = 118
	RMPPBadSegment     RMPPStatus = 120
	RMPPBadType        RMPPStatus = 121
	RMPPWindowTooSmall RMPPStatus = 122
	RMPPSegmentTooBig  RMPPStatus = 123
	RMPPBadStatus      RMPPStatus = 124
	RMPPBadVersion     RMPPStatus = 125
)

// RMPP is the header of the Reliable Multi-Packet Transaction Protocol, which sends a long message
// as numbered segments within a window that the receiver opens.
type RMPP struct {
	Version             uint8
	Type                RMPPType
	Last, First, Active bool
	Status              RMPPStatus
	Segment             uint32
	// Extent is NewWindowLast in an ACK: the last segment that may be sent. In DATA it is
	// PayloadLength, the bytes after the RMPP header: the first segment gives those of all
	// segments, and the last its own.
	Extent uint32
}

func (r *RMPP) layout(c *coder) {
	field(c, &r.Version, 8)
	field(c, &r.Type, 8)
	c.number(0x1f, 5) // no response time is promised
	c.flag(&r.Last)
	c.flag(&r.First)
	c.flag(&r.Active)
	field(c, &r.Status, 8)
	field(c, &r.Segment, 32)
	field(c, &r.Extent, 32)
}

// RMPP returns the RMPP header, which is not Active in a class that has none.
func (m *MAD) RMPP() RMPP {
	if !m.Class().HasRMPP() {
		return RMPP{}
	}
	return Unpack[RMPP](m[MADHeaderSize:])
}

// SetRMPP sets an active RMPP header of version 1.
func (m *MAD) SetRMPP(r RMPP) {
	r.Version = 1
	r.Active = true
	Pack(m[MADHeaderSize:], &r)
}

// OUI returns the vendor of a class that HasOUI.
func (m *MAD) OUI() uint32 { return uint32(m[37])<<16 | uint32(m[38])<<8 | uint32(m[39]) }
