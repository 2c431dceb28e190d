//go:build linux && cgo && (amd64 || arm64)

package native

// This file has the struct layouts of infiniband/verbs.h: ibvFooBar is struct ibv_foo_bar.
// Fields that are not used are blank, and a struct that only C allocates stops at the last
// field that is used.

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// opaque is a C object whose address is only handed back to the library.
type opaque struct{ _ uintptr }

// ibvContext includes the table of operations, which the header's inline functions call.
type ibvContext struct {
	device             *opaque
	_                  [7]uintptr
	allocMW            function
	_                  uintptr
	deallocMW          function
	_                  uintptr
	pollCQ, notifyCQ   function
	_                  [7]uintptr
	postSRQRecv        function
	_                  [4]uintptr
	postSend, postRecv function
	_                  [5]uintptr
	_                  int32 // cmd_fd
	asyncFD            int32
}

type ibvCompChannel struct {
	_  uintptr // context
	fd int32
}

type ibvDeviceAttr struct {
	_           [14]uint64 // fw_ver to max_qp
	maxWR       int32
	caps        int32
	maxSGE      int32
	_           [2]int32 // max_sge_rd, max_cq
	maxCQE      int32
	_           [2]int32 // max_mr, max_pd
	maxReadsIn  int32    // max_qp_rd_atom
	_           [2]int32
	maxReadsOut int32 // max_qp_init_rd_atom
	_           int32
	atomics     int32
	_           [2]int32
	maxMW       int32
	_           [9]int32 // max_raw_ipv6_qp to max_srq
	maxSRQWR    int32
	maxSRQSGE   int32
	_           [3]byte // max_pkeys, local_ca_ack_delay
	ports       uint8
	_           uint32
}

type ibvPortAttr struct {
	state        int32
	_            int32 // max_mtu
	mtu          int32
	gids         int32
	_            [4]uint32 // port_cap_flags to qkey_viol_cntr
	pkeys        uint16
	lid, smLID   ib.LID
	_            [5]uint8 // lmc to init_type_reply
	width, speed uint8
	_            uint8 // phys_state
	linkLayer    uint8
	_            [17]byte // with room for later fields
}

type ibvGIDEntry struct {
	gid     ib.GID
	_       [2]uint32 // gid_index, port_num
	gidType uint32
	_       uint32 // ndev_ifindex
}

type ibvMR struct {
	_          [4]uintptr // context, pd, addr, length
	_          uint32     // handle
	lkey, rkey ib.Key
}

type ibvMW struct {
	_    [2]uintptr // context, pd
	rkey ib.Key
}

type ibvQP struct {
	_   [6]uintptr // context to srq
	_   uint32     // handle
	num ib.QPN
}

type ibvSRQAttr struct{ maxWR, maxSGE, limit uint32 }

type ibvSRQInitAttr struct {
	_    uintptr // srq_context
	attr ibvSRQAttr
}

type ibvQPCap struct{ sendWRs, recvWRs, sendSGEs, recvSGEs, inline uint32 }

type ibvQPInitAttr struct {
	_                   uintptr // qp_context
	sendCQ, recvCQ, srq *opaque
	caps                ibvQPCap
	qpType              uint32
	_                   uint32 // sq_sig_all
}

type ibvAHAttr struct {
	_                                 [0]uint64 // aligns the struct as union ibv_gid does
	dgid                              ib.GID
	flowLabel                         uint32
	sgidIndex, hopLimit, trafficClass uint8
	_                                 uint8
	dlid                              ib.LID
	sl                                ib.SL
	pathBits, staticRate              uint8
	global                            bool
	port                              ib.PortNum
}

func ahAttrOf(p ib.Path) ibvAHAttr {
	return ibvAHAttr{
		dgid:         p.DGID,
		flowLabel:    p.FlowLabel,
		sgidIndex:    p.SGIDIndex,
		hopLimit:     p.HopLimit,
		trafficClass: p.TrafficClass,
		dlid:         p.DLID,
		sl:           p.SL,
		pathBits:     p.PathBits,
		staticRate:   p.StaticRate,
		global:       p.Global,
		port:         p.Port,
	}
}

func (a *ibvAHAttr) path() ib.Path {
	return ib.Path{
		Port:         a.port,
		DLID:         a.dlid,
		SL:           a.sl,
		PathBits:     a.pathBits,
		StaticRate:   a.staticRate,
		Global:       a.global,
		DGID:         a.dgid,
		SGIDIndex:    a.sgidIndex,
		HopLimit:     a.hopLimit,
		TrafficClass: a.trafficClass,
		FlowLabel:    a.flowLabel,
	}
}

