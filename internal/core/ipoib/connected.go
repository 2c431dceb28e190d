package ipoib

// This file is connected mode (RFC 4755, and ipoib_cm.c in Linux). As in Linux, a connection
// carries packets only from its active side, so two interfaces that talk have two.

import (
	"encoding/binary"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// serviceOf returns the service ID on which the interface with the given UD QP listens.
func serviceOf(qp ib.QPN) ib.ServiceID {
	const ietfPrefix = 1 << 56
	return ietfPrefix | ib.ServiceID(qp)
}

// connection is one end of an RC connection between two interfaces.
type connection struct {
	owner *Interface
	cm    *ibcm.Conn
	qp    *device.QP

	// These are for the end that sends.
	neighbour *neighbour
	ready     bool // the RTU has been sent

	// These are for the end that receives.
	recvCQ    *device.CQ
	recvFrame *Frame
}

// params returns this end's side of the handshake. Its private data is the interface's UD QP
// number, and the size of the largest message that it can receive.
func (c *connection) params() ibcm.Params {
	const retries = 7
	private := binary.BigEndian.AppendUint32(nil, uint32(c.owner.ud.HW().Num()))
	private = binary.BigEndian.AppendUint32(private, ConnectedMTU+headerSize)
	return ibcm.Params{
		Offer:   wire.Offer{QPN: c.qp.HW().Num(), RNRRetries: retries},
		Retries: retries,
		Private: private,
	}
}

// connect starts a connection for sending to the neighbour.
func (n *neighbour) connect() {
	c := &connection{owner: n.owner, neighbour: n}
	n.conn = c
	n.since = time.Now()
	if err := c.sendREQ(); err != nil {
		c.logFailure(err)
		c.close()
	}
}

func (c *connection) logFailure(err error) {
	c.owner.net.Causes.Addf("%v cannot connect to %v: %v", c.owner, c.neighbour.hop, err)
}

func (c *connection) sendREQ() (err error) {
	i := c.owner
	c.qp, err = i.newQP(ib.RC, i.sendCQ)
	if err != nil {
		return err
	}
	request := ibcm.Request{
		Service:   serviceOf(c.neighbour.link.QPN),
		Transport: wire.RC,
		Primary:   *c.neighbour.path,
		Params:    c.params(),
		Label:     i.Name,
	}
	c.cm, err = i.layer.CM.Connect(i.Device, request, c.senderEvent)
	return err
}

// senderEvent completes the handshake on a REP. Any other event means that the connection has
// failed or ended, and the next packet starts again from ARP.
func (c *connection) senderEvent(e ibcm.Event) {
	n := c.neighbour
	if e.Type != ibcm.ReplyReceived {
		n.remove()
		return
	}
	if err := c.sendRTU(); err != nil {
		c.logFailure(err)
		n.remove()
		return
	}
	c.ready = true
	n.queue.flush(n.send)
}

func (c *connection) sendRTU() error {
	if err := c.cm.MoveToRTS(c.qp.HW()); err != nil {
		return err
	}
	return c.cm.Confirm()
}

// connectionFailed removes the neighbour whose connection has had a send fail, if the QP is one.
func (i *Interface) connectionFailed(qp ib.QPN) {
	for _, n := range i.neighbours {
		if n.conn != nil && n.conn.qp.HW().Num() == qp {
			n.remove()
		}
	}
}

// accept is the interface's listener.
func (i *Interface) accept(request *ibcm.Conn) ibcm.Verdict {
	request.Label = i.Name
	if why := i.whyRefuse(request); why != "" {
		i.net.Causes.Addf("%v cannot take a connection: %s", i, why)
		return ibcm.NoListener
	}
	c := &connection{owner: i}
	if err := c.sendREP(request); err != nil {
		i.net.Causes.Addf("%v cannot take a connection: %v", i, err)
		c.close()
		return ibcm.Busy
	}
	c.cm = request
	request.Handler = c.receiverEvent
	i.inbound[c] = struct{}{}
	return ibcm.Taken
}

// whyRefuse says why the interface cannot accept a REQ, or returns "" if it can.
func (i *Interface) whyRefuse(request *ibcm.Conn) string {
	switch {
	case !i.carrier:
		return "it has no carrier"
	case request.Primary.Port != i.Port || request.Primary.PKey.Full() != i.pkey:
		return "the request must come by its own port, and in its own partition"
	case request.Transport != wire.RC:
		return "it takes only reliable ones"
	}
	return ""
}

// sendREP makes a QP that is ready to receive, and accepts the request.
func (c *connection) sendREP(request *ibcm.Conn) (err error) {
	i := c.owner
	c.recvFrame, err = i.newFrame(frameSize)
	if err != nil {
		return err
	}
	c.recvCQ, err = i.newCQ(c.received)
	if err != nil {
		return err
	}
	c.qp, err = i.newQP(ib.RC, c.recvCQ)
	if err != nil {
		return err
	}
	if err := request.MoveToRTS(c.qp.HW()); err != nil {
		return err
	}
	if err := postRecv(c.qp, c.recvFrame); err != nil {
		return err
	}
	return request.Accept(c.params())
}

func (c *connection) receiverEvent(e ibcm.Event) {
	if e.Type != ibcm.Established {
		c.close()
	}
}

func (c *connection) received(wc *ib.WC) {
	if wc.Status != ib.WCSuccess {
		c.owner.later(c.close)
		return
	}
	_ = postRecv(c.qp, c.recvFrame) // cannot fail, as its entry has just come free
	c.owner.receive(c.recvFrame.buffer.B[:wc.Len])
}

// close frees as much of the connection as exists. c may be nil, or closed already.
func (c *connection) close() {
	if c == nil {
		return
	}
	if c.cm != nil {
		c.cm.Close()
	}
	if c.qp != nil && !c.qp.Gone() {
		c.owner.reclaimFrames(c.qp)
		c.qp.Discard()
	}
	if c.recvCQ != nil {
		c.recvCQ.Discard()
	}
	if c.recvFrame != nil {
		c.recvFrame.mr.Discard()
	}
	delete(c.owner.inbound, c)
	if c.neighbour != nil && c.neighbour.conn == c {
		c.neighbour.conn = nil
	}
}
