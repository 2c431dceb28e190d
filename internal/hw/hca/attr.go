package hca

import (
	"fmt"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// QPState is a queue pair's state (IBA 10.3.1).
type QPState uint8

// The states.
const (
	StateReset QPState = iota
	StateInit
	StateRTR
	StateRTS
	StateSQD
	StateSQE
	StateError
)

func (s QPState) String() string {
	if s > StateError {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}[s]
}

// MigrationState is the state of automatic path migration (IBA 17.2.8).
type MigrationState uint8

// The states.
const (
	Migrated MigrationState = iota
	Rearm
	Armed
)

// AckTimeout is the five-bit encoding of how long a requester waits for an ACK.
type AckTimeout uint8

// Duration decodes the timeout. Zero means for ever.
func (t AckTimeout) Duration() time.Duration {
	if t == 0 {
		return 0
	}
	return 4096 * time.Nanosecond << t
}

// RetryForever is the RNR retry count that never runs out.
const RetryForever = 7

// QPAttr is the attributes of a queue pair.
type QPAttr struct {
	State, CurrentState QPState
	NotifyDrained       bool
	Draining            bool // only in queries
	Access              Access
	PKeyIndex           uint16
	Port                ib.PortNum
	QKey                ib.QKey
	Path                Path
	MTU                 ib.MTU
	Timeout             AckTimeout
	Retries, RNRRetries uint8
	RecvPSN, SendPSN    ib.PSN
	RdAtomic            uint8 // outstanding as requester
	DestRdAtomic        uint8 // outstanding as responder
	RNRTimer            wire.RNRTimer
	DestQP              ib.QPN
	Migration           MigrationState
	Alt                 AltPath
}

// AltPath is what a QP switches to when it migrates.
type AltPath struct {
	Path      Path
	PKeyIndex uint16
	Port      ib.PortNum
	Timeout   AckTimeout
}

// QPAttrMask chooses among the fields of an Attr.
type QPAttrMask uint32

// The fields.
const (
	AttrState QPAttrMask = 1 << iota
	AttrCurrentState
	AttrNotifyDrained
	AttrAccess
	AttrPKeyIndex
	AttrPort
	AttrQKey
	AttrPath
	AttrMTU
	AttrTimeout
	AttrRetries
	AttrRNRRetries
	AttrRecvPSN
	AttrRdAtomic
	AttrAltPath
	AttrRNRTimer
	AttrSendPSN
	AttrDestRdAtomic
	AttrMigration
	_ // the queues' sizes, which cannot be changed
	AttrDestQP
)

func (m QPAttrMask) String() string {
	return flagNames(m, "IBV_QP_", `STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV
		PATH_MTU TIMEOUT RETRY_CNT RNR_RETRY RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH MIN_RNR_TIMER SQ_PSN
		MAX_DEST_RD_ATOMIC PATH_MIG_STATE CAP DEST_QPN`)
}

// Query returns the attributes, with the PSNs that come next.
func (qp *QP) Query() QPAttr {
	qp.revokeGrants()
	attr := qp.attr
	attr.CurrentState, attr.Draining = attr.State, qp.req.draining
	attr.SendPSN, attr.RecvPSN = qp.req.end.psn(), qp.resp.expected
	return attr
}
