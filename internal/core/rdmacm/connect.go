package rdmacm

// This file drives the ID's ibcm.Conn, and translates its events.

import (
	"cmp"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// udpQKey is the Q_Key of the port spaces UDP and IB, Linux's RDMA_UDP_QKEY.
const udpQKey ib.QKey = 0x01234567

func (id *ID) isDatagram() bool { return id.Transport == wire.UD }

// Connect sends a REQ along the resolved route or, on a datagram ID, a SIDR_REQ.
func (id *ID) Connect(p ibcm.Params) error {
	if err := id.checkState("connect", routeResolved); err != nil {
		return err
	}
	p.PSN = id.psn
	if id.Src.Family != IB {
		p.Private = append(encodeHeader(id.Src, id.Dst), p.Private...)
	}
	r := ibcm.Request{
		Service:   id.ServiceOf(id.Dst),
		Transport: id.Transport,
		Primary:   id.Paths[0],
		Label:     id.label(id.Dst),
		Params:    p,
	}
	if len(id.Paths) > 1 {
		r.Alternate = &id.Paths[1]
	}
	conn, err := id.host.cm.Connect(id.Device, r, id.connEvent)
	if err != nil {
		return err
	}
	id.conn = conn
	id.state = connected
	return nil
}

// connEvent raises the ID's event for one of its connection's.
func (id *ID) connEvent(e ibcm.Event) {
	if e.Type == ibcm.TimeWaitExit {
		if id.state == disconnected {
			id.raise(Event{Type: TimeWaitExit})
		}
		return
	}
	if id.state != connected {
		return
	}
	out := Event{Params: ibcm.Params{Private: e.Private}}
	if e.TimedOut {
		out.Err = cause.Refuse("reach "+id.Dst.String(), syscall.ETIMEDOUT,
			"its connection manager does not answer")
	}
	switch {
	case e.Type == ibcm.ReplyReceived:
		out.Type = ConnectResponse
		out.Params = swapResources(id.conn.Remote)
	case e.Type == ibcm.Established && id.isDatagram():
		id.qkey = id.conn.Remote.QKey
		out.Type = Established
		out.Params = id.conn.Remote
		out.Path = saclient.AddressOf(&id.Paths[0], id.Port)
	case e.Type == ibcm.Established:
		out.Type = Established
	case e.Type == ibcm.Rejected && !id.isDatagram():
		out.Type = Rejected
		out.Status = int(e.Reason)
	case e.Type == ibcm.Disconnected:
		id.state = disconnected
		out.Type = Disconnected
	default: // a timeout, or a SIDR_REP with an error status
		out.Type = Unreachable
		out.Status = int(e.Status)
	}
	id.raise(out)
}

// Accept answers a request with a REP or a SIDR_REP. Given nil, a connection's active side answers
// the REP with an RTU. If Accept fails, it rejects the peer.
func (id *ID) Accept(p *ibcm.Params) error {
	if err := id.checkState("accept", connected); err != nil {
		return err
	}
	if err := id.accept(p); err != nil {
		_ = id.conn.Reject(wire.RejectByConsumer, nil) // fails if there is nothing to reject
		return err
	}
	return nil
}

func (id *ID) accept(p *ibcm.Params) error {
	if p == nil && !id.isDatagram() {
		return id.conn.Confirm()
	}
	var params ibcm.Params
	if p != nil {
		params = *p
	}
	params.PSN = id.psn
	if id.isDatagram() && params.QKey == 0 {
		params.QKey = id.QKey()
	}
	return id.conn.Accept(params)
}

// Reject refuses a ConnectRequest or a ConnectResponse.
func (id *ID) Reject(reason wire.RejectReason, private []byte) error {
	if err := id.checkState("reject", connected); err != nil {
		return err
	}
	return id.conn.Reject(reason, private)
}

// Establish is rdma_notify: it tells the CM that the peer's data has come before its RTU.
func (id *ID) Establish() error {
	if err := id.checkState("establish a connection", connected); err != nil {
		return err
	}
	return id.conn.Establish()
}

// Disconnect sends a DREQ, or answers the peer's with a DREP.
func (id *ID) Disconnect() error {
	if err := id.checkState("disconnect", connected, disconnected); err != nil {
		return err
	}
	id.conn.Disconnect()
	return nil
}

// QKey returns the Q_Key of the ID's datagrams: that of the service or group that it has found, or
// else its port space's.
func (id *ID) QKey() ib.QKey {
	if id.Space == SpaceIPoIB {
		return cmp.Or(id.qkey, ib.IPoIBQKey)
	}
	return cmp.Or(id.qkey, udpQKey)
}

// Attr returns the attributes that move the ID's QP to a state, as rdma_init_qp_attr does.
func (id *ID) Attr(to ib.QPState) (ib.QPAttr, ib.QPAttrMask, error) {
	const op = "get an id's QP attributes"
	if err := id.checkAttached(op); err != nil {
		return ib.QPAttr{}, 0, err
	}
	if id.conn != nil && !id.isDatagram() {
		attr, mask, err := id.conn.Attr(to)
		attr.RecvPSN = id.psn // the passive side asks before Accept has told the CM
		if id.AckTimeout != nil {
			attr.Timeout = *id.AckTimeout
		}
		return attr, mask, err
	}

	// Without a connection, only the attributes of Init are known.
	index, found := id.Port.PKeyIndex(id.PKey)
	if !found {
		return ib.QPAttr{}, 0, cause.Refuse(op, syscall.ENOENT,
			"%v is not in partition %v", id.Port, id.PKey)
	}
	attr := ib.QPAttr{State: to, PKeyIndex: index, Port: id.Port.Num}
	const mask = ib.AttrState | ib.AttrPKeyIndex | ib.AttrPort
	if !id.isDatagram() {
		return attr, mask | ib.AttrAccess, nil
	}
	attr.QKey = id.QKey()
	return attr, mask | ib.AttrQKey, nil
}
