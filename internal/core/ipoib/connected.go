package ipoib

// This file is connected mode. As in Linux, a connection carries packets one way.

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/verbena-ib/verbena/internal/core/device"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func serviceOf(qp ib.QPN) ib.ServiceID { return 1<<56 | ib.ServiceID(qp) }

type connection struct {
	owner     *Interface
	neighbour *neighbour // that it sends to; nil if it receives
	cm        *ibcm.Conn
	qp        *device.QP
	recvCQ    *device.CQ
	recvFrame *Frame
	ready     bool
}

// params says which interface this is, and how much it can receive.
func (c *connection) params() ibcm.Params {
	const retries = 7
	be := binary.BigEndian
	private := be.AppendUint32(be.AppendUint32(nil, uint32(c.owner.ud.HW().Num())), ConnectedMTU+headerSize)
	return ibcm.Params{Offer: wire.Offer{QPN: c.qp.HW().Num(), RNRRetries: retries}, Retries: retries, Private: private}
}

func (n *neighbour) connect() {
	i := n.owner
	c := &connection{owner: i, neighbour: n}
	n.since = time.Now()
	var err error
	if c.qp, err = i.newQP(ib.RC, i.sendCQ); err == nil {
		c.cm, err = i.layer.CM.Connect(i.Device, ibcm.Request{
			Service: serviceOf(n.link.QPN), Transport: wire.RC, Primary: *n.path, Params: c.params(), Label: i.Name,
		}, c.event)
	}
	if n.conn = c; err != nil {
		i.net.Causes.Addf("%v cannot connect to %v: %v", i, n.hop, err)
		c.close()
	}
}

// whyRefuse says why the interface cannot take a request for a connection, or nothing.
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

func (i *Interface) accept(request *ibcm.Conn) ibcm.Verdict {
	request.Label = i.Name
	if why := i.whyRefuse(request); why != "" {
		i.net.Causes.Addf("%v cannot take a connection: %s", i, why)
		return ibcm.NotHeard
	}
	c := &connection{owner: i}
	if err := c.open(request); err != nil {
		i.net.Causes.Addf("%v cannot take a connection: %v", i, err)
		c.close()
		return ibcm.Busy
	}
	c.cm, request.Handler, i.inbound[c] = request, c.event, struct{}{}
	return ibcm.Taken
}

func (c *connection) open(request *ibcm.Conn) (err error) {
	i := c.owner
	if c.recvFrame, err = i.newFrame(headerSize + 1<<16); err != nil {
		return err
	}
	if c.recvCQ, err = i.newCQ(c.received); err != nil {
		return err
	}
	if c.qp, err = i.newQP(ib.RC, c.recvCQ); err != nil {
		return err
	}
	if err = cmp.Or(request.Ready(c.qp.HW()), postRecv(c.qp, c.recvFrame)); err != nil {
		return err
	}
	return request.Accept(c.params())
}

func (c *connection) received(wc *ib.WC) {
	if wc.Status != ib.WCSuccess {
		c.owner.later(c.close)
		return
	}
	_ = postRecv(c.qp, c.recvFrame) // its place has just come free
	c.owner.receive(c.recvFrame.buffer.B[:wc.Len])
}

func (c *connection) event(e ibcm.Event) {
	if e.Type == ibcm.Established {
		return
	}
	n := c.neighbour
	if e.Type == ibcm.Replied {
		err := c.confirm()
		if err == nil {
			n.queue.flush(n.send)
			return
		}
		c.owner.net.Causes.Addf("%v cannot connect to %v: %v", c.owner, n.hop, err)
	}
	if n != nil {
		n.remove()
	} else {
		c.close()
	}
}

func (c *connection) confirm() error {
	if err := c.cm.Ready(c.qp.HW()); err != nil {
		return err
	}
	err := c.cm.Confirm()
	c.ready = err == nil
	return err
}

func (i *Interface) connectionFailed(qp ib.QPN) {
	for _, n := range i.neighbours {
		if n.conn != nil && n.conn.qp.HW().Num() == qp {
			n.remove()
		}
	}
}

// close does nothing to a connection that is nil or closed.
func (c *connection) close() {
	if c == nil {
		return
	}
	if c.cm != nil {
		c.cm.Close()
	}
	if c.qp != nil && !c.qp.Gone() {
		c.owner.reclaim(c.qp)
		c.qp.Discard()
	}
	if c.recvCQ != nil {
		c.recvCQ.Discard()
	}
	if c.recvFrame != nil && c.recvFrame.mr != nil {
		c.recvFrame.mr.Discard()
	}
	if delete(c.owner.inbound, c); c.neighbour != nil && c.neighbour.conn == c {
		c.neighbour.conn = nil
	}
}
