package ipoib

import (
	"cmp"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// maxFrames is how many packets of an interface can be under way.
const maxFrames = 64

// Frame is a registered buffer for one packet and its header.
type Frame struct {
	buffer mem.Buffer
	mr     *device.MR
	id     ib.WRID
}

// Packet returns the room for an IP packet.
func (f *Frame) Packet() []byte { return f.buffer.B[headerSize:] }

func (f *Frame) sge(length int) ib.SGE { return ib.SGE{Len: uint32(length), LKey: f.mr.HW().Key()} }

// queues is an interface's share of its adapter.
type queues struct {
	ctx       *device.Context
	pd        *device.PD
	sendCQ    *device.CQ
	ud        *device.QP
	recvFrame *Frame // of datagrams
	pkeyIndex uint16
	qkey      ib.QKey
	frames    []*Frame // for sending, by id
	free      []*Frame
	wr        ib.SendWR // saves allocating
}

func (i *Interface) newFrame(size int) (f *Frame, err error) {
	f = &Frame{buffer: mem.Buffer{B: make([]byte, size)}}
	f.mr, err = i.ctx.NewMR(i.pd, hca.Region{Space: &f.buffer, Len: uint64(size), Access: ib.AccessLocalWrite})
	return f, err
}

// newCQ hands each completion to take as soon as it is there, inside the engine.
// So one receive, which take posts again, is all that a QP needs.
func (i *Interface) newCQ(take func(*ib.WC)) (cq *device.CQ, err error) {
	var wc ib.WC
	cq, err = i.ctx.NewCQ(hca.CQConfig{Depth: 1, OnCompletion: func() {
		wc, _ = cq.HW().Queue.(*hca.LocalCompletions).Poll()
		cq.HW().Arm(hca.ArmNext)
		take(&wc)
	}})
	if err == nil {
		cq.HW().Arm(hca.ArmNext)
	}
	return cq, err
}

func (i *Interface) newQP(typ ib.QPType, receives *device.CQ) (*device.QP, error) {
	return i.ctx.NewQP(device.QPParts{PD: i.pd, SendCQ: i.sendCQ, RecvCQ: receives}, hca.QPConfig{Type: typ, SignalAll: true, Caps: ib.QPCaps{SendWRs: maxFrames, RecvWRs: 1}})
}

func postRecv(qp *device.QP, f *Frame) error {
	return qp.HW().Recvs.(*hca.LocalRecvs).Post(0, f.sge(len(f.buffer.B)))
}

func (i *Interface) makeQueues() (err error) {
	if i.ctx, err = i.Device.Open(device.Owner{Client: "ib_ipoib"}, hca.Local{}, i.portEvent); err != nil {
		return err
	}
	if i.pd, err = i.ctx.NewPD(); err != nil {
		return err
	}
	if i.recvFrame, err = i.newFrame(wire.GRHSize + ib.MTU4096.Bytes()); err != nil {
		return err
	}
	if i.sendCQ, err = i.newCQ(i.sent); err != nil {
		return err
	}
	receives, err := i.newCQ(i.receivedDatagram)
	if err == nil {
		i.ud, err = i.newQP(ib.UD, receives)
	}
	return err
}

// readyDatagrams takes the datagram QP from any state into a broadcast group.
func (i *Interface) readyDatagrams(group *wire.MemberRecord) error {
	qp := i.ud.HW()
	i.qkey = group.QKey
	return cmp.Or(
		qp.Modify(ib.QPAttr{State: ib.StateReset}, ib.AttrState),
		qp.Modify(ib.QPAttr{State: ib.StateInit, Port: i.Port.Num, PKeyIndex: i.pkeyIndex, QKey: i.qkey}, ib.AttrState|ib.AttrPort|ib.AttrPKeyIndex|ib.AttrQKey),
		postRecv(i.ud, i.recvFrame),
		qp.Modify(ib.QPAttr{State: ib.StateRTR}, ib.AttrState),
		qp.Modify(ib.QPAttr{State: ib.StateRTS}, ib.AttrState|ib.AttrSendPSN),
		qp.Attach(group.MGID, group.MLID),
	)
}

func (i *Interface) receivedDatagram(wc *ib.WC) {
	if wc.Status != ib.WCSuccess {
		return // the buffer takes any datagram, so this is a flush
	}
	_ = postRecv(i.ud, i.recvFrame) // its place has just come free
	switch {
	case wc.SrcQP == wc.QP && i.Port.Owns(wc.SLID): // the adapter has looped its own multicast back
	case !i.carrier:
		i.Dropf("it came while the interface had no carrier")
	default:
		i.receive(i.recvFrame.buffer.B[wire.GRHSize:wc.Len])
	}
}

// Frame returns a frame to read a packet into and Send, or nil if all are under way.
// Until then, it is the one that each call returns.
func (i *Interface) Frame() *Frame {
	if len(i.free) == 0 && len(i.frames) < maxFrames {
		if f, err := i.newFrame(headerSize + 1<<16); err == nil {
			f.id, i.frames, i.free = ib.WRID(len(i.frames)), append(i.frames, f), append(i.free, f)
		}
	}
	if len(i.free) == 0 {
		return nil
	}
	return i.free[len(i.free)-1]
}

func (i *Interface) sent(wc *ib.WC) {
	if i.free = append(i.free, i.frames[wc.ID]); wc.Status != ib.WCSuccess {
		qp := wc.QP
		i.later(func() { i.connectionFailed(qp) })
	}
}

// target is where frames can be sent: a QP and, if that is for datagrams, their destination.
type target struct {
	qp *device.QP
	to ib.Destination
}

func (i *Interface) datagramTarget(path ib.Path, qp ib.QPN) (w target, err error) {
	w = target{i.ud, ib.Destination{QPN: qp, QKey: i.qkey}}
	w.to.AH, err = i.Device.Adapter.NewAH(i.pd.HW(), path)
	return w, err
}

// post sends a header and its packet, which it copies unless they are in the current frame.
func (i *Interface) post(w target, data []byte) {
	f := i.Frame()
	if f == nil {
		i.DropForLackOfFrames()
		return
	}
	if &data[0] != &f.buffer.B[0] {
		copy(f.buffer.B, data)
	}
	i.wr = ib.SendWR{ID: f.id, Op: ib.OpSend, SGEs: append(i.wr.SGEs[:0], f.sge(len(data))), To: w.to}
	qp := w.qp.HW()
	if err := qp.Sends.(*hca.LocalSends).Post(&i.wr); err != nil {
		i.Dropf("%v", err)
		return
	}
	i.free = i.free[:len(i.free)-1]
	qp.Doorbell()
}

// reclaim takes back the frames of a QP that is about to be destroyed.
func (i *Interface) reclaim(qp *device.QP) {
	queue := qp.HW().Sends
	n, _ := queue.Len()
	for at := range n {
		i.Dropf("its connection ended before it was acknowledged")
		queue.Read(at, &i.wr)
		i.free = append(i.free, i.frames[i.wr.ID])
	}
}
