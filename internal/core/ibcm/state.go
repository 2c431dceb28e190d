package ibcm

import "github.com/verbena-ib/verbena/internal/ib"

// maxCMRetries is how often a message that gets no answer is sent again.
const maxCMRetries = 15

// The CM's timers. A value of n stands for 4.096 µs × 2^n.
const (
	// responseTimeout, about a second, is how long a REQ, REP, DREQ or SIDR_REQ waits for its
	// answer before it is sent again.
	responseTimeout ib.Timeout = 18
	// serviceTimeout, about a minute, is what an MRA asks for when the user is slower than that.
	serviceTimeout ib.Timeout = 24
	// ackDelay is the local CA ACK delay that every adapter reports.
	ackDelay ib.Timeout = 15
)

// state is the state of one end of a connection. The names are those of IBA 12.9 and of Linux's
// enum ib_cm_state. These are the transitions, where "timeout" is the last retry's:
//
//	state        input            sends     next state    event
//	idle         Connect          REQ       reqSent
//	             REQ                        reqRcvd       the listener is called
//	reqSent      REP                        repRcvd       the reply has come
//	             MRA                        reqSent
//	             timeout                    idle          unreachable
//	reqRcvd      Accept           REP       repSent
//	             duplicate REQ    MRA       reqRcvd
//	repSent      RTU, Establish             established   established
//	             duplicate REQ    REP       repSent
//	             MRA                        repSent
//	             DREQ                       dreqRcvd      disconnected
//	             timeout                    idle          unreachable
//	repRcvd      Confirm          RTU       established
//	             duplicate REP    MRA       repRcvd
//	             DREQ                       dreqRcvd      disconnected
//	established  Disconnect       DREQ      dreqSent
//	             DREQ                       dreqRcvd      disconnected
//	             duplicate REP    RTU       established
//	dreqSent     DREP, timeout              timeWait      disconnected
//	             DREQ             DREP      timeWait      disconnected
//	dreqRcvd     Disconnect       DREP      timeWait
//	timeWait     DREQ             DREP      timeWait
//	             REP              REJ       timeWait
//	             its timer                  idle          timewait exit
//
//	any handshake state  Reject   REJ       timeWait
//	any up to dreqSent   REJ                timeWait      rejected
//
//	idle         Connect for UD   SIDR_REQ  sidrReqSent
//	             SIDR_REQ                   sidrReqRcvd   the listener is called
//	sidrReqSent  SIDR_REP                   idle          established, or rejected
//	             timeout                    idle          unreachable
//	sidrReqRcvd  Accept, Reject   SIDR_REP  timeWait
//
// The specification has more states. Its Listen is here an entry in Layer.listeners, its MRA and
// timeout states are folded into their neighbours since they change only a timer, and there is no
// peer-to-peer setup. A REQ that the CM itself rejects is forgotten at once. Other rejections pass
// through timeWait, and while that lasts a duplicate REQ gets the same REJ again.
type state uint8

const (
	idle state = iota
	reqSent
	reqRcvd
	repSent
	repRcvd
	established
	dreqSent
	dreqRcvd
	timeWait // the QPs' packets may still be in the fabric
	sidrReqSent
	sidrReqRcvd
)

// String describes the state as causes and errors do.
func (s state) String() string {
	return [...]string{
		idle:        "over",
		reqSent:     "waiting for a reply",
		reqRcvd:     "waiting to be accepted",
		repSent:     "waiting to be confirmed",
		repRcvd:     "replied to",
		established: "established",
		dreqSent:    "disconnecting",
		dreqRcvd:    "disconnected by the peer",
		timeWait:    "over",
		sidrReqSent: "looking a service up",
		sidrReqRcvd: "waiting to be accepted",
	}[s]
}

// inHandshake reports whether a REQ has been sent or received, but not yet the RTU.
func (s state) inHandshake() bool {
	return s == reqSent || s == reqRcvd || s == repSent || s == repRcvd
}
