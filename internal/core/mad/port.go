package mad

// This file runs a port's QP0 and QP1, and finds the agent for each MAD that arrives.

import (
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
	qps   [2]*device.QP // by QP number
	// Each datagram is copied out as soon as it completes, before another can arrive. So one
	// receive buffer serves both QPs.
	buffer mem.Buffer
	sge    ib.SGE

	agents  []*Endpoint
	issm    issm
	stopped bool
}

// start creates QP0, unless the port is RoCE's, and QP1. If it fails, closing the context frees what it has made.
func (p *Port) start() (err error) {
	p.pd, err = p.ctx.NewPD()
	if err != nil {
		return err
	}
	const bufferSize = wire.GRHSize + wire.MADSize
	p.buffer.B = make([]byte, bufferSize)
	region := hca.Region{Space: &p.buffer, Len: bufferSize, Access: ib.AccessLocalWrite}
	mr, err := p.ctx.NewMR(p.pd, region)
	if err != nil {
		return err
	}
	p.sge = ib.SGE{Len: bufferSize, LKey: mr.HW().Key()}
	p.cq, err = p.ctx.NewCQ(hca.CQConfig{Depth: 1, OnCompletion: p.completed})
	if err != nil {
		return err
	}
	p.cq.HW().Arm(hca.ArmNext)

	parts := device.QPParts{PD: p.pd, SendCQ: p.cq, RecvCQ: p.cq}
	caps := ib.QPCaps{SendWRs: hca.MaxWRs, RecvWRs: 1, Inline: wire.MADSize}
	for num, typ := range []ib.QPType{ib.SMI, ib.GSI} {
		if typ == ib.SMI && p.IsEthernet() {
			continue
		}
		p.qps[num], err = p.ctx.NewQP(parts, hca.QPConfig{Type: typ, Port: p.Num, Caps: caps})
		if err != nil {
			return err
		}
		if err := p.resetQP(p.qps[num].HW()); err != nil {
			return err
		}
	}
	return nil
}

// resetQP takes a QP from any state to RTS, with its receive posted.
func (p *Port) resetQP(qp *hca.QP) error {
	attr := ib.QPAttr{QKey: ib.GSIQKey}
	return device.RestartDatagramQP(qp, attr, ib.AttrPKeyIndex|ib.AttrQKey, p.sge)
}

func (p *Port) stop() {
	p.stopped = true
	for _, a := range slices.Clone(p.agents) {
		a.Destroy()
	}
	p.SetCapability(ib.CapIsSM, false)
}

// arrival is a received MAD that waits for dispatch. It is a loop.Task.
type arrival struct {
	Message
	mad  wire.MAD // the storage of Message.Bytes
	port *Port
	qp   ib.QPN
}

// completed is the CQ's completion handler. It runs in the middle of the adapter's work, so it
// only copies the datagram out, and defers the rest.
func (p *Port) completed() {
	cq := p.cq.HW()
	wc, _ := cq.Queue.(*hca.LocalCompletions).Poll()
	cq.Arm(hca.ArmNext)
	qp := p.qps[wc.QP].HW()
	if wc.Status != ib.WCSuccess {
		// Anyone can put the QP in Error, by sending it a datagram that is too long.
		if wc.Status != ib.WCFlushErr {
			p.logError(fmt.Errorf("QP%d had a completion with %v, and starts again",
				wc.QP, wc.Status))
		}
		p.net.Defer(loop.Func(func() {
			if !p.stopped {
				p.logError(p.resetQP(qp))
			}
		}))
		return
	}
	p.logError(qp.Recvs.(*hca.LocalRecvs).Post(0, p.sge))
	m, err := wire.ParseMAD(p.buffer.B[wire.GRHSize:wc.Len])
	if err != nil {
		from := p.PathBack(&wc, p.buffer.B)
		p.net.Causes.Addf("%v dropped a datagram from %s for QP%d: %v", p, p.DescribeEnd(&from), wc.QP, err)
		return
	}
	a := &arrival{mad: *m, port: p, qp: wc.QP}
	a.Bytes = a.mad[:]
	a.Peer = Peer{Path: p.PathBack(&wc, p.buffer.B), QPN: wc.SrcQP, PKeyIndex: wc.PKeyIndex}
	p.net.Defer(a)
}

// Run hands the MAD to its agent. A Get or a Set that has none is answered with an error, so
// that its sender need not time out.
func (a *arrival) Run() {
	p := a.port
	m := &a.mad
	if p.stopped {
		return
	}
	if m.Class().IsSMP() != (a.qp == ib.QP0) {
		p.dropf(&a.Message,
			"it came to QP%d, and QP0 is for SMPs and QP1 for all other classes", a.qp)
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

// agentFor returns the agent that a MAD is for, or nil.
func (p *Port) agentFor(message *Message) *Endpoint {
	m := message.MAD()
	if message.isResponse() {
		id := agentID(m.TID() >> 32)
		for _, a := range p.agents {
			if a.id == id {
				return a
			}
		}
		return nil
	}
	// The ACK, STOP or ABORT of an RMPP response looks like a request, and may have a method that
	// the response's sender has not registered for.
	rmpp := m.RMPP()
	isControl := rmpp.Active && rmpp.Type != wire.RMPPData
	var fallback *Endpoint
	for _, a := range p.agents {
		if isControl && a.outgoing[responseKey(message)] != nil {
			return a
		}
		if !a.accepts(m) {
			continue
		}
		if !a.Fallback {
			return a
		}
		fallback = a
	}
	return fallback
}

// post sends one MAD from QP0 or QP1.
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
		Op:     ib.OpSend,
		Flags:  ib.SendInline,
		Inline: m[:],
		To:     ib.Destination{AH: ah, QPN: to.QPN, QKey: ib.GSIQKey, PKeyIndex: to.PKeyIndex},
	})
}
