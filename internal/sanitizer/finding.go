package sanitizer

// Kind is the name of a check, as reports and suppressions files have it.
type Kind string

// These are the checks.
const (
	BufferChanged     Kind = "buffer-changed"
	MissingFence      Kind = "missing-fence"
	StaleRegion       Kind = "stale-region"
	InvalidBuffer     Kind = "invalid-buffer"
	DestroyedInFlight Kind = "destroyed-in-flight"
	SendQueueOverflow Kind = "send-queue-overflow"
	CQOverrun         Kind = "cq-overrun"
	TooManyReads      Kind = "too-many-reads"
	ForkedChild       Kind = "forked-child"
)

// Finding is one occurrence of a proven mistake, as a check has found it.
type Finding struct {
	Kind Kind
	// What says what has happened, and to which objects.
	What string
	// Calls are those that had a part in it, the post first.
	Calls []Call
}

// Call is one of a program's calls.
type Call struct {
	// Role says what the call did, as in "the request was posted".
	Role string
	// Stack is nil if none was recorded.
	Stack Stack
}

// advice is the part of a report that is the same for all of its kind.
type advice struct {
	hardware string // what a real adapter does
	fix      string
}

func adviceByKind() map[Kind]advice {
	return map[Kind]advice{
		BufferChanged: {
			hardware: "The adapter reads the buffer at any time until the request completes, " +
				"so the peer gets the old bytes, the new ones or a mixture.",
			fix: "Leave the buffer alone until you have polled the completion of this request or of a " +
				"later one on its QP, or post it with IBV_SEND_INLINE.",
		},
		MissingFence: {
			hardware: "The adapter does not wait for a read or an atomic before it starts the next " +
				"request, which may therefore send what the buffer held before.",
			fix: "Post the later request with IBV_SEND_FENCE, or wait for the earlier one's completion.",
		},
		StaleRegion: {
			hardware: "A region stays on the pages that were registered. The adapter reads and writes " +
				"those without an error, while the program sees others at the same address.",
			fix: "Deregister a region before its memory is freed or unmapped, and have a registration " +
				"cache drop it then. Or register it with IBV_ACCESS_ON_DEMAND.",
		},
		InvalidBuffer: {
			hardware: "The adapter knows only the region's bounds. It reads or overwrites whatever " +
				"the program keeps at that address now.",
			fix: "Keep a buffer allocated until its request has completed, and give no SGE a length " +
				"beyond its buffer's.",
		},
		DestroyedInFlight: {
			hardware: "The request fails or is lost whenever the adapter is slower than the call that " +
				"destroys the object, which depends on the load.",
			fix: "Wait for the request's completion first. To abandon requests, move their QP to " +
				"IBV_QPS_ERR, and poll until they have been flushed.",
		},
		SendQueueOverflow: {
			hardware: "The post fails with ENOMEM. A request keeps its place in the send queue until " +
				"its completion, or that of a later request, has been polled.",
			fix: "Post at least one request in every max_send_wr with IBV_SEND_SIGNALED, poll the " +
				"completions, and count the free places.",
		},
		CQOverrun: {
			hardware: "The CQ gets IBV_EVENT_CQ_ERR, its QPs fail, and completions are lost. An adapter " +
				"that rounds the CQ's size up hides that until the load is higher.",
			fix: "Give the CQ room for every request that its QPs can have outstanding, or poll it sooner.",
		},
		TooManyReads: {
			hardware: "Once more reads and atomics are in flight than the responder has room for, " +
				"one fails with IBV_WC_REM_INV_REQ_ERR, and the connection ends.",
			fix: "Keep max_rd_atomic (initiator_depth in rdma_cm) at or below the peer's " +
				"max_dest_rd_atomic (responder_resources).",
		},
		ForkedChild: {
			hardware: "The child has no share in its parent's queues and regions. It crashes, " +
				"corrupts the parent's queues, or moves the parent's bytes and not its own.",
			fix: "Open the device again in the child, and leave the parent's objects alone there, " +
				"also in exit handlers and destructors.",
		},
	}
}
