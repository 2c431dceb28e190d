package hca

import (
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/pma"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// validateGSI checks the keys of a packet for QP1, which is in every partition of its port.
func validateGSI(port *fabric.Port, h *wire.Headers) (pkeyIndex uint16, r *rejection) {
	pkeyIndex, _ = port.PKeyIndex(h.PKey)
	return pkeyIndex, checkKeys(h, port.PKey(pkeyIndex), ib.GSIQKey)
}

// answersItself reports whether a MAD is a request that never reaches QP1: one for the performance
// agent, or any that comes to a port without a QP1.
func (a *Adapter) answersItself(port *fabric.Port, m *wire.MAD) bool {
	if m.Method() != wire.MethodGet && m.Method() != wire.MethodSet {
		return false
	}
	return m.Class() == wire.ClassPerformance || a.qps[addressOf(ib.QP1, port.Num)] == nil
}

// answerGSI looks at a packet for QP1, the general services interface, and serves it if the
// adapter answers it itself. It reports whether it took the packet.
func (a *Adapter) answerGSI(port *fabric.Port, p *fabric.Packet) bool {
	if p.Transport != wire.UD || p.Payload.Len() != wire.MADSize {
		return false
	}
	var data [wire.MADSize]byte
	if p.Payload.Read(data[:]) != nil {
		return true
	}
	m, err := wire.ParseMAD(data[:])
	if err != nil || !a.answersItself(port, m) {
		return false
	}
	pkeyIndex, rejected := validateGSI(port, &p.Headers)
	if rejected != nil {
		a.reject(port, p, rejected)
		return true
	}
	status := wire.StatusBadAttribute
	if m.Class() == wire.ClassPerformance {
		status = pma.Serve(port, m)
	} else {
		a.net.Causes.Addf("%v refused %s: on QP1, the node has only a performance agent", port, m.Describe())
	}
	m.Answer(status)
	reply := &fabric.Packet{Headers: p.Headers, Payload: mem.Bytes(m[:]), MTU: ib.MTU256}
	reply.SLID, reply.DLID = p.DLID, p.SLID
	reply.SGID, reply.DGID = p.DGID, p.SGID
	reply.SrcQP, reply.DestQP = ib.QP1, p.SrcQP
	reply.Op = wire.SendOnly
	reply.PKey = port.PKey(pkeyIndex)
	port.Send(reply)
	return true
}
