package abi

import "github.com/verbena-ib/verbena/internal/ib"

// Command is a uverbs command, from enum ib_uverbs_write_cmds. Programs once sent these with
// write(2), and now wrap them in the ioctl method MethodInvokeWrite.
type Command uint32

// These are the commands that Verbena serves: IB_USER_VERBS_CMD_*.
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

	// Extended is IB_USER_VERBS_CMD_FLAG_EXTENDED. It selects the extensible form of a command,
	// whose response is cut to the size of the program's buffer.
	Extended Command = 1 << 31
)

// Handle identifies an object, such as a PD or a QP, within its context.
type Handle uint32

// Cookie is a value that the program gives when it creates an object, and gets back in the
// object's events: user_handle in uverbs, and uid in rdma_cm.
type Cookie uint64

// response is the pointer to the response buffer with which a command starts, unless it is
// extended. The ioctl passes that buffer as an attribute, so the pointer is ignored.
type response = uint64

// Extension is the two members that follow the original part of every extended response.
type Extension struct {
	CompMask uint32 `c:"comp_mask"`
	Length   uint32 `c:"response_length"`
}

// NoArgs is a command without arguments, such as struct ib_uverbs_alloc_pd.
type NoArgs struct {
	_ response
}

// HandleArgs is a command whose only argument is an object, such as struct ib_uverbs_destroy_qp.
type HandleArgs struct {
	_      response
	Handle Handle `c:"qp_handle"`
	_      uint32
}

// GetContextResp is struct ib_uverbs_get_context_resp.
type GetContextResp struct {
	AsyncFD     uint32 `c:"async_fd"`
	CompVectors uint32 `c:"num_comp_vectors"`
}

// DeviceAttr is struct ib_uverbs_query_device_resp.
type DeviceAttr struct {
	Firmware        uint64     `c:"fw_ver"`
	NodeGUID        [8]byte    `c:"node_guid"`
	SystemGUID      [8]byte    `c:"sys_image_guid"`
	MaxMRSize       uint64     `c:"max_mr_size"`
	PageSizes       uint64     `c:"page_size_cap"`
	Vendor          uint32     `c:"vendor_id"`
	Part            uint32     `c:"vendor_part_id"`
	Hardware        uint32     `c:"hw_ver"`
	MaxQP           uint32     `c:"max_qp"`
	MaxWR           uint32     `c:"max_qp_wr"`
	Caps            uint32     `c:"device_cap_flags"`
	MaxSGE          uint32     `c:"max_sge"`
	MaxReadSGE      uint32     `c:"max_sge_rd"`
	MaxCQ           uint32     `c:"max_cq"`
	MaxCQE          uint32     `c:"max_cqe"`
	MaxMR           uint32     `c:"max_mr"`
	MaxPD           uint32     `c:"max_pd"`
	MaxDestRdAtomic uint32     `c:"max_qp_rd_atom"`
	_               uint32     // max_ee_rd_atom
	MaxAllRdAtomic  uint32     `c:"max_res_rd_atom"`
	MaxRdAtomic     uint32     `c:"max_qp_init_rd_atom"`
	_               uint32     // max_ee_init_rd_atom
	AtomicCap       uint32     `c:"atomic_cap"`
	_               uint32     // max_ee
	_               uint32     // max_rdd
	MaxMW           uint32     `c:"max_mw"`
	_               uint32     // max_raw_ipv6_qp
	_               uint32     // max_raw_ethy_qp
	MaxGroups       uint32     `c:"max_mcast_grp"`
	MaxGroupMembers uint32     `c:"max_mcast_qp_attach"`
	MaxAttached     uint32     `c:"max_total_mcast_qp_attach"`
	MaxAH           uint32     `c:"max_ah"`
	_               uint32     // max_fmr
	_               uint32     // max_map_per_fmr
	MaxSRQ          uint32     `c:"max_srq"`
	MaxSRQWR        uint32     `c:"max_srq_wr"`
	MaxSRQSGE       uint32     `c:"max_srq_sge"`
	MaxPKeys        uint16     `c:"max_pkeys"`
	AckDelay        uint8      `c:"local_ca_ack_delay"`
	Ports           ib.PortNum `c:"phys_port_cnt"`
	_               uint32
}

