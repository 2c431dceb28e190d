//go:build linux

package ucma

// This file has the commands that take an id from its address to the end of its connection.

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

func errAddress() error {
	return cause.Refuse(opCommand, unix.EINVAL, "an address is of an unknown family, or not of its family's size")
}

func (r *request) bindIP(in *abi.CMBindIPArgs) error {
	addr, size := parseAddr(in.Addr[:])
	if size == 0 {
		return errAddress()
	}
	return r.withContext(in.ID, func(e *context) error { return e.Bind(addr) })
}

func (r *request) bind(in *abi.CMBindArgs) error {
	addr, size := parseAddr(in.Addr[:])
	if size == 0 || size != int(in.Size) || in.Reserved != 0 {
		return errAddress()
	}
	return r.withContext(in.ID, func(e *context) error { return e.Bind(addr) })
}

func milliseconds(n uint32) time.Duration { return time.Duration(n) * time.Millisecond }

func (r *request) resolveIP(in *abi.CMResolveIPArgs) error {
	src, _ := parseAddr(in.Src[:])
	dst, size := parseAddr(in.Dst[:])
	if size == 0 {
		return errAddress()
	}
	return r.withContext(in.ID, func(e *context) error { return e.ResolveAddr(src, dst, milliseconds(in.Timeout)) })
}

func (r *request) resolveAddr(in *abi.CMResolveAddrArgs) error {
	src, srcSize := parseAddr(in.Src[:])
	dst, size := parseAddr(in.Dst[:])
	if size == 0 || size != int(in.DstSize) || in.SrcSize != 0 && srcSize != int(in.SrcSize) || in.Reserved != 0 {
		return errAddress()
	}
	return r.withContext(in.ID, func(e *context) error { return e.ResolveAddr(src, dst, milliseconds(in.Timeout)) })
}

func (r *request) resolveRoute(in *abi.CMTell) error {
	return r.withContext(in.ID, func(e *context) error { return e.ResolveRoute(milliseconds(in.Arg)) })
}

func (r *request) listen(in *abi.CMTell) error {
	const maxBacklog = 1024
	return r.withContext(in.ID, func(e *context) error {
		err := e.Listen()
		if err == nil {
			e.backlog = min(cmp.Or(in.Arg, maxBacklog), maxBacklog)
		}
		return err
	})
}

// params returns nil unless the program has given any.
func (e *context) params(in *abi.CMConnectArgs) *ibcm.Params {
	p := &in.Params
	if p.Valid == 0 {
		return nil
	}
	if e.Src.Family != rdmacm.IB {
		p.QKey = 0
	}
	return &ibcm.Params{
		Offer: wire.Offer{
			QPN: p.QPN & ib.MulticastQPN, QKey: p.QKey, Resources: p.Resources, Depth: p.Depth,
			RNRRetries: p.RNRRetries, FlowControl: p.FlowControl != 0, SRQ: p.SRQ != 0, Vendor: in.Vendor,
		},
		Retries: p.Retries, Options: in.Options, Private: p.Private[:p.PrivateLen],
	}
}

func (r *request) connect(in *abi.CMConnectArgs) error {
	return r.withContext(in.ID, func(e *context) error {
		if p := e.params(in); p != nil {
			return e.Connect(*p)
		}
		return cause.Refuse("connect", unix.EINVAL, "it needs parameters")
	})
}

func (r *request) accept(in *abi.CMAcceptArgs) error {
	return r.withContext(in.ID, func(e *context) error {
		p := e.params(&in.CMConnectArgs)
		err := e.Accept(p)
		if err == nil && p != nil {
			e.cookie = in.Cookie
		}
		return err
	})
}

func (r *request) reject(in *abi.CMRejectArgs) error {
	reason := cmp.Or(wire.Reason(in.Reason), wire.RejectByConsumer)
	if reason != wire.RejectByConsumer && reason != wire.RejectVendorOptions {
		return cause.Refuse("reject", unix.EINVAL, "a program cannot give %v", reason)
	}
	return r.withContext(in.ID, func(e *context) error { return e.Reject(reason, in.Private[:in.PrivateLen]) })
}

func (r *request) disconnect(in *abi.CMTell) error {
	return r.withContext(in.ID, (*context).Disconnect)
}

func (r *request) notify(in *abi.CMTell) error {
	if ib.EventType(in.Arg) != ib.EventEstablished {
		return cause.Refuse("notify", unix.EINVAL, "only IBV_EVENT_COMM_EST concerns an id")
	}
	return r.withContext(in.ID, (*context).Establish)
}
