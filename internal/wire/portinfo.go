package wire

import "github.com/verbena-ib/verbena/internal/ib"

// SpeedFields is a set of speeds, split over three fields as in PortInfo.
type SpeedFields struct {
	Base      uint8 // LinkSpeed: SDR, DDR and QDR
	Extended  uint8 // LinkSpeedExt: FDR, EDR, HDR and NDR
	Extended2 uint8 // LinkSpeedExt2: XDR
}

// FieldsOf encodes a set of speeds. All above QDR show as QDR in the first field.
func FieldsOf(s ib.Speeds) SpeedFields {
	f := SpeedFields{
		Base:      uint8(s) & 7,
		Extended:  uint8(s>>ib.FDR) & 0xf,
		Extended2: uint8(s >> ib.XDR),
	}
	if f.Base == 0 && s != 0 {
		f.Base = 1 << ib.QDR
	}
	return f
}

// Speeds decodes the set, which cannot show FDR10.
func (f SpeedFields) Speeds() ib.Speeds {
	return ib.Speeds(f.Base&7) | ib.Speeds(f.Extended&0xf)<<ib.FDR |
		ib.Speeds(f.Extended2&1)<<ib.XDR
}

// PortTuning holds the fields of PortInfo that a port stores and reports but, having no buffers,
// does not act on.
type PortTuning struct {
	InitReply       uint8      // InitTypeReply
	StallCount      uint8      // VLStallCount
	HeadOfQueueLife ib.Timeout // HOQLife
}

// PortInfo is the attribute that holds a port's state and settings (IBA 14.2.5.6). In a Set, a zero
// leaves State, Phys, VLs and the enabled widths and speeds as they are.
type PortInfo struct {
	MKey           ib.MKey
	MKeyLease      uint16 // M_KeyLeasePeriod, in seconds
	MKeyProtection uint8  // M_KeyProtectBits

	Prefix    ib.SubnetPrefix // GIDPrefix
	LID       ib.LID
	SMLID     ib.LID // MasterSMLID
	LMC       ib.LMC
	SMSL      ib.SL // MasterSMSL
	Caps      ib.PortCaps
	Caps2     ib.PortCaps2
	LocalPort ib.PortNum // the port by which the SMP arrived

	WidthsEnabled, WidthsSupported, Width ib.Widths   // Width is LinkWidthActive
	SpeedsEnabled, SpeedsSupported, Speed SpeedFields // Speed is LinkSpeedActive

	State                 ib.PortState
	Phys                  ib.PhysState // PortPhysicalState
	DownDefault           ib.PhysState // LinkDownDefaultState
	NeighborMTU, MTUCap   ib.MTU
	EnforceIn, EnforceOut bool // PartitionEnforcementInbound and Outbound

	VLCap           DataVLs
	VLs             DataVLs // OperationalVLs
	VLHighLimit     uint8
	HighCap, LowCap uint8 // VLArbitrationHighCap and VLArbitrationLowCap

	MKeyViolations, PKeyViolations, QKeyViolations uint16

	GUIDCap       uint8
	Reregister    bool // ClientReregister
	SubnetTimeout ib.Timeout
	ResponseTime  ib.Timeout // RespTimeValue
	PhysErrors    uint8      // LocalPhyErrors, a threshold
	Overruns      uint8      // OverrunErrors, a threshold
	PortTuning
}

// Rate returns the active width and speed.
func (p *PortInfo) Rate() ib.Rate {
	return ib.Rate{Width: p.Width.Best(), Speed: p.Speed.Speeds().Best()}
}

func (p *PortInfo) layout(c *coder) {
	field(c, &p.MKey, 64)
	field(c, &p.Prefix, 64)
	field(c, &p.LID, 16)
	field(c, &p.SMLID, 16)
	field(c, &p.Caps, 32)
	c.reserved(16) // the diagnostic code
	field(c, &p.MKeyLease, 16)
	field(c, &p.LocalPort, 8)
	field(c, &p.WidthsEnabled, 8)
	field(c, &p.WidthsSupported, 8)
	field(c, &p.Width, 8)
	field(c, &p.SpeedsSupported.Base, 4)
	field(c, &p.State, 4)
	field(c, &p.Phys, 4)
	field(c, &p.DownDefault, 4)
	field(c, &p.MKeyProtection, 2)
	c.reserved(3)
	field(c, &p.LMC, 3)
	field(c, &p.Speed.Base, 4)
	field(c, &p.SpeedsEnabled.Base, 4)
	field(c, &p.NeighborMTU, 4)
	field(c, &p.SMSL, 4)
	field(c, &p.VLCap, 4)
	c.reserved(4) // the init type
	field(c, &p.VLHighLimit, 8)
	field(c, &p.HighCap, 8)
	field(c, &p.LowCap, 8)
	field(c, &p.InitReply, 4)
	field(c, &p.MTUCap, 4)
	field(c, &p.StallCount, 3)
	field(c, &p.HeadOfQueueLife, 5)
	field(c, &p.VLs, 4)
	c.flag(&p.EnforceIn)
	c.flag(&p.EnforceOut)
	c.reserved(1) // there are no raw packets to filter
	c.reserved(1)
	field(c, &p.MKeyViolations, 16)
	field(c, &p.PKeyViolations, 16)
	field(c, &p.QKeyViolations, 16)
	field(c, &p.GUIDCap, 8)
	c.flag(&p.Reregister)
	c.reserved(2)
	field(c, &p.SubnetTimeout, 5)
	c.reserved(3)
	field(c, &p.ResponseTime, 5)
	field(c, &p.PhysErrors, 4)
	field(c, &p.Overruns, 4)
	c.reserved(16) // the credit hint

	// XDR's fields share what component masks know as one reserved byte.
	later := c.chosen >> 1
	c.chosen = 0
	c.reserved(1)
	field(c, &p.Speed.Extended2, 2)
	field(c, &p.SpeedsSupported.Extended2, 2)
	field(c, &p.SpeedsEnabled.Extended2, 3)
	c.chosen = later

	c.reserved(24) // the link's latency
	field(c, &p.Caps2, 16)
	field(c, &p.Speed.Extended, 4)
	field(c, &p.SpeedsSupported.Extended, 4)
	c.reserved(3)
	field(c, &p.SpeedsEnabled.Extended, 5)
}