// DeviceAttrEx is the start of struct ib_uverbs_ex_query_device_resp, up to the last member that
// Verbena sets.
type DeviceAttrEx struct {
	DeviceAttr `c:"base"`
	Extension
	ODP    uint64 `c:"odp_caps.general_caps"`
	ODPRC  uint32 `c:"odp_caps.per_transport_caps.rc_odp_caps"`
	ODPUC  uint32 `c:"odp_caps.per_transport_caps.uc_odp_caps"`
	ODPUD  uint32 `c:"odp_caps.per_transport_caps.ud_odp_caps"`
	_      uint32
	_      uint64 // timestamp_mask
	_      uint64 // hca_core_clock
	CapsEx uint64 `c:"device_cap_flags_ex"`
}

// QueryPort is struct ib_uverbs_query_port.
type QueryPort struct {
	_    response
	Port ib.PortNum `c:"port_num"`
	_    [7]uint8
}

// PortAttr is struct ib_uverbs_query_port_resp.
type PortAttr struct {
	Caps           ib.PortCaps  `c:"port_cap_flags"`
	MaxMessage     uint32       `c:"max_msg_sz"`
	PKeyViolations uint32       `c:"bad_pkey_cntr"`
	QKeyViolations uint32       `c:"qkey_viol_cntr"`
	GIDs           uint32       `c:"gid_tbl_len"`
	PKeys          uint16       `c:"pkey_tbl_len"`
	LID            ib.LID       `c:"lid"`
	SMLID          ib.LID       `c:"sm_lid"`
	State          ib.PortState `c:"state"`
	MaxMTU         ib.MTU       `c:"max_mtu"`
	MTU            ib.MTU       `c:"active_mtu"`
	LMC            ib.LMC       `c:"lmc"`
	VLs            uint8        `c:"max_vl_num"`
	SMSL           ib.SL        `c:"sm_sl"`
	SubnetTimeout  uint8        `c:"subnet_timeout"`
	_              uint8        // init_type_reply
	Width          uint8        `c:"active_width"`
	Speed          uint8        `c:"active_speed"`
	Phys           ib.PhysState `c:"phys_state"`
	LinkLayer      uint8        `c:"link_layer"`
	NeedsGRH       uint8        `c:"flags"` // IB_UVERBS_QPF_GRH_REQUIRED is the only one
	_              uint8
}

// RegMR is struct ib_uverbs_reg_mr.
type RegMR struct {
	_      response
	Start  ib.Addr `c:"start"`
	Length uint64  `c:"length"`
	IOVA   ib.Addr `c:"hca_va"`
	PD     Handle  `c:"pd_handle"`
	Access uint32  `c:"access_flags"`
}

// RegMRResp is struct ib_uverbs_reg_mr_resp.
type RegMRResp struct {
	Handle Handle `c:"mr_handle"`
	LKey   ib.Key `c:"lkey"`
	RKey   ib.Key `c:"rkey"`
}

// AllocMW is struct ib_uverbs_alloc_mw.
type AllocMW struct {
	_    response
	PD   Handle `c:"pd_handle"`
	Type uint8  `c:"mw_type"`
	_    [3]uint8
}

// AllocMWResp is struct ib_uverbs_alloc_mw_resp.
type AllocMWResp struct {
	Handle Handle `c:"mw_handle"`
	RKey   ib.Key `c:"rkey"`
}

// CQInit is the members that CreateCQ and CreateCQEx share.
type CQInit struct {
	Cookie  Cookie `c:"user_handle"`
	Depth   uint32 `c:"cqe"`
	Vector  uint32 `c:"comp_vector"`
	Channel int32  `c:"comp_channel"` // a descriptor, or -1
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
	CompMask uint32 `c:"comp_mask"`
	Flags    uint32 `c:"flags"`
	_        uint32
}

// CreateCQResp is struct ib_uverbs_create_cq_resp.
type CreateCQResp struct {
	Handle Handle `c:"cq_handle"`
	Depth  uint32 `c:"cqe"`
}

// ResizeCQ is struct ib_uverbs_resize_cq.
type ResizeCQ struct {
	_      response
	Handle Handle `c:"cq_handle"`
	Depth  uint32 `c:"cqe"`
}