type ibvQPAttr struct {
	state                   uint32
	_                       uint32 // cur_qp_state
	mtu, migration          uint32
	qkey                    ib.QKey
	recvPSN, sendPSN        ib.PSN
	destQP                  ib.QPN
	access                  ib.Access
	_                       ibvQPCap
	path, altPath           ibvAHAttr
	pkeyIndex, altPKeyIndex uint16
	notifyDrained           bool
	_                       bool // sq_draining
	readsOut, readsIn       uint8
	rnrTimer                ib.RNRTimer
	port                    ib.PortNum
	timeout                 ib.AckTimeout
	retries, rnrRetries     uint8
	altPort                 ib.PortNum
	altTimeout              ib.AckTimeout
	_                       uint32 // rate_limit
}

func qpAttrOf(a ib.QPAttr) *ibvQPAttr {
	return &ibvQPAttr{
		state:         uint32(a.State),
		mtu:           uint32(a.MTU),
		migration:     uint32(a.Migration),
		qkey:          a.QKey,
		recvPSN:       a.RecvPSN,
		sendPSN:       a.SendPSN,
		destQP:        a.DestQP,
		access:        a.Access,
		path:          ahAttrOf(a.Path),
		altPath:       ahAttrOf(a.Alt.Path),
		pkeyIndex:     a.PKeyIndex,
		altPKeyIndex:  a.Alt.PKeyIndex,
		notifyDrained: a.NotifyDrained,
		readsOut:      a.RdAtomic,
		readsIn:       a.DestRdAtomic,
		rnrTimer:      a.RNRTimer,
		port:          a.Port,
		timeout:       a.Timeout,
		retries:       a.Retries,
		rnrRetries:    a.RNRRetries,
		altPort:       a.Alt.Port,
		altTimeout:    a.Alt.Timeout,
	}
}

func (a *ibvQPAttr) attr() ib.QPAttr {
	return ib.QPAttr{
		State:         ib.QPState(a.state),
		NotifyDrained: a.notifyDrained,
		Access:        a.access,
		PKeyIndex:     a.pkeyIndex,
		Port:          a.port,
		QKey:          a.qkey,
		Path:          a.path.path(),
		MTU:           ib.MTU(a.mtu),
		Timeout:       a.timeout,
		Retries:       a.retries,
		RNRRetries:    a.rnrRetries,
		RecvPSN:       a.recvPSN,
		SendPSN:       a.sendPSN,
		RdAtomic:      a.readsOut,
		DestRdAtomic:  a.readsIn,
		RNRTimer:      a.rnrTimer,
		DestQP:        a.destQP,
		Migration:     ib.MigrationState(a.migration),
		Alt: ib.AltPath{
			Path:      a.altPath.path(),
			PKeyIndex: a.altPKeyIndex,
			Port:      a.altPort,
			Timeout:   a.altTimeout,
		},
	}
}

// ibvRecvWR is also how a send request starts.
type ibvRecvWR struct {
	id    ib.WRID
	next  uintptr
	sges  uintptr // ib.SGE has the layout of struct ibv_sge
	count int32
	op    ib.WROpcode // padding in a receive
}

type ibvSendWR struct {
	ibvRecvWR
	flags ib.SendFlags
	imm   ib.Immediate // or the key to invalidate
	union [4]uint64    // wr.rdma, wr.atomic or wr.ud
	_     uint64       // qp_type
	bind  ibvBindMW
}

// ibvBindMW is the member bind_mw of a send request.
type ibvBindMW struct {
	window uintptr
	rkey   ib.Key
	region uintptr
	addr   ib.Addr
	length uint64
	rights ib.Access
}

type ibvWC struct {
	id           ib.WRID
	status       ib.WCStatus
	op           ib.WCOpcode
	_            uint32 // vendor_err
	length       uint32
	imm          ib.Immediate // or the key that was invalidated
	qp, sourceQP ib.QPN
	flags        ib.WCFlags
	_            uint16 // pkey_index
	slid         ib.LID
	sl           ib.SL
	pathBits     uint8
}

type ibvAsyncEvent struct {
	element   uintptr // a CQ, a QP or an SRQ or, in the lower half, a port's number
	eventType ib.EventType
}
