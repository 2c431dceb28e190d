package abi

import "github.com/verbena-ib/verbena/internal/ib"

// Command is enum ib_uverbs_write_cmds.
type Command uint32

// The commands that are served.
const (
	CmdGetContext        Command = 0
	CmdQueryDevice       Command = 1
	CmdQueryPort         Command = 2
	CmdAllocPD           Command = 3
	CmdDeallocPD         Command = 4
	CmdCreateAH          Command = 5
	CmdDestroyAH         Command = 8
	CmdRegMR             Command = 9
	CmdDeregMR           Command = 13
	CmdAllocMW           Command = 14
	CmdDeallocMW         Command = 16
	CmdCreateCompChannel Command = 17
	CmdCreateCQ          Command = 18
	CmdResizeCQ          Command = 19
	CmdDestroyCQ         Command = 20
	CmdNotifyCQ          Command = 23
	CmdCreateQP          Command = 24
	CmdQueryQP           Command = 25
	CmdModifyQP          Command = 26
	CmdDestroyQP         Command = 27
	CmdAttachMcast       Command = 30
	CmdDetachMcast       Command = 31
	CmdCreateSRQ         Command = 32
	CmdModifySRQ         Command = 33
	CmdQuerySRQ          Command = 34
	CmdDestroySRQ        Command = 35
	CmdCreateXSRQ        Command = 39

	// Extended marks the later form of a command, whose response may be cut short.
	Extended Command = 1 << 31
)

// Handle names an object within its context.
type Handle uint32

// Cookie is the program's own name for an object, which its events carry.
type Cookie uint64

// response is the pointer with which older commands start. An ioctl has it in
// an attribute instead.
type response = uint64

// Extension ends the first version of each extended response.
type Extension struct{ CompMask, Length uint32 }

// NoArgs is a command with no arguments, such as struct ib_uverbs_alloc_pd.
type NoArgs struct{ _ response }

// HandleArgs is a command on one object, such as struct ib_uverbs_destroy_qp.
type HandleArgs struct {
	_      response
	Handle Handle
	Arg    uint32 // resize_cq's depth; otherwise unused
}

// GetContextResp is struct ib_uverbs_get_context_resp.
type GetContextResp struct{ AsyncFD, CompVectors uint32 }

// DeviceAttr is struct ib_uverbs_query_device_resp.
type DeviceAttr struct {
	Firmware                                       uint64
	NodeGUID, SystemGUID                           [8]byte
	MaxMRSize, PageSizes                           uint64
	Vendor, Part, Hardware                         uint32
	MaxQP, MaxWR, Caps, MaxSGE, MaxReadSGE         uint32
	MaxCQ, MaxCQE, MaxMR, MaxPD                    uint32
	MaxDestRdAtomic, _, MaxAllRdAtomic             uint32
	MaxRdAtomic, _, AtomicCap, _, _, MaxMW, _, _   uint32
	MaxGroups, MaxGroupMembers, MaxAttached, MaxAH uint32
	_, _, MaxSRQ, MaxSRQWR, MaxSRQSGE              uint32
	MaxPKeys                                       uint16
	AckDelay                                       uint8
	Ports                                          ib.PortNum
	_                                              uint32
}

// DeviceAttrEx is struct ib_uverbs_ex_query_device_resp, as far as it is filled in.
type DeviceAttrEx struct {
	DeviceAttr
	Extension
	ODP                    uint64
	ODPRC, ODPUC, ODPUD, _ uint32
	_, _, CapsEx           uint64
}

// QueryPort is struct ib_uverbs_query_port.
type QueryPort struct {
	_    response
	Port ib.PortNum
	_    [7]uint8
}

// PortAttr is struct ib_uverbs_query_port_resp.
type PortAttr struct {
	Caps                                             ib.PortCaps
	MaxMessage, PKeyViolations, QKeyViolations, GIDs uint32
	PKeys                                            uint16
	LID, SMLID                                       ib.LID
	State                                            ib.PortState
	MaxMTU, MTU                                      ib.MTU
	LMC                                              ib.LMC
	VLs                                              uint8
	SMSL                                             ib.SL
	SubnetTimeout, _, Width, Speed                   uint8
	Phys                                             ib.PhysState
	LinkLayer, _, _                                  uint8
}

// RegMR is struct ib_uverbs_reg_mr.
type RegMR struct {
	_      response
	Start  ib.Addr
	Length uint64
	IOVA   ib.Addr
	PD     Handle
	Access uint32
}

// RegMRResp is struct ib_uverbs_reg_mr_resp.
type RegMRResp struct {
	Handle     Handle
	LKey, RKey ib.Key
}

// AllocMW is struct ib_uverbs_alloc_mw.
type AllocMW struct {
	_    response
	PD   Handle
	Type uint8
	_    [3]uint8
}

// AllocMWResp is struct ib_uverbs_alloc_mw_resp.
type AllocMWResp struct {
	Handle Handle
	RKey   ib.Key
}

// CQInit is what the two forms of create_cq share.
type CQInit struct {
	Cookie        Cookie
	Depth, Vector uint32
	Channel       int32
}

// CreateCQ is struct ib_uverbs_create_cq.
type CreateCQ struct {
	_ response
	CQInit
	_ uint32
}

// CreateCQEx is struct ib_uverbs_ex_create_cq.
type CreateCQEx struct {
	CQInit
	CompMask, Flags, _ uint32
}