// ResizeCQResp is struct ib_uverbs_resize_cq_resp.
type ResizeCQResp struct {
	Depth uint32 `c:"cqe"`
	_     uint32
}

// NotifyCQ is struct ib_uverbs_req_notify_cq.
type NotifyCQ struct {
	Handle        Handle `c:"cq_handle"`
	SolicitedOnly uint32 `c:"solicited_only"`
}

// DestroyCQResp is struct ib_uverbs_destroy_cq_resp.
type DestroyCQResp struct {
	CompletionEvents uint32 `c:"comp_events_reported"`
	AsyncEvents      uint32 `c:"async_events_reported"`
}

// QPCaps is struct ib_uverbs_qp_cap.
type QPCaps struct {
	SendWRs  uint32 `c:"max_send_wr"`
	RecvWRs  uint32 `c:"max_recv_wr"`
	SendSGEs uint32 `c:"max_send_sge"`
	RecvSGEs uint32 `c:"max_recv_sge"`
	Inline   uint32 `c:"max_inline_data"`
}

// QPInit is the members that CreateQP and CreateQPEx share.
type QPInit struct {
	Cookie    Cookie `c:"user_handle"`
	PD        Handle `c:"pd_handle"`
	SendCQ    Handle `c:"send_cq_handle"`
	RecvCQ    Handle `c:"recv_cq_handle"`
	SRQ       Handle `c:"srq_handle"`
	Caps      QPCaps
	SignalAll uint8 `c:"sq_sig_all"`
	Type      uint8 `c:"qp_type"`
	HasSRQ    uint8 `c:"is_srq"`
	_         uint8
}

// CreateQP is struct ib_uverbs_create_qp.
type CreateQP struct {
	_ response
	QPInit
}

// CreateQPEx is struct ib_uverbs_ex_create_qp.
type CreateQPEx struct {
	QPInit
	CompMask uint32 `c:"comp_mask"`
	Flags    uint32 `c:"create_flags"`
	_        uint32 // rwq_ind_tbl_handle
	_        uint32 // source_qpn
}

// CreateQPResp is struct ib_uverbs_create_qp_resp.
type CreateQPResp struct {
	Handle Handle `c:"qp_handle"`
	QPN    ib.QPN `c:"qpn"`
	Caps   QPCaps
	_      uint32
}

// LocalRoute is the members of an address vector that QPDest and AHAttr both end with.
type LocalRoute struct {
	SL         ib.SL      `c:"sl"`
	PathBits   uint8      `c:"src_path_bits"`
	StaticRate uint8      `c:"static_rate"`
	Global     uint8      `c:"is_global"`
	Port       ib.PortNum `c:"port_num"`
}

// LocalRouteOf returns the LocalRoute of a path.
func LocalRouteOf(p ib.Path) LocalRoute {
	return LocalRoute{
		SL: p.SL, PathBits: p.PathBits, StaticRate: p.StaticRate,
		Global: Flag(p.Global), Port: p.Port,
	}
}

// QPDest is struct ib_uverbs_qp_dest, the address vector of a connected QP.
type QPDest struct {
	DGID         ib.GID `c:"dgid"`
	FlowLabel    uint32 `c:"flow_label"`
	DLID         ib.LID `c:"dlid"`
	_            uint16
	SGIDIndex    uint8 `c:"sgid_index"`
	HopLimit     uint8 `c:"hop_limit"`
	TrafficClass uint8 `c:"traffic_class"`
	LocalRoute
}

// AHAttr is struct ib_uverbs_ah_attr, the address vector of an address handle.
type AHAttr struct {
	DGID         ib.GID `c:"grh.dgid"`
	FlowLabel    uint32 `c:"grh.flow_label"`
	SGIDIndex    uint8  `c:"grh.sgid_index"`
	HopLimit     uint8  `c:"grh.hop_limit"`
	TrafficClass uint8  `c:"grh.traffic_class"`
	_            uint8
	DLID         ib.LID `c:"dlid"`
	LocalRoute
	_ uint8
}

// CreateAH is struct ib_uverbs_create_ah.
type CreateAH struct {
	_    response
	_    Cookie
	PD   Handle `c:"pd_handle"`
	_    uint32
	Attr AHAttr `c:"attr"`
}

