package abi

import "github.com/verbena-ib/verbena/internal/ib"

// CMABI is RDMA_USER_CM_ABI_VERSION, the version of rdma_cm's interface (rdma/rdma_user_cm.h).
const CMABI = 4

// CMCommand is a command that a program writes to rdma_cm, after a CMHeader.
type CMCommand uint32

// These are the commands of rdma_cm: RDMA_USER_CM_CMD_*.
const (
	CMCreateID CMCommand = iota
	CMDestroyID
	CMBindIP
	CMResolveIP
	CMResolveRoute
	CMQueryRoute
	CMConnect
	CMListen
	CMAccept
	CMReject
	CMDisconnect
	CMInitQPAttr
	CMGetEvent
	CMGetOption
	CMSetOption
	CMNotify
	CMJoinIP
	CMLeave
	CMMigrateID
	CMQuery
	CMBind
	CMResolveAddr
	CMJoin
)

// CMID identifies an rdma_cm_id, or a membership of a multicast group.
type CMID uint32

// SockAddrIP holds a struct sockaddr_in6, or the shorter struct sockaddr_in.
type SockAddrIP [28]byte

// SockAddr is struct sockaddr_storage, which can also hold a struct sockaddr_ib.
type SockAddr [128]byte

// MaxPrivateData is RDMA_MAX_PRIVATE_DATA, the size of every buffer for private data.
const MaxPrivateData = 256

// CMHeader is struct rdma_ucm_cmd_hdr.
type CMHeader struct {
	Command CMCommand `c:"cmd"`
	In      uint16    `c:"in"`  // the size of the arguments
	Out     uint16    `c:"out"` // the size of the response buffer
}

// CMCreateIDArgs is struct rdma_ucm_create_id.
type CMCreateIDArgs struct {
	Cookie   Cookie  `c:"uid"`
	Response ib.Addr `c:"response"`
	Space    uint16  `c:"ps"`
	QPType   uint8   `c:"qp_type"`
	_        [5]byte
}

// CMDestroyIDArgs is struct rdma_ucm_destroy_id, which CMLeave takes too.
type CMDestroyIDArgs struct {
	Response ib.Addr `c:"response"`
	ID       CMID    `c:"id"`
	_        uint32
}

// CMMigrateIDArgs is struct rdma_ucm_migrate_id.
type CMMigrateIDArgs struct {
	Response ib.Addr `c:"response"`
	ID       CMID    `c:"id"`
	FD       int32   `c:"fd"` // the event channel that has the id now
}

// CMBindIPArgs is struct rdma_ucm_bind_ip.
type CMBindIPArgs struct {
	_    ib.Addr    // response
	Addr SockAddrIP `c:"addr"`
	ID   CMID       `c:"id"`
}

// CMBindArgs is struct rdma_ucm_bind.
type CMBindArgs struct {
	ID       CMID     `c:"id"`
	Size     uint16   `c:"addr_size"`
	Reserved uint16   `c:"reserved"`
	Addr     SockAddr `c:"addr"`
}

// CMResolveIPArgs is struct rdma_ucm_resolve_ip.
type CMResolveIPArgs struct {
	Src     SockAddrIP `c:"src_addr"`
	Dst     SockAddrIP `c:"dst_addr"`
	ID      CMID       `c:"id"`
	Timeout uint32     `c:"timeout_ms"`
}

// CMResolveAddrArgs is struct rdma_ucm_resolve_addr.
type CMResolveAddrArgs struct {
	ID       CMID     `c:"id"`
	Timeout  uint32   `c:"timeout_ms"`
	SrcSize  uint16   `c:"src_size"`
	DstSize  uint16   `c:"dst_size"`
	Reserved uint32   `c:"reserved"`
	Src      SockAddr `c:"src_addr"`
	Dst      SockAddr `c:"dst_addr"`
}

// CMResolveRouteArgs is struct rdma_ucm_resolve_route.
type CMResolveRouteArgs struct {
	ID      CMID   `c:"id"`
	Timeout uint32 `c:"timeout_ms"`
}

// CMListenArgs is struct rdma_ucm_listen.
type CMListenArgs struct {
	ID      CMID   `c:"id"`
	Backlog uint32 `c:"backlog"`
}

