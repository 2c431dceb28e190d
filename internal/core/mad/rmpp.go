package mad

// This file and its two companions are the Reliable Multi-Packet Protocol (IBA 13.6), which
// carries a long message in numbered DATA segments. The receiver's ACKs move a window, and either
// side can end a transfer with a STOP or an ABORT. This file checks what arrives, and passes it to
// the sender in rmpp_send.go or the receiver in rmpp_recv.go.

import "github.com/verbena-ib/verbena/internal/wire"

const (
	rmppVersion = 1
	// initialWindow is how many segments may be sent before the first ACK.
	initialWindow = 1
	// windowSize is by how many segments a receiver opens its window. A sender never has more than
	// this unacknowledged, whatever its peer allows.
	windowSize = 64
	// payloadSize is what a full segment adds to PayloadLength: all after the RMPP header.
	payloadSize = wire.MADSize - wire.RMPPEnd
)

// sendControl answers a segment with an ACK, a STOP or an ABORT.
func (a *Endpoint) sendControl(to *Message, r wire.RMPP) {
	var m wire.MAD
	copy(m[:], to.Bytes[:to.headerSize()])
	m.SetMethod(m.Method() ^ wire.ResponseBit)
	m.SetRMPP(r)
	a.Port.logError(a.Port.post(a.QP, &m, &to.Peer))
}

// oppositeSend returns the agent's own send in the transaction of a received MAD, or nil. That is
// the one that an ACK, a STOP or an ABORT is about.
func (a *Endpoint) oppositeSend(m *Message) *outgoing {
	if m.isResponse() {
		return a.outgoing[requestKey(m)]
	}
	return a.outgoing[responseKey(m)]
}

// checkHeader returns the status with which to abort because of a malformed header, or 0.
func checkHeader(r wire.RMPP) wire.RMPPStatus {
	switch {
	case r.Version != rmppVersion:
		return wire.RMPPBadVersion
	case r.Type == wire.RMPPStop || r.Type == wire.RMPPAbort:
		return 0
	case r.Status != 0:
		return wire.RMPPBadStatus
	case r.Type == wire.RMPPData:
		if r.Segment == 0 || r.First != (r.Segment == 1) {
			return wire.RMPPBadSegment
		}
		return 0
	case r.Type == wire.RMPPAck:
		if r.Extent < r.Segment {
			return wire.RMPPWindowTooSmall
		}
		return 0
	default:
		return wire.RMPPBadType
	}
}

// receiveSegment takes an RMPP MAD of any type. It returns the message that this completes, or nil.
func (a *Endpoint) receiveSegment(m *Message, r wire.RMPP) *Message {
	if status := checkHeader(r); status != 0 {
		a.abortTransfer(m, status)
		return nil
	}
	if r.Type == wire.RMPPData {
		return a.receiveData(m, r)
	}
	out := a.oppositeSend(m)
	switch {
	case r.Type == wire.RMPPAck && out.inTransfer():
		out.receiveACK(m, r)
	case r.Type == wire.RMPPAck:
		if r.Segment > 0 { // an ACK of segment 0 only switches a transfer's direction
			a.Port.dropf(m, "it is an RMPP ACK, and no transfer waits for one")
		}
	case out.inTransfer():
		out.abort(r.Status)
	default:
		a.Port.dropf(m, "it ends an RMPP transfer, and none is being sent: %s", r.Status.Describe())
	}
	return nil
}

// abortTransfer answers a MAD that breaks the protocol with an ABORT, and fails the agent's own
// transfer in that transaction, if there is one.
func (a *Endpoint) abortTransfer(m *Message, status wire.RMPPStatus) {
	a.Port.dropf(m, "%s", status.Describe())
	a.sendControl(m, wire.RMPP{Type: wire.RMPPAbort, Status: status})
	if out := a.oppositeSend(m); out.inTransfer() {
		out.abort(status)
	}
}
