package fabric

// This file knows the responses that nobody waits for, so that their loss raises no alarm.

import (
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// forgoneResponse identifies the response to a request on QP1. That may be a Send, as a DREP is.
type forgoneResponse struct {
	to  ib.LID
	tid wire.TID
}

// ForgoResponse says that the sender of a request has left on purpose. The response travels as any
// packet does, but no cause is recorded when it is dropped.
func (n *Network) ForgoResponse(to ib.LID, tid wire.TID) {
	if n.forgone == nil {
		n.forgone = map[forgoneResponse]bool{}
	}
	n.forgone[forgoneResponse{to: to, tid: tid}] = true
}

// takeForgone reports whether a packet is such a response, and forgets that.
func (n *Network) takeForgone(p *Packet) bool {
	if len(n.forgone) == 0 || p.DestQP != ib.QP1 || p.Payload.Len() != wire.MADSize {
		return false
	}
	var m wire.MAD
	if p.Payload.Read(m[:]) != nil {
		return false
	}
	response := forgoneResponse{to: p.DLID, tid: m.TID()}
	isForgone := n.forgone[response]
	delete(n.forgone, response)
	return isForgone
}
