package ib

import (
	"fmt"
)

// QPType is a queue pair's service.
type QPType uint8

// The types. SMI is a port's QP0, and GSI its QP1.
const (
	SMI QPType = iota
	GSI
	RC
	UC
	UD
)

// QPCaps are the sizes of a QP's queues.
type QPCaps struct {
	SendWRs, RecvWRs, SendSGEs, RecvSGEs, Inline int
}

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

// RetryForever is the RNR retry count that never runs out.
const RetryForever = 7

// QPAttr is the attributes of a queue pair.
type QPAttr struct {
	State, CurrentState QPState
	NotifyDrained       bool
	Draining            bool // only in queries
	Access              Access
	PKeyIndex           uint16
	Port                PortNum
	QKey                QKey
	Path                Path
	MTU                 MTU
	Timeout             AckTimeout
	Retries, RNRRetries uint8
	RecvPSN, SendPSN    PSN
	RdAtomic            uint8 // outstanding as requester
	DestRdAtomic        uint8 // outstanding as responder
	RNRTimer            RNRTimer
	DestQP              QPN
	Migration           MigrationState
	Alt                 AltPath
}

// AltPath is what a QP switches to when it migrates.
type AltPath struct {
	Path      Path
	PKeyIndex uint16
	Port      PortNum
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

// QPN is a 24-bit queue pair number.
type QPN uint32

// The queue pair numbers with fixed meanings.
const (
	QP0          QPN = 0
	QP1          QPN = 1
	MulticastQPN QPN = 0xffffff
)

func (n QPN) String() string { return fmt.Sprintf("%#x", uint32(n)) }
