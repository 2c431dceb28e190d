package backend

import (
	"sync"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Device is an open adapter. It and its objects need it locked, but for posting,
// polling and arming, which need only their queue's lock.
type Device interface {
	sync.Locker
	// NewQueueLock returns a lock that also keeps the device from being locked.
	NewQueueLock() sync.Locker
	Limits() (Limits, error)
	Port(ib.PortNum) (Port, error)
	NewPD() (PD, error)
	// NewCQ calls notify with the device locked.
	NewCQ(depth int, notify func(), onEvent ib.EventHandler) (CQ, error)
	// Failure returns the cause of a QP's first error, if that is known.
	Failure(ib.QPN) string
	// Close takes the lock itself.
	Close()
}

// Event is one of a port or a device.
type Event struct {
	Type ib.EventType
	Port ib.PortNum
}

// Limits is what a device can do.
type Limits struct {
	Ports, Depth, Completions, Spans, Reads int
	Atomics, Windows                        bool
}

// Port is a port's state.
type Port struct {
	State      ib.PortState
	Ethernet   bool
	LID, SMLID ib.LID
	GID        ib.GID
	GIDIndex   uint8
	MTU        ib.MTU
	Gbps       float64
	PKeys      []ib.PKey
}

// Object is anything on a device.
type Object interface{ Destroy() error }

// PD is a protection domain.
type PD interface {
	Object
	Register(memory []byte, rights ib.Access) (Object, Keys, error)
	NewWindow() (Object, ib.Key, error)
	NewAH(ib.Path) (Object, error)
	NewSRQ(depth, spans int, onEvent ib.EventHandler) (SRQ, error)
	NewQP(QPConfig) (QP, ib.QPN, error)
}

// Keys are how work requests name a region.
type Keys struct {
	Start         ib.Addr
	Local, Remote ib.Key
}

// CQ is a completion queue.
type CQ interface {
	Object
	// Poll returns at most n completions, which are valid until the next call.
	Poll(n int) ([]ib.WC, error)
	Arm() error
}

// Receiver takes receive requests.
type Receiver interface {
	Object
	// PostRecv returns how many were posted.
	PostRecv([]ib.RecvWR) (int, error)
}

// SRQ is a shared receive queue.
type SRQ interface {
	Receiver
	SetLimit(n int) error
}

// QPConfig describes a queue pair.
type QPConfig struct {
	Type           ib.QPType
	SendCQ, RecvCQ CQ
	SRQ            SRQ
	Caps           ib.QPCaps
	OnEvent        ib.EventHandler
}

// QP is a queue pair.
type QP interface {
	Receiver
	// PostSend returns how many were posted.
	PostSend([]Send) (int, error)
	Modify(ib.QPAttr, ib.QPAttrMask) error
	Query() (ib.QPAttr, error)
}

// Send is a send request, and the objects that it names. An inline one has both its SGEs and its data.
type Send struct {
	ib.SendWR
	AH, Window, Region Object
}
