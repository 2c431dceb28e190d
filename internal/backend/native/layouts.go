//go:build linux && cgo && (amd64 || arm64)

package native

// This file has the layouts of infiniband/verbs.h. Those that only C allocates stop at
// the last field that is used.

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// opaque is an object that is only handed back.
type opaque struct{ _ uintptr }

// ibvContext has the functions that the header calls inline.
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
	_, asyncFD         int32
}

type ibvCompChannel struct {
	_  uintptr
	fd int32
}

type ibvDeviceAttr struct {
	_                                 [14]uint64
	maxWR, caps, maxSGE, _, _, maxCQE int32
	_, _, maxReadsIn, _, _            int32
	maxReadsOut, _, atomics, _, _     int32
	maxMW                             int32
	_                                 [47]byte
	ports                             uint8
	_                                 uint32
}

type ibvPortAttr struct {
	state, _, mtu, gids    int32
	_                      [4]uint32
	pkeys                  uint16
	lid, smLID             ib.LID
	_                      [5]uint8
	width, speed, _, layer uint8
	_                      [17]byte // with room for later fields
}

type ibvGIDEntry struct {
	gid           ib.GID
	_, _, kind, _ uint32
}

type ibvMR struct {
	_          [4]uintptr
	_          uint32
	lkey, rkey ib.Key
}

type ibvMW struct {
	_    [2]uintptr
	rkey ib.Key
}

type ibvQP struct {
	_   [6]uintptr
	_   uint32
	num ib.QPN
}

type ibvSRQAttr struct{ maxWR, maxSGE, limit uint32 }

type ibvSRQInitAttr struct {
	_ uintptr
	ibvSRQAttr
}

type ibvQPInitAttr struct {
	_                   uintptr
	sendCQ, recvCQ, srq *opaque
	caps                [5]uint32
	kind, _             uint32
}

type ibvAHAttr struct {
	_                             [0]uint64
	dgid                          ib.GID
	flowLabel                     uint32
	sgidIndex, hopLimit, class, _ uint8
	dlid                          ib.LID
	sl                            ib.SL
	pathBits, staticRate          uint8
	global                        bool
	port                          ib.PortNum
}

func ahAttrOf(p ib.Path) ibvAHAttr {
	return ibvAHAttr{
		dgid: p.DGID, flowLabel: p.FlowLabel, sgidIndex: p.SGIDIndex, hopLimit: p.HopLimit, class: p.TrafficClass,
		dlid: p.DLID, sl: p.SL, pathBits: p.PathBits, staticRate: p.StaticRate, global: p.Global, port: p.Port,
	}
}

func (a *ibvAHAttr) path() ib.Path {
	return ib.Path{
		Port: a.port, DLID: a.dlid, SL: a.sl, PathBits: a.pathBits, StaticRate: a.staticRate,
		Global: a.global, DGID: a.dgid, SGIDIndex: a.sgidIndex, HopLimit: a.hopLimit, TrafficClass: a.class, FlowLabel: a.flowLabel,
	}
}

type ibvQPAttr struct {
	state, _, mtu, migration uint32
	qkey                     ib.QKey
	recvPSN, sendPSN         ib.PSN
	destQP                   ib.QPN
	access                   ib.Access
	_                        [5]uint32
	path, altPath            ibvAHAttr
	pkeyIndex, altPKeyIndex  uint16
	notifyDrained, _         bool
	readsOut, readsIn        uint8
	rnrTimer                 ib.RNRTimer
	port                     ib.PortNum
	timeout                  ib.AckTimeout
	retries, rnrRetries      uint8
	altPort                  ib.PortNum
	altTimeout               ib.AckTimeout
	_                        uint32
}

func qpAttrOf(a ib.QPAttr) *ibvQPAttr {
	return &ibvQPAttr{
		state: uint32(a.State), mtu: uint32(a.MTU), migration: uint32(a.Migration), qkey: a.QKey, recvPSN: a.RecvPSN, sendPSN: a.SendPSN,
		destQP: a.DestQP, access: a.Access, path: ahAttrOf(a.Path), altPath: ahAttrOf(a.Alt.Path), pkeyIndex: a.PKeyIndex, altPKeyIndex: a.Alt.PKeyIndex,
		notifyDrained: a.NotifyDrained, readsOut: a.RdAtomic, readsIn: a.DestRdAtomic, rnrTimer: a.RNRTimer, port: a.Port,
		timeout: a.Timeout, retries: a.Retries, rnrRetries: a.RNRRetries, altPort: a.Alt.Port, altTimeout: a.Alt.Timeout,
	}
}

func (a *ibvQPAttr) attr() ib.QPAttr {
	return ib.QPAttr{
		State: ib.QPState(a.state), NotifyDrained: a.notifyDrained, Access: a.access, PKeyIndex: a.pkeyIndex, Port: a.port, QKey: a.qkey,
		Path: a.path.path(), MTU: ib.MTU(a.mtu), Timeout: a.timeout, Retries: a.retries, RNRRetries: a.rnrRetries,
		RecvPSN: a.recvPSN, SendPSN: a.sendPSN, RdAtomic: a.readsOut, DestRdAtomic: a.readsIn, RNRTimer: a.rnrTimer, DestQP: a.destQP,
		Migration: ib.MigrationState(a.migration), Alt: ib.AltPath{Path: a.altPath.path(), PKeyIndex: a.altPKeyIndex, Port: a.altPort, Timeout: a.altTimeout},
	}
}

// ibvRecvWR is also how a send request starts. An hca.SGE is an ibv_sge.
type ibvRecvWR struct {
	id         ib.WRID
	next, sges uintptr
	count      int32
	op         ib.WROpcode // padding in a receive
}

type ibvSendWR struct {
	ibvRecvWR
	flags  ib.SendFlags
	imm    ib.Immediate // or the key to invalidate
	union  [4]uint64    // for RDMA, an atomic or a datagram
	_      uint64
	window uintptr
	key    ib.Key
	region uintptr
	addr   ib.Addr
	length uint64
	rights ib.Access
}

type ibvWC struct {
	id           ib.WRID
	status       ib.WCStatus
	op           ib.WCOpcode
	_, length    uint32
	imm          ib.Immediate
	qp, sourceQP ib.QPN
	flags        ib.WCFlags
	_            uint16
	slid         ib.LID
	_            uint32
}

type ibvAsyncEvent struct {
	element uintptr // or, in its lower half, a port
	kind    ib.EventType
}
