package mad

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Port sends and receives the MADs of one end port.
type Port struct {
	*fabric.Port

	layer *Layer
	net   *fabric.Network
	ctx   *device.Context
	pd    *device.PD
	cq    *device.CQ
	qps   [2]*device.QP // QP0 and QP1
	// A datagram is taken out as soon as it has landed, before another can
	// come, so one buffer serves both QPs.
	buffer mem.Buffer
	sge    ib.SGE

	agents  []*Endpoint
	issm    issm
	stopped bool
}

func (p *Port) start() (err error) {
	if p.pd, err = p.ctx.NewPD(); err != nil {
		return err
	}
	p.buffer.B = make([]byte, wire.GRHSize+wire.MADSize)
	mr, err := p.ctx.NewMR(p.pd, hca.Region{Space: &p.buffer, Len: uint64(len(p.buffer.B)), Access: ib.AccessLocalWrite})
	if err != nil {
		return err
	}
	p.sge = ib.SGE{Len: uint32(len(p.buffer.B)), LKey: mr.HW().Key()}
	if p.cq, err = p.ctx.NewCQ(hca.CQConfig{Depth: 1, OnCompletion: p.completed}); err != nil {
		return err
	}
	p.cq.HW().Arm(hca.ArmNext)
	for _, typ := range []ib.QPType{ib.SMI, ib.GSI} {
		p.qps[typ], err = p.ctx.NewQP(
			device.QPParts{PD: p.pd, SendCQ: p.cq, RecvCQ: p.cq},
			hca.QPConfig{Type: typ, Port: p.Num, Caps: ib.QPCaps{SendWRs: hca.MaxWRs, RecvWRs: 1, Inline: wire.MADSize}},
		)
		if err != nil {
			return err
		}
		if err := p.ready(p.qps[typ]); err != nil {
			return err
		}
	}
	return nil
}

// ready takes a QP from any state to RTS, with its receive posted.
func (p *Port) ready(object *device.QP) error {
	qp := object.HW()
	return cmp.Or(
		qp.Modify(ib.QPAttr{State: ib.StateReset}, ib.AttrState),
		qp.Modify(ib.QPAttr{State: ib.StateInit, QKey: ib.GSIQKey}, ib.AttrState|ib.AttrPKeyIndex|ib.AttrQKey),
		qp.Recvs.(*hca.LocalRecvs).Post(0, p.sge),
		qp.Modify(ib.QPAttr{State: ib.StateRTR}, ib.AttrState),
		qp.Modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrState|ib.AttrSendPSN),
	)
}

func (p *Port) stop() {
	p.stopped = true
	for _, a := range slices.Clone(p.agents) {
		a.Destroy()
	}
	p.SetCapability(ib.CapIsSM, false)
}

// arrival is a datagram that waits to be dispatched.
type arrival struct {
	Message
	mad  wire.MAD
	port *Port
	qp   ib.QPN
}

// completed runs inside the engine, so it only copies the datagram out.
func (p *Port) completed() {
	cq := p.cq.HW()
	wc, _ := cq.Queue.(*hca.LocalCompletions).Poll()
	cq.Arm(hca.ArmNext)
	qp := p.qps[wc.QP]
	if wc.Status != ib.WCSuccess {
		// Anyone can stop a QP with a datagram that is too long.
		if wc.Status != ib.WCFlushErr {
			p.logError(fmt.Errorf("QP%d had a completion with %v, and starts again", wc.QP, wc.Status))
		}
		p.net.Defer(loop.Func(func() {
			if !p.stopped {
				p.logError(p.ready(qp))
			}
		}))
		return
	}
	p.logError(qp.HW().Recvs.(*hca.LocalRecvs).Post(0, p.sge))
	m, err := wire.ParseMAD(p.buffer.B[wire.GRHSize:wc.Len])
	if err != nil {
		p.net.Causes.Addf("%v dropped a datagram from LID %d for QP%d: %v", p, wc.SLID, wc.QP, err)
		return
	}
	a := &arrival{mad: *m, port: p, qp: wc.QP}
	a.Message = Message{a.mad[:], Peer{wire.PathBack(&wc, p.buffer.B), wc.SrcQP, wc.PKeyIndex}}
	p.net.Defer(a)
}

// Run hands the datagram to its agent.
func (a *arrival) Run() {
	p, m := a.port, &a.mad
	if p.stopped {
		return
	}
	if m.Class().IsSMP() != (a.qp == ib.QP0) {
		p.dropf(&a.Message, "it came to QP%d, and QP0 is for SMPs and QP1 for all other classes", a.qp)
		return
	}
	switch agent := p.agentFor(&a.Message); {
	case agent != nil:
		agent.receive(&a.Message)
	case m.Method() == wire.MethodGet || m.Method() == wire.MethodSet:
		p.net.Causes.Addf("%v refused %s from %s: %s", p, m.Describe(), a.PeerName(), whyNoAgent(m))
		m.Answer(wire.StatusBadAttribute)
		p.logError(p.post(a.qp, m, &a.Peer))
	default:
		p.dropf(&a.Message, "%s", whyNoAgent(m))
	}
}

func (p *Port) agentFor(message *Message) (found *Endpoint) {
	m := message.MAD()
	rmpp := m.RMPP()
	for _, a := range p.agents {
		// The acknowledgements of a response have a method that its sender may not take.
		if rmpp.Active && rmpp.Type != wire.RMPPData && !m.Method().IsResponse() && a.outgoing[keyOf(message, true, true)] != nil {
			return a
		}
		if m.Method().IsResponse() && a.id == agentID(m.TID()>>32) || !m.Method().IsResponse() && a.accepts(m) {
			if found = a; !a.Fallback {
				break
			}
		}
	}
	return found
}

// post sends one datagram.
func (p *Port) post(from ib.QPN, m *wire.MAD, to *Peer) error {
	path := to.Path
	path.Port = p.Num
	ah, err := p.ctx.Device.Adapter.NewAH(p.pd.HW(), path)
	if err != nil {
		return err
	}
	qp := p.qps[from].HW()
	defer qp.Doorbell()
	return qp.Sends.(*hca.LocalSends).Post(&ib.SendWR{
		Op: ib.OpSend, Flags: ib.SendInline, Inline: m[:],
		To: ib.Destination{AH: ah, QPN: to.QPN, QKey: ib.GSIQKey, PKeyIndex: to.PKeyIndex},
	})
}
