package hca

import (
	"github.com/verbena-ib/verbena/internal/ib"
)

// executedRequests are the writes and atomics, at the head of a send queue, that a grantee had
// carried out but not completed when its grant was revoked. The target may have seen their bytes
// and changed them since, so they must not take effect again. They still go through the transport,
// which gives them their PSNs, counters and completions, but the responder leaves memory alone.
//
// The grant's two QPs share one of these: the requester adds the PSNs of each request as it starts
// it, and the responder looks packets up. A nil pointer stands for no such requests.
type executedRequests struct {
	unstarted int    // the requests that have no PSNs yet
	first     ib.PSN // the first PSN of those that have
	psns      int    // and how many they have
}

// anyUnstarted reports whether the requester has yet to start some of the requests.
func (e *executedRequests) anyUnstarted() bool { return e != nil && e.unstarted > 0 }

// startRequest reports whether the next request of the send queue is one of them.
func (e *executedRequests) startRequest() bool {
	if !e.anyUnstarted() {
		return false
	}
	e.unstarted--
	return true
}

// setUnstarted records how many requests there are, once the grantee has been able to tell.
func (e *executedRequests) setUnstarted(requests int) {
	if e != nil {
		e.unstarted = requests
	}
}

// has reports whether a PSN belongs to one of the requests.
func (e *executedRequests) has(psn ib.PSN) bool { return e != nil && psn.Since(e.first) < e.psns }

// passedBy reports whether a responder that expects psn next is beyond all of the requests. It
// must then forget them, since PSNs come round again.
func (e *executedRequests) passedBy(psn ib.PSN) bool {
	return e != nil && e.unstarted == 0 && !e.has(psn)
}

// cancel is for a requester that is reset, and may then use the same PSNs for new requests.
func (e *executedRequests) cancel() {
	if e != nil {
		*e = executedRequests{}
	}
}