// QPAttr is the members that ModifyQP and QueryQPResp share.
type QPAttr struct {
	QKey         ib.QKey    `c:"qkey"`
	RecvPSN      ib.PSN     `c:"rq_psn"`
	SendPSN      ib.PSN     `c:"sq_psn"`
	DestQP       ib.QPN     `c:"dest_qp_num"`
	Access       uint32     `c:"qp_access_flags"`
	PKeyIndex    uint16     `c:"pkey_index"`
	AltPKeyIndex uint16     `c:"alt_pkey_index"`
	State        uint8      `c:"qp_state"`
	CurrentState uint8      `c:"cur_qp_state"`
	MTU          ib.MTU     `c:"path_mtu"`
	Migration    uint8      `c:"path_mig_state"`
	Drain        uint8      `c:"en_sqd_async_notify"` // sq_draining in a query
	RdAtomic     uint8      `c:"max_rd_atomic"`
	DestRdAtomic uint8      `c:"max_dest_rd_atomic"`
	RNRTimer     uint8      `c:"min_rnr_timer"`
	Port         ib.PortNum `c:"port_num"`
	Timeout      uint8      `c:"timeout"`
	Retries      uint8      `c:"retry_cnt"`
	RNRRetries   uint8      `c:"rnr_retry"`
	AltPort      ib.PortNum `c:"alt_port_num"`
	AltTimeout   uint8      `c:"alt_timeout"`
}

// ModifyQP is struct ib_uverbs_modify_qp.
type ModifyQP struct {
	Dest    QPDest `c:"dest"`
	AltDest QPDest `c:"alt_dest"`
	Handle  Handle `c:"qp_handle"`
	Mask    uint32 `c:"attr_mask"`
	QPAttr
	_ uint16
}

// QueryQPResp is struct ib_uverbs_query_qp_resp.
type QueryQPResp struct {
	Dest    QPDest `c:"dest"`
	AltDest QPDest `c:"alt_dest"`
	Caps    QPCaps
	QPAttr
	SignalAll bool `c:"sq_sig_all"`
	_         [5]uint8
}

// Mcast is struct ib_uverbs_attach_mcast, and the identical struct ib_uverbs_detach_mcast.
type Mcast struct {
	GID ib.GID `c:"gid"`
	QP  Handle `c:"qp_handle"`
	LID ib.LID `c:"mlid"`
	_   uint16
}

// SRQInit is the members that CreateSRQ and CreateXSRQ share.
type SRQInit struct {
	PD    Handle `c:"pd_handle"`
	Depth uint32 `c:"max_wr"`
	SGEs  uint32 `c:"max_sge"`
	Limit uint32 `c:"srq_limit"`
}

// CreateSRQ is struct ib_uverbs_create_srq.
type CreateSRQ struct {
	_      response
	Cookie Cookie `c:"user_handle"`
	SRQInit
}

// CreateXSRQ is struct ib_uverbs_create_xsrq.
type CreateXSRQ struct {
	_      response
	Cookie Cookie `c:"user_handle"`
	Type   uint32 `c:"srq_type"`
	SRQInit
	_ uint32 // max_num_tags
	_ uint32 // xrcd_handle
	_ uint32 // cq_handle
}

// CreateSRQResp is struct ib_uverbs_create_srq_resp.
type CreateSRQResp struct {
	Handle Handle `c:"srq_handle"`
	Depth  uint32 `c:"max_wr"`
	SGEs   uint32 `c:"max_sge"`
	_      uint32 // srqn
}

// ModifySRQ is struct ib_uverbs_modify_srq.
type ModifySRQ struct {
	Handle Handle `c:"srq_handle"`
	Mask   uint32 `c:"attr_mask"`
	Depth  uint32 `c:"max_wr"`
	Limit  uint32 `c:"srq_limit"`
}

// QuerySRQResp is struct ib_uverbs_query_srq_resp.
type QuerySRQResp struct {
	Depth uint32 `c:"max_wr"`
	SGEs  uint32 `c:"max_sge"`
	Limit uint32 `c:"srq_limit"`
	_     uint32
}
