package backend

import (
	"sync"

	"github.com/verbena-ib/verbena/internal/ib"
)

// Device is an open adapter. The caller must hold its lock to use it or its objects. Posting,
// polling and arming are the exceptions: they need only a lock from NewQueueLock.
type Device interface {
	sync.Locker
	// NewQueueLock returns a lock for one queue. While it is held, the device cannot be locked.
	NewQueueLock() sync.Locker
	Limits() (Limits, error)
	Port(ib.PortNum) (Port, error)
	NewPD() (PD, error)
	// NewCQ creates a CQ. It calls notify for each completion event, with the device locked.
	NewCQ(depth int, notify func(), onEvent ib.EventHandler) (CQ, error)
	// Failure returns the cause of a QP's first error, or "" if that is not known.
	Failure(ib.QPN) string
	// NoteMisuse hears of a call that was refused for its caller's mistake. It needs the device
	// locked, or any of its queues.
	NoteMisuse(refusal error)
	// Close closes the device. It takes the lock itself.
	Close()
}

// Event is an asynchronous event of a port or of a whole device.
type Event struct {
	Type ib.EventType
	Port ib.PortNum
}

// Limits holds a device's capabilities. It has the fields of verbs.Limits.
type Limits struct {
	Ports, Depth, Completions, Spans, Reads int
	Atomics, Windows                        bool
	SRQDepth, SRQSpans                      int
}

// Port holds a port's attributes, as verbs.Port describes them.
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

// Object is any verbs object on a device.
type Object interface{ Destroy() error }

// PD is a protection domain.
type PD interface {
	Object
	Register(memory []byte, rights ib.Access) (Object, Keys, error)
	// NewWindow allocates a memory window of type 2, and returns its first key too.
	NewWindow() (Object, ib.Key, error)
	NewAH(ib.Path) (Object, error)
	NewSRQ(depth, spans int, onEvent ib.EventHandler) (SRQ, error)
	NewQP(QPConfig) (QP, ib.QPN, error)
}

// Keys holds what work requests need to name a region.
type Keys struct {
	Start         ib.Addr // the address of its first byte
	Local, Remote ib.Key  // its L_Key and R_Key
}

// CQ is a completion queue.
type CQ interface {
	Object
	// Poll returns at most n completions, which are valid until the next call.
	Poll(n int) ([]ib.WC, error)
	// Arm asks for one notification, of the next completion.
	Arm() error
}

// Receiver is a QP or an SRQ, as something that takes receive requests.
type Receiver interface {
	Object
	// PostRecv posts one or more requests, and returns how many were accepted.
	PostRecv([]ib.RecvWR) (int, error)
}

// SRQ is a shared receive queue.
type SRQ interface {
	Receiver
	// SetLimit arms the SRQ's limit event.
	SetLimit(n int) error
}

// QPConfig describes a queue pair.
type QPConfig struct {
	Type           ib.QPType
	SendCQ, RecvCQ CQ
	SRQ            SRQ // may be nil
	Caps           ib.QPCaps
	OnEvent        ib.EventHandler
}

// QP is a queue pair.
type QP interface {
	Receiver
	// PostSend posts one or more requests, and returns how many were accepted.
	PostSend([]Send) (int, error)
	Modify(ib.QPAttr, ib.QPAttrMask) error
	Query() (ib.QPAttr, error)
	// Attach attaches a UD QP to a multicast group. It cannot be destroyed until it is detached.
	Attach(group ib.GID, lid ib.LID) error
	Detach(group ib.GID, lid ib.LID) error
}

// Send is a send request, with the objects that it names. An inline request has both its SGEs
// and a copy of its data, so that a back end can use either.
type Send struct {
	ib.SendWR
	AH, Window, Region Object
}
