package hca

import "github.com/verbena-ib/verbena/internal/ib"

// Queue is what send, receive and completion queues have in common. Their storage belongs to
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
	// Hold keeps grantees from taking requests, until Release. It interrupts one that is slow to let go.
	Hold()
	Release()
}

// CompletionQueue holds completions until they are polled.
type CompletionQueue interface {
	Queue
	// Push adds a completion unless the queue is full.
	Push(wc *ib.WC) bool
	// Resize makes room for at least n entries, keeping those there.
	Resize(n int) error
	// Arm asks for one completion event. It never weakens an earlier request.
	Arm(arm Arm)
	// Disarm disarms the queue if it is armed at least so strongly, and reports whether it was.
	Disarm(least Arm) bool
}

// Storage makes the queues of QPs, SRQs and CQs, in memory that their user can reach. It may round
// depths up.
type Storage interface {
	// NewSendQueue makes a queue whose entries hold so many SGEs, or so many inline bytes.
	NewSendQueue(depth, sges, inline int) (SendQueue, error)
	NewRecvQueue(depth, sges int) (RecvQueue, error)
	NewCompletionQueue(depth int) (CompletionQueue, error)
	// Silent reports whether receives are posted without a call of Doorbell. A QP in the error
	// state then has to poll for receives to flush.
	Silent() bool
}
