package abi

import "github.com/verbena-ib/verbena/internal/ib"

// CMABI is the version of the interface of rdma_cm (rdma/rdma_user_cm.h).
const CMABI = 4

// CMCommand is a command that is written to rdma_cm.
type CMCommand uint32

// The commands.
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

// CMID names an id, or a membership of a group.
type CMID uint32

// The two sizes in which socket addresses come.
type (
	// SockAddrIP is a struct sockaddr_in6, or the start of one.
	SockAddrIP [28]byte
	// SockAddr is a struct sockaddr_storage.
	SockAddr [128]byte
)

// The structures of the commands are named after their C originals, less rdma_ucm_.
type (
	// CMHeader is cmd_hdr.
	CMHeader struct {
		Command CMCommand
		In, Out uint16
	}
	// CMCreateIDArgs is create_id.
	CMCreateIDArgs struct {
		Cookie   Cookie
		Response ib.Addr
		Space    uint16
		QPType   uint8
		_        [5]byte
	}
	// CMAsk is destroy_id, query, init_qp_attr and migrate_id.
	CMAsk struct {
		Response ib.Addr
		ID       CMID
		Arg      uint32
	}
	// CMTell is resolve_route, listen and notify, and without Arg, disconnect.
	CMTell struct {
		ID  CMID
		Arg uint32
	}
	// CMBindIPArgs is bind_ip.
	CMBindIPArgs struct {
		_    ib.Addr
		Addr SockAddrIP
		ID   CMID
	}
	// CMBindArgs is bind.
	CMBindArgs struct {
		ID             CMID
		Size, Reserved uint16
		Addr           SockAddr
	}
	// CMResolveIPArgs is resolve_ip.
	CMResolveIPArgs struct {
		Src, Dst SockAddrIP
		ID       CMID
		Timeout  uint32
	}
	// CMResolveAddrArgs is resolve_addr.
	CMResolveAddrArgs struct {
		ID               CMID
		Timeout          uint32
		SrcSize, DstSize uint16
		Reserved         uint32
		Src, Dst         SockAddr
	}
	// CMConnParam is conn_param.
	CMConnParam struct {
		QPN                                     ib.QPN
		QKey                                    ib.QKey
		Private                                 [256]byte
		PrivateLen, SRQ, Resources, Depth       uint8
		FlowControl, Retries, RNRRetries, Valid uint8
	}
	// CMUDParam is ud_param.
	CMUDParam struct {
		QPN        ib.QPN
		QKey       ib.QKey
		Path       AHAttr
		Private    [256]byte
		PrivateLen uint8
		_          [7]byte
	}
	// CMECE is ece.
	CMECE struct{ Vendor, Options uint32 }
	// CMConnectArgs is connect.
	CMConnectArgs struct {
		Params CMConnParam
		ID     CMID
		_      uint32
		CMECE
	}
	// CMAcceptArgs is accept.
	CMAcceptArgs struct {
		Cookie Cookie
		CMConnectArgs
	}
	// CMRejectArgs is reject.
	CMRejectArgs struct {
		ID                 CMID
		PrivateLen, Reason uint8
		_                  [2]byte
		Private            [256]byte
	}
	// CMJoinIPArgs is join_ip_mcast.
	CMJoinIPArgs struct {
		Response ib.Addr
		Cookie   Cookie
		Addr     SockAddrIP
		ID       CMID
	}
	// CMJoinArgs is join_mcast.
	CMJoinArgs struct {
		Response    ib.Addr
		Cookie      Cookie
		ID          CMID
		Size, Flags uint16
		Addr        SockAddr
	}
	// CMOptionArgs is set_option.
	CMOptionArgs struct {
		Value            ib.Addr
		ID               CMID
		Level, Name, Len uint32
	}
	// CMEventResp is event_resp. Params holds a CMParams or a CMDatagramParams.
	CMEventResp struct {
		Cookie Cookie
		ID     CMID
		Type   uint32
		Status int32
		Params [304]byte
		_      uint32
		CMECE
	}
	// CMQueryRouteResp is query_route_resp.
	CMQueryRouteResp struct {
		Node     [8]byte
		Paths    [2]UserPathRec
		Src, Dst SockAddrIP
		NumPaths uint32
		Port     ib.PortNum
		_        [3]byte
		Device   uint32
		_        uint32
	}
	// CMQueryAddrResp is query_addr_resp.
	CMQueryAddrResp struct {
		Node             [8]byte
		Port             ib.PortNum
		_                uint8
		PKey             Big16
		SrcSize, DstSize uint16
		Src, Dst         SockAddr
		Device           uint32
		_                uint32
	}
)

// UserPathRec is struct ib_user_path_rec.
type UserPathRec struct {
	DGID, SGID                             ib.GID
	DLID, SLID                             Big16
	_                                      uint32
	FlowLabel                              Big32
	Reversible, MTU                        uint32
	PKey                                   Big16
	HopLimit, TrafficClass, Paths, SL      uint8
	MTUSelector, RateSelector, Rate        uint8
	LifetimeSelector, Lifetime, Preference uint8
}

// PathRecData is struct ib_path_rec_data.
type PathRecData struct {
	Flags  uint32
	_      uint32
	Record [64]byte
}

// The flags of a CMPathData.
const (
	PathPrimary   = 1 | 2 | 8 | 32 // for management packets and data, both ways
	PathAlternate = 4
)

// AHAttr is struct ib_uverbs_ah_attr.
type AHAttr struct {
	DGID                                 ib.GID
	FlowLabel                            uint32
	SGIDIndex, HopLimit, TrafficClass, _ uint8
	DLID                                 ib.LID
	LocalRoute
	_ uint8
}

// FullQPAttr is struct ib_uverbs_qp_attr.
type FullQPAttr struct {
	Mask, State, CurrentState, MTU, Migration uint32
	QKey                                      ib.QKey
	RecvPSN, SendPSN                          ib.PSN
	DestQP                                    ib.QPN
	Access                                    uint32
	Path, AltPath                             AHAttr
	_                                         QPCaps
	PKeyIndex, AltPKeyIndex                   uint16
	_                                         [2]uint8
	RdAtomic, DestRdAtomic, RNRTimer          uint8
	Port                                      ib.PortNum
	Timeout, Retries, RNRRetries              uint8
	AltPort                                   ib.PortNum
	AltTimeout                                uint8
	_                                         [5]uint8
}
