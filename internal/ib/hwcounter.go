package ib

import "fmt"

// HWCounter identifies one of the counters that an adapter keeps of the transport on a port. No management
// attribute has them: Linux shows them in hw_counters and through RDMA netlink. They are mlx5's, in its order.
type HWCounter uint8

// Those of a requester that count retries leave out the one that exceeds the QP's limit.
const (
	RxWriteRequests         HWCounter = iota // RDMA writes that responders have carried out
	RxReadRequests                           // likewise, reads
	RxAtomicRequests                         // likewise, atomics
	OutOfBuffer                              // messages that found no receive request
	OutOfSequence                            // gaps that responders have found in the PSNs
	DuplicateRequest                         // request packets that had already been carried out
	RNRNAKRetryErr                           // RNR NAKs received
	PacketSeqErr                             // NAKs received for a PSN sequence error
	ImpliedNAKSeqErr                         // responses that came ahead of that of a read or an atomic
	LocalAckTimeoutErr                       // ACK timeouts
	RespLocalLengthError                     // messages that were too long for their receive request
	RespCQEError                             // receive completions with an error, flushes included
	ReqCQEError                              // send completions with an error, flushes included
	ReqRemoteInvalidRequest                  // of those, the ones with WCRemoteInvalidErr
	ReqRemoteAccessErrors                    // and with WCRemoteAccessErr
	RespRemoteAccessErrors                   // requests whose rkey gave no access
	RespCQEFlushError                        // receive completions with WCFlushErr
	ReqCQEFlushError                         // send completions with WCFlushErr
	ReqRetriesExceeded                       // and with WCRetryExceededErr
	ReqRNRRetriesExceeded                    // and with WCRNRRetryExceededErr
	NumHWCounters
)

// HWCounters holds a port's values, indexed by HWCounter. As mlx5's do, they have 32 bits and wrap.
type HWCounters [NumHWCounters]uint32

// String names the counter as sysfs does.
func (c HWCounter) String() string {
	if c >= NumHWCounters {
		return fmt.Sprintf("hardware counter %d", uint8(c))
	}
	return [NumHWCounters]string{
		RxWriteRequests:         "rx_write_requests",
		RxReadRequests:          "rx_read_requests",
		RxAtomicRequests:        "rx_atomic_requests",
		OutOfBuffer:             "out_of_buffer",
		OutOfSequence:           "out_of_sequence",
		DuplicateRequest:        "duplicate_request",
		RNRNAKRetryErr:          "rnr_nak_retry_err",
		PacketSeqErr:            "packet_seq_err",
		ImpliedNAKSeqErr:        "implied_nak_seq_err",
		LocalAckTimeoutErr:      "local_ack_timeout_err",
		RespLocalLengthError:    "resp_local_length_error",
		RespCQEError:            "resp_cqe_error",
		ReqCQEError:             "req_cqe_error",
		ReqRemoteInvalidRequest: "req_remote_invalid_request",
		ReqRemoteAccessErrors:   "req_remote_access_errors",
		RespRemoteAccessErrors:  "resp_remote_access_errors",
		RespCQEFlushError:       "resp_cqe_flush_error",
		ReqCQEFlushError:        "req_cqe_flush_error",
		ReqRetriesExceeded:      "req_transport_retries_exceeded",
		ReqRNRRetriesExceeded:   "req_rnr_retries_exceeded",
	}[c]
}
