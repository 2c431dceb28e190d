package verbs

import (
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
)

// State is a QP's.
type State uint8

// The states: ready to receive, ready to send, send queue drained, and send queue in error.
const (
	StateReset State = iota
	StateInit
	StateRTR
	StateRTS
	StateSQD
	StateSQE
	StateError
)

func (s State) String() string { return ib.QPState(s).String() }

// Migration is the state of automatic path migration.
type Migration uint8

// The states.
const (
	Migrated Migration = iota
	Rearm
	Armed
)

// Attr is a QP's attributes. Times are rounded up to what InfiniBand can express.
type Attr struct {
	State               State
	NotifyDrained       bool
	Rights              Access
	Port                PortNum
	PKeyIndex           uint16
	QKey                QKey
	Path                Path
	MTU                 MTU
	PeerQP              QPN
	RecvPSN, SendPSN    PSN
	ReadsIn, ReadsOut   uint8         // and atomics, that may be under way
	Timeout             time.Duration // for an acknowledgement; 0 is for ever
	RNRWait             time.Duration // that a peer is told to wait, when no receive is posted
	Retries, RNRRetries uint8         // up to 7, which for RNR is for ever
	Migration           Migration
	Alternate           Alternate
}

// Alternate is what a QP switches to when it migrates.
type Alternate struct {
	Path      Path
	PKeyIndex uint16
	Timeout   time.Duration
}

// AttrMask chooses among the fields of an Attr, with the values of ibv_qp_attr_mask.
type AttrMask uint32

// The fields.
const (
	AttrState AttrMask = 1 << iota
	_
	AttrNotifyDrained
	AttrRights
	AttrPKeyIndex
	AttrPort
	AttrQKey
	AttrPath
	AttrMTU
	AttrTimeout
	AttrRetries
	AttrRNRRetries
	AttrRecvPSN
	AttrReadsOut
	AttrAlternate
	AttrRNRWait
	AttrSendPSN
	AttrReadsIn
	AttrMigration
	_
	AttrPeerQP
)

const longestCode = 31

func ackTimeout(d time.Duration) (t ib.AckTimeout) {
	for t < longestCode && t.Duration() < d {
		t++
	}
	return t
}

// rnrTimer ends at code 0, which is the longest time.
func rnrTimer(d time.Duration) ib.RNRTimer {
	for t := ib.RNRTimer(1); t <= longestCode; t++ {
		if t.Duration() >= d {
			return t
		}
	}
	return 0
}

// Modify changes the attributes that the mask names, by the rules of ibv_modify_qp.
func (qp *QP) Modify(a Attr, mask AttrMask) error {
	return qp.o.do("modify "+qp.o.name, func() error { return qp.modify(a, mask) })
}

func (qp *QP) modify(a Attr, mask AttrMask) error {
	mtu, known := a.MTU.code()
	if mask&AttrMTU != 0 && !known {
		return invalid("an MTU is a power of two from 256 to 4096, not %d", a.MTU)
	} else if unknown := mask&^(AttrPeerQP|(AttrMigration<<1-1)) | mask&AttrMask(ib.AttrCurrentState); unknown != 0 {
		return invalid("the attributes %#x are unknown", uint32(unknown))
	}
	alt := &a.Alternate
	err := qp.back.Modify(ib.QPAttr{
		State: ib.QPState(a.State), NotifyDrained: a.NotifyDrained, Access: ib.Access(a.Rights), Port: ib.PortNum(a.Port), PKeyIndex: a.PKeyIndex,
		QKey: ib.QKey(a.QKey), Path: a.Path.internal(), MTU: mtu, DestQP: ib.QPN(a.PeerQP), RecvPSN: ib.PSN(a.RecvPSN), SendPSN: ib.PSN(a.SendPSN),
		DestRdAtomic: a.ReadsIn, RdAtomic: a.ReadsOut, Timeout: ackTimeout(a.Timeout), RNRTimer: rnrTimer(a.RNRWait),
		Retries: a.Retries, RNRRetries: a.RNRRetries, Migration: ib.MigrationState(a.Migration),
		Alt: ib.AltPath{Path: alt.Path.internal(), PKeyIndex: alt.PKeyIndex, Port: ib.PortNum(alt.Path.Port), Timeout: ackTimeout(alt.Timeout)},
	}, ib.QPAttrMask(mask))
	if err == nil && mask&AttrState != 0 {
		if qp.state = a.State; a.State == StateReset {
			qp.unsignaled = 0
		}
	}
	return err
}

// Query returns the attributes.
func (qp *QP) Query() (attr Attr, err error) {
	err = qp.o.do("query "+qp.o.name, func() error {
		a, err := qp.back.Query()
		attr = Attr{
			State(a.State), a.NotifyDrained, Access(a.Access), PortNum(a.Port), a.PKeyIndex, QKey(a.QKey), pathOf(a.Path), mtuOf(a.MTU),
			QPN(a.DestQP), PSN(a.RecvPSN), PSN(a.SendPSN), a.DestRdAtomic, a.RdAtomic, a.Timeout.Duration(), a.RNRTimer.Duration(),
			a.Retries, a.RNRRetries, Migration(a.Migration), Alternate{pathOf(a.Alt.Path), a.Alt.PKeyIndex, a.Alt.Timeout.Duration()},
		}
		return err
	})
	return attr, err
}
