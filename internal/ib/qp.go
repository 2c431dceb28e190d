package ib

import (
	"fmt"
)

// QPN is a 24-bit queue pair number.
type QPN uint32

// The queue pair numbers with fixed meanings.
const (
	QP0          QPN = 0        // subnet management
	QP1          QPN = 1        // all other management classes
	MulticastQPN QPN = 0xffffff // the destination of every multicast packet
)

// String spells the number in hexadecimal.
func (n QPN) String() string { return fmt.Sprintf("%#x", uint32(n)) }

// QPType is a queue pair's transport service (enum ibv_qp_type, and the kernel's enum ib_qp_type).
type QPType uint8

// The types of queue pair.
const (
	SMI QPType = iota // the subnet management interface, a port's QP0
	GSI               // the general services interface, a port's QP1
	RC                // reliable connection
	UC                // unreliable connection
	UD                // unreliable datagram
)

// QPCaps are the sizes of a QP's queues (struct ibv_qp_cap).
type QPCaps struct {
	SendWRs, RecvWRs   int // the most outstanding work requests
	SendSGEs, RecvSGEs int // the most scatter/gather elements in one request
	Inline             int // the most bytes of inline data
}

// QPState is a queue pair's state (enum ibv_qp_state, IBA 10.3.1).
type QPState uint8

// The states of a queue pair.
const (
	StateReset QPState = iota
	StateInit          // receives may be posted
	StateRTR           // ready to receive
	StateRTS           // ready to send
	StateSQD           // send queue drained: no new send is started
	StateSQE           // send queue error: sends are flushed, and receives go on
	StateError         // all work requests are flushed
)

// String names the state as libibverbs does, without IBV_QPS_.
func (s QPState) String() string {
	if s > StateError {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}[s]
}

// MigrationState is a QP's state of automatic path migration (enum ibv_mig_state, IBA 17.2.8).
type MigrationState uint8

// The states of path migration.
const (
	Migrated MigrationState = iota // no alternate path is ready
	Rearm                          // one is loaded, and the QP waits for its peer to load one
	Armed                          // the QP can migrate
)

// RetryForever is the RNR retry count that never runs out.
const RetryForever = 7

// QPAttr holds the attributes of a queue pair (struct ibv_qp_attr). The comments give the names
// that differ there.
type QPAttr struct {
	State         QPState
	CurrentState  QPState
	NotifyDrained bool   // en_sqd_async_notify
	Draining      bool   // sq_draining, only in queries
	Access        Access // qp_access_flags: what the peer may do
	PKeyIndex     uint16
	Port          PortNum
	QKey          QKey
	Path          Path // ah_attr
	MTU           MTU  // path_mtu
	Timeout       AckTimeout
	Retries       uint8    // retry_cnt
	RNRRetries    uint8    // rnr_retry
	RecvPSN       PSN      // rq_psn
	SendPSN       PSN      // sq_psn
	RdAtomic      uint8    // max_rd_atomic: RDMA reads and atomics outstanding as requester
	DestRdAtomic  uint8    // max_dest_rd_atomic: the same as responder
	RNRTimer      RNRTimer // min_rnr_timer
	DestQP        QPN
	Migration     MigrationState // path_mig_state
	Alt           AltPath
}

// AltPath is the alternate path that a QP switches to when it migrates: the alt_ fields of struct
// ibv_qp_attr.
type AltPath struct {
	Path      Path
	PKeyIndex uint16
	Port      PortNum
	Timeout   AckTimeout
}

// QPAttrMask says which fields of a QPAttr are to be modified (enum ibv_qp_attr_mask).
type QPAttrMask uint32

// The bits of a QPAttrMask, each named after its field of QPAttr.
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
	_ // IBV_QP_CAP: the queues' sizes, which cannot be changed
	AttrDestQP
)

// String spells the mask as a C program does.
func (m QPAttrMask) String() string {
	const names = `STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV
		PATH_MTU TIMEOUT RETRY_CNT RNR_RETRY RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH MIN_RNR_TIMER SQ_PSN
		MAX_DEST_RD_ATOMIC PATH_MIG_STATE CAP DEST_QPN`
	return flagNames(m, "IBV_QP_", names)
}