// CMConnParam is struct rdma_ucm_conn_param.
type CMConnParam struct {
	QPN         ib.QPN               `c:"qp_num"`
	QKey        ib.QKey              `c:"qkey"`
	Private     [MaxPrivateData]byte `c:"private_data"`
	PrivateLen  uint8                `c:"private_data_len"`
	SRQ         uint8                `c:"srq"`
	Resources   uint8                `c:"responder_resources"`
	Depth       uint8                `c:"initiator_depth"`
	FlowControl uint8                `c:"flow_control"`
	Retries     uint8                `c:"retry_count"`
	RNRRetries  uint8                `c:"rnr_retry_count"`
	Valid       uint8                `c:"valid"`
}

// CMUDParam is struct rdma_ucm_ud_param.
type CMUDParam struct {
	QPN        ib.QPN               `c:"qp_num"`
	QKey       ib.QKey              `c:"qkey"`
	Path       AHAttr               `c:"ah_attr"`
	Private    [MaxPrivateData]byte `c:"private_data"`
	PrivateLen uint8                `c:"private_data_len"`
	_          [7]byte
}

// CMECE is struct rdma_ucm_ece, a vendor's options for enhanced connection establishment.
type CMECE struct {
	Vendor  uint32 `c:"vendor_id"`
	Options uint32 `c:"attr_mod"`
}

// CMConnectArgs is struct rdma_ucm_connect.
type CMConnectArgs struct {
	Params CMConnParam `c:"conn_param"`
	ID     CMID        `c:"id"`
	_      uint32
	ECE    CMECE `c:"ece"`
}

// CMAcceptArgs is struct rdma_ucm_accept.
type CMAcceptArgs struct {
	Cookie Cookie `c:"uid"`
	CMConnectArgs
}

// CMRejectArgs is struct rdma_ucm_reject.
type CMRejectArgs struct {
	ID         CMID  `c:"id"`
	PrivateLen uint8 `c:"private_data_len"`
	Reason     uint8 `c:"reason"`
	_          [2]byte
	Private    [MaxPrivateData]byte `c:"private_data"`
}

// CMDisconnectArgs is struct rdma_ucm_disconnect.
type CMDisconnectArgs struct {
	ID CMID `c:"id"`
}

// CMNotifyArgs is struct rdma_ucm_notify.
type CMNotifyArgs struct {
	ID    CMID   `c:"id"`
	Event uint32 `c:"event"`
}

// CMInitQPAttrArgs is struct rdma_ucm_init_qp_attr.
type CMInitQPAttrArgs struct {
	Response ib.Addr `c:"response"`
	ID       CMID    `c:"id"`
	State    uint32  `c:"qp_state"`
}

// CMJoinIPArgs is struct rdma_ucm_join_ip_mcast.
type CMJoinIPArgs struct {
	Response ib.Addr    `c:"response"`
	Cookie   Cookie     `c:"uid"`
	Addr     SockAddrIP `c:"addr"`
	ID       CMID       `c:"id"`
}

// CMJoinArgs is struct rdma_ucm_join_mcast.
type CMJoinArgs struct {
	Response ib.Addr  `c:"response"`
	Cookie   Cookie   `c:"uid"`
	ID       CMID     `c:"id"`
	Size     uint16   `c:"addr_size"`
	Flags    uint16   `c:"join_flags"`
	Addr     SockAddr `c:"addr"`
}

// CMOptionArgs is struct rdma_ucm_set_option.
type CMOptionArgs struct {
	Value ib.Addr `c:"optval"`
	ID    CMID    `c:"id"`
	Level uint32  `c:"level"`
	Name  uint32  `c:"optname"`
	Len   uint32  `c:"optlen"`
}

// CMGetEventArgs is struct rdma_ucm_get_event.
type CMGetEventArgs struct {
	Response ib.Addr `c:"response"`
}

// CMEventResp is struct rdma_ucm_event_resp.
type CMEventResp struct {
	Cookie Cookie    `c:"uid"`
	ID     CMID      `c:"id"`
	Type   uint32    `c:"event"`
	Status int32     `c:"status"`
	Params [304]byte `c:"param"` // a CMConnParam or a CMUDParam
	_      uint32
	ECE    CMECE `c:"ece"`
}

// CMQueryArgs is struct rdma_ucm_query. CMQueryRoute takes it too, and ignores Option.
type CMQueryArgs struct {
	Response ib.Addr `c:"response"`
	ID       CMID    `c:"id"`
	Option   uint32  `c:"option"`
}

