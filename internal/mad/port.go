// Package mad is the management datagram layer: it owns QP0 and QP1 of every
// port, and matches responses to requests.
package mad

import (
	"cmp"
	"fmt"

	"github.com/verbena-ib/verbena/internal/access"
	"github.com/verbena-ib/verbena/internal/fabric"
	"github.com/verbena-ib/verbena/internal/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Layer is the access.Client that runs on every adapter of a fabric. The zero
// value is ready. Its methods need the fabric's Loop held.
type Layer struct {
	ports map[*fabric.Port]*Port
}

// Port returns the layer's side of an end port, or nil if its adapter is not present.
func (l *Layer) Port(p *fabric.Port) *Port { return l.ports[p] }

// Attach implements access.Client.
func (l *Layer) Attach(d *access.Device) (detach func(), err error) {
	ctx, err := d.Open("the MAD layer", hca.Local{}, nil)
	if err != nil {
		return nil, err
	}
	ends := d.Adapter.Node.EndPorts()
	detach = func() {
		for _, end := range ends {
			l.ports[end].stop()
			delete(l.ports, end)
		}
		ctx.Close()
	}
	if l.ports == nil {
		l.ports = map[*fabric.Port]*Port{}
	}
	for _, end := range ends {
		l.ports[end] = &Port{port: end, net: end.Node.Net, ctx: ctx}
	}
	for _, end := range ends {
		if err := l.ports[end].start(); err != nil {
			detach()
			return nil, fmt.Errorf("port %d: %w", end.Num, err)
		}
	}
	return detach, nil
}

// Port sends and receives the MADs of one end port.
type Port struct {
	port *fabric.Port
	net  *fabric.Network
	ctx  *access.Context
	pd   *access.PD
	cq   *access.CQ
	qps  [2]*access.QP // QP0 and QP1

	// A datagram is taken out as soon as it has landed, before another can
	// come, so one buffer serves both QPs.
	buffer mem.Buffer
	sge    hca.SGE

	pending map[wire.TID]*transaction
	lastTID wire.TID
	stopped bool
}

func (p *Port) start() (err error) {
	if p.pd, err = p.ctx.NewPD(); err != nil {
		return err
	}
	p.buffer.B = make([]byte, wire.GRHSize+wire.MADSize)
	mr, err := p.ctx.NewMR(p.pd, hca.Region{Space: &p.buffer, Len: uint64(len(p.buffer.B)), Access: hca.LocalWrite})
	if err != nil {
		return err
	}
	p.sge = hca.SGE{Len: uint32(len(p.buffer.B)), LKey: mr.HW().Key()}
	if p.cq, err = p.ctx.NewCQ(hca.CQConfig{Depth: 1, OnCompletion: p.completed}); err != nil {
		return err
	}
	p.cq.HW().Arm(hca.ArmNext)
	for _, typ := range []hca.QPType{hca.SMI, hca.GSI} {
		p.qps[typ], err = p.ctx.NewQP(
			access.QPParts{PD: p.pd, SendCQ: p.cq, RecvCQ: p.cq},
			hca.QPConfig{Type: typ, Port: p.port.Num, Caps: hca.Caps{SendWRs: hca.MaxWRs, RecvWRs: 1, Inline: wire.MADSize}},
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
func (p *Port) ready(object *access.QP) error {
	qp, err := object.Use("modify QP")
	if err != nil {
		return err
	}
	return cmp.Or(
		qp.Modify(hca.Attr{State: hca.Reset}, hca.SetState),
		qp.Modify(hca.Attr{State: hca.Init, QKey: ib.GSIQKey}, hca.SetState|hca.SetPKeyIndex|hca.SetQKey),
		qp.Recvs.(*hca.LocalRecvs).Post(0, p.sge),
		qp.Modify(hca.Attr{State: hca.RTR}, hca.SetState),
		qp.Modify(hca.Attr{State: hca.RTS}, hca.SetState|hca.SetSendPSN),
	)
}

// completed runs inside the engine, so it only copies the datagram out.
func (p *Port) completed() {
	cq := p.cq.HW()
	wc, _ := cq.Queue.(*hca.LocalCompletions).Poll()
	cq.Arm(hca.ArmNext)
	qp := p.qps[wc.QP]
	if wc.Status != hca.Success {
		// Anyone can stop a QP with a datagram that is too long.
		p.later(func() { p.note(p.ready(qp)) })
		return
	}
	p.note(qp.HW().Recvs.(*hca.LocalRecvs).Post(0, p.sge))
	m, err := wire.ParseMAD(p.buffer.B[wire.GRHSize:wc.Len])
	if err != nil {
		p.note(err)
		return
	}
	own := new(*m)
	p.later(func() { p.dispatch(own, &wc) })
}

func (p *Port) later(f func()) {
	p.net.Defer(loop.Func(func() {
		if !p.stopped {
			f()
		}
	}))
}

func (p *Port) note(err error) {
	if err != nil {
		p.net.Causes.Addf("the MAD layer on %v: %v", p.port, err)
	}
}

func (p *Port) dispatch(m *wire.MAD, wc *hca.WC) {
	switch {
	case m.Class().IsSMP() != (wc.QP == ib.QP0):
		p.note(fmt.Errorf("class %#x does not belong on QP%d", uint8(m.Class()), wc.QP))
	case m.Method().IsResponse():
		p.match(m)
	case m.Method() == wire.MethodGet || m.Method() == wire.MethodSet:
		m.Answer(wire.StatusBadAttribute)
		p.note(p.send(m, Address{LID: wc.SLID, SL: wc.SL, QPN: wc.SrcQP, PKeyIndex: wc.PKeyIndex}))
	default:
		p.note(fmt.Errorf("no agent takes method %#x of class %#x", uint8(m.Method()), uint8(m.Class())))
	}
}

// Address is where a MAD goes.
type Address struct {
	LID       ib.LID
	SL        ib.SL
	QPN       ib.QPN
	PKeyIndex uint16
}

func (p *Port) send(m *wire.MAD, to Address) error {
	qp := p.qps[ib.QP1].HW()
	if m.Class().IsSMP() {
		qp = p.qps[ib.QP0].HW()
	}
	ah, err := p.ctx.NewAH(p.pd, hca.Path{Port: p.port.Num, DLID: to.LID, SL: to.SL})
	if err != nil {
		return err
	}
	err = qp.Sends.(*hca.LocalSends).Post(&hca.SendWR{
		Op: hca.OpSend, Flags: hca.Inline, Inline: m[:],
		To: hca.Destination{AH: ah.HW(), QPN: to.QPN, QKey: ib.GSIQKey, PKeyIndex: to.PKeyIndex},
	})
	qp.Doorbell()
	p.later(func() { p.note(ah.Destroy()) }) // by then the doorbell's work is done
	return err
}
