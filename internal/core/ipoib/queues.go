package ipoib

// This file is an interface's use of verbs: its QPs, CQs and buffers.

import (
	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/hw/hca"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

const (
	// maxFrames is how many sends an interface can have outstanding.
	maxFrames = 64
	// frameSize has room for the IPoIB header and any IP packet.
	frameSize = headerSize + 1<<16
)

// Frame is a registered buffer for one packet and its IPoIB header.
type Frame struct {
	buffer mem.Buffer
	mr     *device.MR
	id     ib.WRID // of a frame for sending: its index in queues.frames
}

// Packet returns the part of the frame that holds the IP packet.
func (f *Frame) Packet() []byte { return f.buffer.B[headerSize:] }

func (f *Frame) sge(length int) ib.SGE { return ib.SGE{Len: uint32(length), LKey: f.mr.HW().Key()} }

// queues is an interface's objects on its adapter.
type queues struct {
	ctx       *device.Context
	pd        *device.PD
	sendCQ    *device.CQ // shared by the UD QP and all connections
	ud        *device.QP
	recvFrame *Frame // of the UD QP
	pkeyIndex uint16
	qkey      ib.QKey
	frames    []*Frame  // all that have been made for sending
	free      []*Frame  // those that are not posted; the last is the current one
	wr        ib.SendWR // reused, so that sending allocates nothing
}

func (i *Interface) newFrame(size int) (*Frame, error) {
	f := &Frame{buffer: mem.Buffer{B: make([]byte, size)}}
	region := hca.Region{Space: &f.buffer, Len: uint64(size), Access: ib.AccessLocalWrite}
	mr, err := i.ctx.NewMR(i.pd, region)
	if err != nil {
		return nil, err
	}
	f.mr = mr
	return f, nil
}

// newCQ returns a CQ that calls handle with each completion at once, in the middle of the
// adapter's work. So a QP needs only one receive, which handle posts again.
func (i *Interface) newCQ(handle func(*ib.WC)) (cq *device.CQ, err error) {
	var wc ib.WC // outside the handler, so that a completion allocates nothing
	cq, err = i.ctx.NewCQ(hca.CQConfig{Depth: 1, OnCompletion: func() {
		wc, _ = cq.HW().Queue.(*hca.LocalCompletions).Poll()
		cq.HW().Arm(hca.ArmNext)
		handle(&wc)
	}})
	if err != nil {
		return nil, err
	}
	cq.HW().Arm(hca.ArmNext)
	return cq, nil
}

func (i *Interface) newQP(typ ib.QPType, recvCQ *device.CQ) (*device.QP, error) {
	return i.ctx.NewQP(
		device.QPParts{PD: i.pd, SendCQ: i.sendCQ, RecvCQ: recvCQ},
		hca.QPConfig{Type: typ, SignalAll: true, Caps: ib.QPCaps{SendWRs: maxFrames, RecvWRs: 1}},
	)
}

func postRecv(qp *device.QP, f *Frame) error {
	return qp.HW().Recvs.(*hca.LocalRecvs).Post(0, f.sge(len(f.buffer.B)))
}

// makeQueues creates the UD QP and all that it needs. If it fails, closing the context frees
// what it has made.
func (i *Interface) makeQueues() (err error) {
	i.ctx, err = i.Device.Open(device.Owner{Client: "ib_ipoib"}, hca.Local{}, i.portEvent)
	if err != nil {
		return err
	}
	i.pd, err = i.ctx.NewPD()
	if err != nil {
		return err
	}
	i.recvFrame, err = i.newFrame(wire.GRHSize + ib.MTU4096.Bytes())
	if err != nil {
		return err
	}
	i.sendCQ, err = i.newCQ(i.sent)
	if err != nil {
		return err
	}
	recvCQ, err := i.newCQ(i.receivedDatagram)
	if err != nil {
		return err
	}
	i.ud, err = i.newQP(ib.UD, recvCQ)
	return err
}

// readyDatagrams takes the UD QP from any state to RTS, and attaches it to the broadcast group,
// whose Q_Key it takes.
func (i *Interface) readyDatagrams(broadcast *wire.MCMemberRecord) error {
	i.qkey = broadcast.QKey
	qp := i.ud.HW()
	attr := ib.QPAttr{Port: i.Port.Num, PKeyIndex: i.pkeyIndex, QKey: i.qkey}
	const mask = ib.AttrPort | ib.AttrPKeyIndex | ib.AttrQKey
	buffer := i.recvFrame.sge(len(i.recvFrame.buffer.B))
	if err := device.RestartDatagramQP(qp, attr, mask, buffer); err != nil {
		return err
	}
	return qp.Attach(broadcast.MGID, broadcast.MLID)
}

func (i *Interface) receivedDatagram(wc *ib.WC) {
	if wc.Status != ib.WCSuccess {
		return // the buffer fits any datagram, so this is a flush
	}
	_ = postRecv(i.ud, i.recvFrame) // cannot fail, as its entry has just come free
	if wc.SrcQP == wc.QP && i.Port.Owns(wc.SLID) {
		return // the adapter has looped the interface's own multicast back
	}
	if !i.carrier {
		i.Dropf("it came while the interface had no carrier")
		return
	}
	i.receive(i.recvFrame.buffer.B[wire.GRHSize:wc.Len])
}

// Frame returns the current frame, into which the stack writes a packet before it calls Send. It is
// the same frame until then. Frame returns nil if all frames are posted.
func (i *Interface) Frame() *Frame {
	if len(i.free) > 0 {
		return i.free[len(i.free)-1]
	}
	if len(i.frames) == maxFrames {
		return nil
	}
	f, err := i.newFrame(frameSize)
	if err != nil {
		return nil
	}
	f.id = ib.WRID(len(i.frames))
	i.frames = append(i.frames, f)
	i.free = append(i.free, f)
	return f
}

func (i *Interface) sent(wc *ib.WC) {
	i.free = append(i.free, i.frames[wc.ID])
	if wc.Status != ib.WCSuccess {
		qp := wc.QP // wc is reused
		i.later(func() { i.connectionFailed(qp) })
	}
}

// target is where to send frames: a QP and, if that is the UD QP, a destination.
type target struct {
	qp *device.QP
	to ib.Destination
}

func (t target) valid() bool { return t.qp != nil }

func (i *Interface) datagramTarget(path ib.Path, qp ib.QPN) (target, error) {
	ah, err := i.Device.Adapter.NewAH(i.pd.HW(), path)
	if err != nil {
		return target{}, err
	}
	return target{qp: i.ud, to: ib.Destination{AH: ah, QPN: qp, QKey: i.qkey}}, nil
}

// post sends a packet with its IPoIB header from the current frame. It copies data there, unless
// that is where it is.
func (i *Interface) post(t target, data []byte) {
	f := i.Frame()
	if f == nil {
		i.DropForLackOfFrames()
		return
	}
	if &data[0] != &f.buffer.B[0] {
		copy(f.buffer.B, data)
	}
	i.wr = ib.SendWR{ID: f.id, Op: ib.OpSend, SGEs: i.wr.SGEs[:0], To: t.to}
	i.wr.SGEs = append(i.wr.SGEs, f.sge(len(data)))
	qp := t.qp.HW()
	if err := qp.Sends.(*hca.LocalSends).Post(&i.wr); err != nil {
		i.Dropf("%v", err)
		return
	}
	i.free = i.free[:len(i.free)-1]
	qp.Doorbell()
}

// reclaimFrames frees the frames that are still posted on a QP that is about to be destroyed.
func (i *Interface) reclaimFrames(qp *device.QP) {
	queue := qp.HW().Sends
	n, _ := queue.Len()
	for at := range n {
		i.Dropf("its connection ended before it was acknowledged")
		queue.Read(at, &i.wr)
		i.free = append(i.free, i.frames[i.wr.ID])
	}
}
