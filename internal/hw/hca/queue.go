package hca

import "github.com/verbena-ib/verbena/internal/ib"

// Queue is what all kinds of queue have in common. Their storage belongs to
// whoever uses the adapter, and their contents are not trusted.
type Queue interface {
	// Cap returns how many entries fit.
	Cap() int
	// Len returns how many entries there are, or an error if the queue's
	// indexes make no sense.
	Len() (int, error)
	// Close frees the storage.
	Close()
}

// SendQueue holds send requests until they complete.
type SendQueue interface {
	Queue
	// Read decodes the i'th oldest request, reusing wr's slices.
	Read(i int, wr *ib.SendWR)
	// Pop removes the oldest request.
	Pop()
}

// RecvQueue holds receive requests until a message takes them.
type RecvQueue interface {
	Queue
	// Take removes the oldest request, if there is one, reusing wr's slice.
	Take(wr *ib.RecvWR) bool
	// Resize makes room for at least n entries, keeping those there.
	Resize(n int) error
	// SetLimit tells the queue the limit that its SRQ is armed with, or 0.
	SetLimit(n int)
}

// CompletionQueue holds completions until they are polled.
type CompletionQueue interface {
	Queue
	// Push adds a completion unless the queue is full.
	Push(wc *ib.WC) bool
	// Resize makes room for at least n entries, keeping those there.
	Resize(n int) error
	// Arm never weakens an earlier request.
	Arm(arm Arm)
	// Disarm disarms the queue if it is armed at least so strongly, and reports whether it was.
	Disarm(least Arm) bool
}

// Storage makes queues. It may round depths up.
type Storage interface {
	NewSendQueue(depth, sges, inline int) (SendQueue, error)
	NewRecvQueue(depth, sges int) (RecvQueue, error)
	NewCompletionQueue(depth int) (CompletionQueue, error)
	// Silent reports whether receives are posted without Doorbell being called.
	Silent() bool
}

// The limits of an adapter.
const (
	MaxQPs          = 1 << 14
	MaxCQs          = 1 << 15
	MaxSRQs         = 1 << 14
	MaxPDs          = 1 << 15
	MaxAHs          = 1 << 17
	MaxMRs          = 1 << 16
	MaxMWs          = 1 << 15
	MaxWRs          = 1<<15 - 1
	MaxCQEs         = 1<<19 - 1
	MaxSGEs         = 32
	MaxInline       = 512
	MaxRdAtomic     = 16
	MaxMessage      = 1 << 30
	MaxGroups       = 1024
	MaxGroupMembers = 256
)

// PortHandler takes the events of an adapter's ports, under Handler's rule.
type PortHandler func(ib.EventType, ib.PortNum)