// CreateCQResp is struct ib_uverbs_create_cq_resp.
type CreateCQResp struct {
	Handle Handle
	Depth  uint32
}

// NotifyCQ is struct ib_uverbs_req_notify_cq.
type NotifyCQ struct {
	Handle        Handle
	SolicitedOnly uint32
}

// DestroyCQResp is struct ib_uverbs_destroy_cq_resp.
type DestroyCQResp struct{ CompletionEvents, AsyncEvents uint32 }

// QPCaps is struct ib_uverbs_qp_cap.
type QPCaps struct{ SendWRs, RecvWRs, SendSGEs, RecvSGEs, Inline uint32 }

// QPInit is what the two forms of create_qp share.
type QPInit struct {
	Cookie                     Cookie
	PD, SendCQ, RecvCQ, SRQ    Handle
	Caps                       QPCaps
	SignalAll, Type, HasSRQ, _ uint8
}

// CreateQP is struct ib_uverbs_create_qp.
type CreateQP struct {
	_ response
	QPInit
}

// CreateQPEx is struct ib_uverbs_ex_create_qp.
type CreateQPEx struct {
	QPInit
	CompMask, Flags, _, _ uint32
}

// CreateQPResp is struct ib_uverbs_create_qp_resp.
type CreateQPResp struct {
	Handle Handle
	QPN    ib.QPN
	Caps   QPCaps
	_      uint32
}

// LocalRoute is how both forms of an address vector end.
type LocalRoute struct {
	SL                           ib.SL
	PathBits, StaticRate, Global uint8
	Port                         ib.PortNum
}

// QPDest is struct ib_uverbs_qp_dest.
type QPDest struct {
	DGID                              ib.GID
	FlowLabel                         uint32
	DLID, _                           ib.LID
	SGIDIndex, HopLimit, TrafficClass uint8
	LocalRoute
}

// CreateAH is struct ib_uverbs_create_ah.
type CreateAH struct {
	_                                    response
	_                                    Cookie
	PD, _                                Handle
	DGID                                 ib.GID
	FlowLabel                            uint32
	SGIDIndex, HopLimit, TrafficClass, _ uint8
	DLID                                 ib.LID
	LocalRoute
	_ uint8
}

// QPAttr is the fields that modify_qp and query_qp have in the same order.
type QPAttr struct {
	QKey                             ib.QKey
	RecvPSN, SendPSN                 ib.PSN
	DestQP                           ib.QPN
	Access                           uint32
	PKeyIndex, AltPKeyIndex          uint16
	State, CurrentState              uint8
	MTU                              ib.MTU
	Migration                        uint8
	Drain                            uint8 // en_sqd_async_notify, or sq_draining
	RdAtomic, DestRdAtomic, RNRTimer uint8
	Port                             ib.PortNum
	Timeout, Retries, RNRRetries     uint8
	AltPort                          ib.PortNum
	AltTimeout                       uint8
}

// ModifyQP is struct ib_uverbs_modify_qp.
type ModifyQP struct {
	Dest, AltDest QPDest
	Handle        Handle
	Mask          uint32
	QPAttr
	_ uint16
}

// QueryQPResp is struct ib_uverbs_query_qp_resp.
type QueryQPResp struct {
	Dest, AltDest QPDest
	Caps          QPCaps
	QPAttr
	SignalAll bool
	_         [5]uint8
}

// Mcast is struct ib_uverbs_attach_mcast and struct ib_uverbs_detach_mcast.
type Mcast struct {
	GID    ib.GID
	QP     Handle
	LID, _ ib.LID
}

// SRQInit is what the two forms of create_srq share.
type SRQInit struct {
	PD                 Handle
	Depth, SGEs, Limit uint32
}

// CreateSRQ is struct ib_uverbs_create_srq.
type CreateSRQ struct {
	_      response
	Cookie Cookie
	SRQInit
}

// CreateXSRQ is struct ib_uverbs_create_xsrq.
type CreateXSRQ struct {
	_      response
	Cookie Cookie
	Type   uint32
	SRQInit
	_ [3]uint32
}

// CreateSRQResp is struct ib_uverbs_create_srq_resp.
type CreateSRQResp struct {
	Handle         Handle
	Depth, SGEs, _ uint32
}

// ModifySRQ is struct ib_uverbs_modify_srq.
type ModifySRQ struct {
	Handle             Handle
	Mask, Depth, Limit uint32
}

// QuerySRQResp is struct ib_uverbs_query_srq_resp.
type QuerySRQResp struct{ Depth, SGEs, Limit, _ uint32 }

// Firmware is the version that every adapter reports, as text and as a number.
const (
	Firmware       = "1.0.0"
	FirmwareNumber = 1 << 32
)

// DeviceCaps is what an adapter has of enum ib_uverbs_device_cap_flags.
const DeviceCaps = 1<<1 | 1<<2 | // counts P_Key and Q_Key violations
	1<<4 | 1<<5 | 1<<6 | 1<<7 | // migrates, changes ports, checks an AH's port, takes a current state
	1<<10 | 1<<11 | 1<<12 | 1<<13 | // port active events, a system GUID, RNR NAKs, resizing SRQs
	1<<17 | 1<<21 | 1<<24 | // windows, invalidation, type 2B
	1<<40 // atomic write