// CMQueryRouteResp is struct rdma_ucm_query_route_resp.
type CMQueryRouteResp struct {
	Node     [8]byte        `c:"node_guid"`
	Paths    [2]UserPathRec `c:"ib_route"`
	Src      SockAddrIP     `c:"src_addr"`
	Dst      SockAddrIP     `c:"dst_addr"`
	NumPaths uint32         `c:"num_paths"`
	Port     ib.PortNum     `c:"port_num"`
	_        [3]byte
	Device   uint32 `c:"ibdev_index"`
	_        uint32
}

// CMQueryAddrResp is struct rdma_ucm_query_addr_resp.
type CMQueryAddrResp struct {
	Node    [8]byte    `c:"node_guid"`
	Port    ib.PortNum `c:"port_num"`
	_       uint8
	PKey    Big16    `c:"pkey"`
	SrcSize uint16   `c:"src_size"`
	DstSize uint16   `c:"dst_size"`
	Src     SockAddr `c:"src_addr"`
	Dst     SockAddr `c:"dst_addr"`
	Device  uint32   `c:"ibdev_index"`
	_       uint32
}

// CMQueryPathResp is struct rdma_ucm_query_path_resp. A PathRecData follows it for each path.
type CMQueryPathResp struct {
	NumPaths uint32 `c:"num_paths"`
	_        uint32
}

// UserPathRec is struct ib_user_path_rec, a PathRecord with a member for each of its fields.
type UserPathRec struct {
	DGID             ib.GID `c:"dgid"`
	SGID             ib.GID `c:"sgid"`
	DLID             Big16  `c:"dlid"`
	SLID             Big16  `c:"slid"`
	_                uint32 // raw_traffic
	FlowLabel        Big32  `c:"flow_label"`
	Reversible       uint32 `c:"reversible"`
	MTU              uint32 `c:"mtu"`
	PKey             Big16  `c:"pkey"`
	HopLimit         uint8  `c:"hop_limit"`
	TrafficClass     uint8  `c:"traffic_class"`
	Paths            uint8  `c:"numb_path"`
	SL               uint8  `c:"sl"`
	MTUSelector      uint8  `c:"mtu_selector"`
	RateSelector     uint8  `c:"rate_selector"`
	Rate             uint8  `c:"rate"`
	LifetimeSelector uint8  `c:"packet_life_time_selector"`
	Lifetime         uint8  `c:"packet_life_time"`
	Preference       uint8  `c:"preference"`
}

// PathRecData is struct ib_path_rec_data, a PathRecord in its wire format.
type PathRecData struct {
	Flags  uint32 `c:"flags"`
	_      uint32
	Record [64]byte `c:"path_rec"`
}

// These are the flags of a PathRecData.
const (
	// PathPrimary marks the primary path, for management packets and data in both directions:
	// IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL.
	PathPrimary = 1 | 2 | 8 | 32
	// PathAlternate is IB_PATH_ALTERNATE.
	PathAlternate = 4
)

// FullQPAttr is struct ib_uverbs_qp_attr, the response to CMInitQPAttr.
type FullQPAttr struct {
	Mask         uint32  `c:"qp_attr_mask"`
	State        uint32  `c:"qp_state"`
	CurrentState uint32  `c:"cur_qp_state"`
	MTU          uint32  `c:"path_mtu"`
	Migration    uint32  `c:"path_mig_state"`
	QKey         ib.QKey `c:"qkey"`
	RecvPSN      ib.PSN  `c:"rq_psn"`
	SendPSN      ib.PSN  `c:"sq_psn"`
	DestQP       ib.QPN  `c:"dest_qp_num"`
	Access       uint32  `c:"qp_access_flags"`
	Path         AHAttr  `c:"ah_attr"`
	AltPath      AHAttr  `c:"alt_ah_attr"`
	_            QPCaps
	PKeyIndex    uint16     `c:"pkey_index"`
	AltPKeyIndex uint16     `c:"alt_pkey_index"`
	_            uint8      // en_sqd_async_notify
	_            uint8      // sq_draining
	RdAtomic     uint8      `c:"max_rd_atomic"`
	DestRdAtomic uint8      `c:"max_dest_rd_atomic"`
	RNRTimer     uint8      `c:"min_rnr_timer"`
	Port         ib.PortNum `c:"port_num"`
	Timeout      uint8      `c:"timeout"`
	Retries      uint8      `c:"retry_cnt"`
	RNRRetries   uint8      `c:"rnr_retry"`
	AltPort      ib.PortNum `c:"alt_port_num"`
	AltTimeout   uint8      `c:"alt_timeout"`
	_            [5]uint8
}
