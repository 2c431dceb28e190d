package verbs

import (
	"time"

	"github.com/verbena-ib/verbena/internal/backend"
	"github.com/verbena-ib/verbena/internal/ib"
)

// State is the state of a QP.
type State uint8

// These are the states of a QP.
const (
	StateReset State = iota // it takes no requests
	StateInit               // initialised: receives can be posted
	StateRTR                // ready to receive
	StateRTS                // ready to send
	StateSQD                // send queue drained: it starts no new sends
	StateSQE                // send queue error: a UC or UD QP's send has failed, and it still receives
	StateError              // it has failed, and flushes every request
)

// String returns the state's name in libibverbs, without the prefix IBV_QPS_.
func (s State) String() string { return ib.QPState(s).String() }

// Migration is a QP's state of automatic path migration.
type Migration uint8

// These are the states of automatic path migration.
const (
	Migrated Migration = iota // no alternate path is ready; setting this on an armed QP migrates it
	Rearm                     // an alternate path is loaded, and the QP waits for its peer to load one
	Armed                     // the QP migrates if its path fails
)

// Attr holds a QP's attributes (an ibv_qp_attr). Times are rounded up to the next that
// InfiniBand can express.
type Attr struct {
	State               State
	NotifyDrained       bool   // asks for EventDrained, on the way to StateSQD
	Rights              Access // the kinds of remote access that the QP allows
	Port                PortNum
	PKeyIndex           uint16 // the partition's index in the port's P_Key table
	QKey                QKey
	Path                Path // the primary path
	MTU                 MTU  // the path MTU
	PeerQP              QPN
	RecvPSN, SendPSN    PSN
	ReadsIn, ReadsOut   uint8         // the most outstanding reads and atomics, as responder and requester
	Timeout             time.Duration // how long to wait for an acknowledgement; 0 means for ever
	RNRWait             time.Duration // how long the peer is told to wait if no receive is posted
	Retries, RNRRetries uint8         // from 0 to 7; 7 RNR retries means for ever
	Migration           Migration
	Alternate           Alternate
}

// Alternate is the alternate path, which a QP switches to when it migrates.
type Alternate struct {
	Path      Path
	PKeyIndex uint16
	Timeout   time.Duration
}

// AttrMask selects fields of an [Attr]. It has the values of ibv_qp_attr_mask.
type AttrMask uint32

// Each of these selects the field of Attr that it is named after.
const (
	AttrState AttrMask = 1 << iota
	_                  // IBV_QP_CUR_STATE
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
	_ // IBV_QP_CAP
	AttrPeerQP
)

// allAttrs has the bits that have names above.
const allAttrs = AttrState | AttrNotifyDrained | AttrRights | AttrPKeyIndex | AttrPort | AttrQKey |
	AttrPath | AttrMTU | AttrTimeout | AttrRetries | AttrRNRRetries | AttrRecvPSN | AttrReadsOut |
	AttrAlternate | AttrRNRWait | AttrSendPSN | AttrReadsIn | AttrMigration | AttrPeerQP

// maxTimeCode is the highest value of the five bits that encode a time.
const maxTimeCode = 31

// ackTimeout encodes the shortest timeout that is at least d, or else the longest.
func ackTimeout(d time.Duration) ib.AckTimeout {
	var t ib.AckTimeout
	for t < maxTimeCode && t.Duration() < d {
		t++
	}
	return t
}

// rnrTimer encodes the shortest wait that is at least d, or else the longest, whose code is 0.
func rnrTimer(d time.Duration) ib.RNRTimer {
	for t := ib.RNRTimer(1); t <= maxTimeCode; t++ {
		if t.Duration() >= d {
			return t
		}
	}
	return 0
}

// Modify changes the attributes that the mask selects. The rules of ibv_modify_qp say which
// attributes each change of state needs and allows.
func (qp *QP) Modify(a Attr, mask AttrMask) error {
	if qp.isZero() {
		return failed("modify QP", backend.ZeroValue("QP"))
	}
	return qp.o.do("modify "+qp.o.name, func() error { return qp.modify(a, mask) })
}

// modify needs the device locked.
func (qp *QP) modify(a Attr, mask AttrMask) error {
	if _, ok := a.MTU.code(); !ok && mask&AttrMTU != 0 {
		return invalidMTU(a.MTU)
	}
	if unknown := mask &^ allAttrs; unknown != 0 {
		return invalid("the attributes %#x are unknown", uint32(unknown))
	}
	if err := qp.back.Modify(a.internal(), ib.QPAttrMask(mask)); err != nil {
		return err
	}
	if mask&AttrState != 0 {
		qp.state = a.State
		if a.State == StateReset {
			qp.unsignaled = 0
		}
	}
	return nil
}

// Query returns the QP's present attributes.
func (qp *QP) Query() (attr Attr, err error) {
	if qp.isZero() {
		return Attr{}, failed("query QP", backend.ZeroValue("QP"))
	}
	err = qp.o.do("query "+qp.o.name, func() error {
		a, err := qp.back.Query()
		attr = attrOf(&a)
		return err
	})
	return attr, err
}

func (a *Attr) internal() ib.QPAttr {
	mtu, _ := a.MTU.code()
	return ib.QPAttr{
		State:         ib.QPState(a.State),
		NotifyDrained: a.NotifyDrained,
		Access:        ib.Access(a.Rights),
		Port:          ib.PortNum(a.Port),
		PKeyIndex:     a.PKeyIndex,
		QKey:          ib.QKey(a.QKey),
		Path:          a.Path.internal(),
		MTU:           mtu,
		DestQP:        ib.QPN(a.PeerQP),
		RecvPSN:       ib.PSN(a.RecvPSN),
		SendPSN:       ib.PSN(a.SendPSN),
		DestRdAtomic:  a.ReadsIn,
		RdAtomic:      a.ReadsOut,
		Timeout:       ackTimeout(a.Timeout),
		RNRTimer:      rnrTimer(a.RNRWait),
		Retries:       a.Retries,
		RNRRetries:    a.RNRRetries,
		Migration:     ib.MigrationState(a.Migration),
		Alt: ib.AltPath{
			Path:      a.Alternate.Path.internal(),
			PKeyIndex: a.Alternate.PKeyIndex,
			Port:      ib.PortNum(a.Alternate.Path.Port),
			Timeout:   ackTimeout(a.Alternate.Timeout),
		},
	}
}

func attrOf(a *ib.QPAttr) Attr {
	return Attr{
		State:         State(a.State),
		NotifyDrained: a.NotifyDrained,
		Rights:        Access(a.Access),
		Port:          PortNum(a.Port),
		PKeyIndex:     a.PKeyIndex,
		QKey:          QKey(a.QKey),
		Path:          pathOf(a.Path),
		MTU:           mtuOf(a.MTU),
		PeerQP:        QPN(a.DestQP),
		RecvPSN:       PSN(a.RecvPSN),
		SendPSN:       PSN(a.SendPSN),
		ReadsIn:       a.DestRdAtomic,
		ReadsOut:      a.RdAtomic,
		Timeout:       a.Timeout.Duration(),
		RNRWait:       a.RNRTimer.Duration(),
		Retries:       a.Retries,
		RNRRetries:    a.RNRRetries,
		Migration:     Migration(a.Migration),
		Alternate: Alternate{
			Path:      pathOf(a.Alt.Path),
			PKeyIndex: a.Alt.PKeyIndex,
			Timeout:   a.Alt.Timeout.Duration(),
		},
	}
}
