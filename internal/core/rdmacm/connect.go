package rdmacm

import (
	"cmp"
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Connect asks for a connection or, for datagrams, for the peer's QP.
func (id *ID) Connect(p ibcm.Params) (err error) {
	if err := id.checkState("connect", routeResolved); err != nil {
		return err
	}
	if p.PSN = id.psn; id.Src.Family != IB {
		p.Private = append(appendHeader(nil, id.Src, id.Dst), p.Private...)
	}
	r := ibcm.Request{Service: id.ServiceOf(id.Dst), Transport: id.Transport, Primary: id.Paths[0], Params: p}
	r.Label = id.label(id.Dst)
	if len(id.Paths) > 1 {
		r.Alternate = &id.Paths[1]
	}
	if id.conn, err = id.host.cm.Connect(id.Device, r, id.connEvent); err == nil {
		id.state = connected
	}
	return err
}

func (id *ID) connEvent(e ibcm.Event) {
	out := Event{Params: ibcm.Params{Private: e.Private}}
	if e.TimedOut {
		out.Err = cause.Refuse("reach "+id.Dst.String(), syscall.ETIMEDOUT, "its connection manager does not answer")
	}
	switch datagrams := id.Transport == wire.UD; {
	case e.Type == ibcm.Expired && id.state == disconnected:
		out.Type = TimeWaitExit
	case e.Type == ibcm.Expired || id.state != connected:
		return
	case e.Type == ibcm.Replied:
		out.Type, out.Params = ConnectResponse, swapResources(id.conn.Remote)
	case e.Type == ibcm.Established && datagrams:
		id.qkey = id.conn.Remote.QKey
		out.Type, out.Params, out.Path = Established, id.conn.Remote, saclient.AddressOf(&id.Paths[0], id.Port)
	case e.Type == ibcm.Established:
		out.Type = Established
	case e.Type == ibcm.Rejected && !datagrams:
		out.Type, out.Status = Rejected, int(e.Reason)
	case e.Type == ibcm.Disconnected:
		out.Type, id.state = Disconnected, disconnected
	default:
		out.Type, out.Status = Unreachable, int(e.Status)
	}
	id.raise(out)
}

// Accept accepts a request or, given nil, confirms the peer's response. If it fails, it rejects.
func (id *ID) Accept(p *ibcm.Params) (err error) {
	if err := id.checkState("accept", connected); err != nil {
		return err
	}
	if p == nil && id.Transport != wire.UD {
		err = id.conn.Confirm()
	} else {
		params := *cmp.Or(p, new(ibcm.Params))
		if params.PSN = id.psn; id.Transport == wire.UD {
			params.QKey = cmp.Or(params.QKey, id.QKey())
		}
		err = id.conn.Accept(params)
	}
	if err != nil {
		_ = id.conn.Reject(wire.RejectByConsumer, nil) // if there is anything to reject
	}
	return err
}

// Reject refuses a request or a response.
func (id *ID) Reject(reason wire.Reason, private []byte) error {
	if err := id.checkState("reject", connected); err != nil {
		return err
	}
	return id.conn.Reject(reason, private)
}

// Establish says that data has come before the peer's confirmation.
func (id *ID) Establish() error {
	if err := id.checkState("establish a connection", connected); err != nil {
		return err
	}
	return id.conn.Establish()
}

// Disconnect ends the connection, or agrees that it has ended.
func (id *ID) Disconnect() error {
	err := id.checkState("disconnect", connected, disconnected)
	if err == nil {
		id.conn.Disconnect()
	}
	return err
}

// QKey returns the key of the id's datagrams.
func (id *ID) QKey() ib.QKey {
	if id.Space == SpaceIPoIB {
		return cmp.Or(id.qkey, ib.IPoIBQKey)
	}
	return cmp.Or(id.qkey, udpQKey)
}

// Attr returns what takes the id's QP to a state.
func (id *ID) Attr(to ib.QPState) (attr ib.QPAttr, mask ib.QPAttrMask, err error) {
	const op = "get an id's QP attributes"
	if id.ctx == nil {
		return attr, 0, id.checkState(op)
	}
	if id.conn != nil && id.Transport != wire.UD {
		if attr, mask, err = id.conn.Attr(to); id.AckTimeout != nil {
			attr.Timeout = *id.AckTimeout
		}
		attr.RecvPSN = id.psn
		return attr, mask, err
	}
	index, found := id.Port.PKeyIndex(id.PKey)
	if !found {
		return attr, 0, cause.Refuse(op, syscall.ENOENT, "%v is not in partition %v", id.Port, id.PKey)
	}
	attr, mask = ib.QPAttr{State: to, PKeyIndex: index, Port: id.Port.Num}, ib.AttrState|ib.AttrPKeyIndex|ib.AttrPort
	if id.Transport != wire.UD {
		return attr, mask | ib.AttrAccess, nil
	}
	attr.QKey = id.QKey()
	return attr, mask | ib.AttrQKey, nil
}
