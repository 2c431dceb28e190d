//go:build linux

package ucma

// This file has the commands that take an id through a connection: binding, resolving, connecting
// or accepting, and disconnecting.

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/linux/privilege"
	"github.com/verbena-ib/verbena/internal/wire"
)

func errAddress() error {
	return cause.Refuse(opCommand, unix.EINVAL,
		"an address is of an unknown family, or not of its family's size")
}

func milliseconds(n uint32) time.Duration { return time.Duration(n) * time.Millisecond }

// contextToBind returns the context of a command that may bind it. The thread that sends this
// command, and not the one that made the id, needs the privilege for a low port number.
func (r *request) contextToBind(number abi.CMID) (*context, error) {
	ctx, err := r.context(number)
	if err != nil {
		return nil, err
	}
	thread := r.Thread
	ctx.CheckPrivilegedPort = func(port uint16) error {
		what := fmt.Sprintf("a port below 1024 (%d)", port)
		return privilege.NetBindService().Require(thread, "bind", unix.EACCES, what)
	}
	return ctx, nil
}

// bindIP is the older form of bind, for IP addresses only.
func (r *request) bindIP(in *abi.CMBindIPArgs) error {
	addr, size := parseAddr(in.Addr[:])
	if size == 0 {
		return errAddress()
	}
	ctx, err := r.contextToBind(in.ID)
	if err != nil {
		return err
	}
	return ctx.Bind(addr)
}

func (r *request) bind(in *abi.CMBindArgs) error {
	addr, size := parseAddr(in.Addr[:])
	if size == 0 || size != int(in.Size) || in.Reserved != 0 {
		return errAddress()
	}
	ctx, err := r.contextToBind(in.ID)
	if err != nil {
		return err
	}
	return ctx.Bind(addr)
}

// resolveIP is the older form of resolveAddr, for IP addresses only.
func (r *request) resolveIP(in *abi.CMResolveIPArgs) error {
	src, _ := parseAddr(in.Src[:]) // the source is optional
	dst, dstSize := parseAddr(in.Dst[:])
	if dstSize == 0 {
		return errAddress()
	}
	ctx, err := r.contextToBind(in.ID)
	if err != nil {
		return err
	}
	return ctx.ResolveAddr(src, dst, milliseconds(in.Timeout))
}

func (r *request) resolveAddr(in *abi.CMResolveAddrArgs) error {
	src, srcSize := parseAddr(in.Src[:])
	dst, dstSize := parseAddr(in.Dst[:])
	srcValid := in.SrcSize == 0 || srcSize == int(in.SrcSize) // the source is optional
	dstValid := dstSize != 0 && dstSize == int(in.DstSize)
	if !srcValid || !dstValid || in.Reserved != 0 {
		return errAddress()
	}
	ctx, err := r.contextToBind(in.ID)
	if err != nil {
		return err
	}
	return ctx.ResolveAddr(src, dst, milliseconds(in.Timeout))
}

func (r *request) resolveRoute(in *abi.CMResolveRouteArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	return ctx.ResolveRoute(milliseconds(in.Timeout))
}

func (r *request) listen(in *abi.CMListenArgs) error {
	const maxBacklog = 1024 // the default of Linux's net.rdma_ucm.max_backlog
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	if err := ctx.Listen(); err != nil {
		return err
	}
	ctx.backlog = in.Backlog
	if in.Backlog == 0 || in.Backlog > maxBacklog {
		ctx.backlog = maxBacklog
	}
	return nil
}

// connParams converts the parameters of a connect or an accept. It returns nil if the program has
// given none.
func (ctx *context) connParams(in *abi.CMConnectArgs) *ibcm.Params {
	const qpnMask = 1<<24 - 1
	p := &in.Params
	if p.Valid == 0 {
		return nil
	}
	if ctx.Src.Family != rdmacm.IB {
		p.QKey = 0 // only AF_IB lets a program choose it
	}
	return &ibcm.Params{
		Offer: wire.Offer{
			QPN:         p.QPN & qpnMask,
			QKey:        p.QKey,
			Resources:   p.Resources,
			Depth:       p.Depth,
			RNRRetries:  p.RNRRetries,
			FlowControl: p.FlowControl != 0,
			SRQ:         p.SRQ != 0,
			Vendor:      in.ECE.Vendor,
		},
		Retries: p.Retries,
		Options: in.ECE.Options,
		Private: p.Private[:p.PrivateLen],
	}
}

func (r *request) connect(in *abi.CMConnectArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	params := ctx.connParams(in)
	if params == nil {
		return cause.Refuse("connect", unix.EINVAL, "it needs parameters")
	}
	return ctx.Connect(*params)
}

// accept accepts a connection request, which gives its id a cookie. Without parameters it is the
// active side's acceptance of a reply, which sends the RTU.
func (r *request) accept(in *abi.CMAcceptArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	params := ctx.connParams(&in.CMConnectArgs)
	if err := ctx.Accept(params); err != nil {
		return err
	}
	if params != nil {
		ctx.cookie = in.Cookie
	}
	return nil
}

func (r *request) reject(in *abi.CMRejectArgs) error {
	reason := cmp.Or(wire.RejectReason(in.Reason), wire.RejectByConsumer)
	if reason != wire.RejectByConsumer && reason != wire.RejectVendorOptions {
		return cause.Refuse("reject", unix.EINVAL, "a program cannot give %v", reason)
	}
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	return ctx.Reject(reason, in.Private[:in.PrivateLen])
}

func (r *request) disconnect(in *abi.CMDisconnectArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	return ctx.Disconnect()
}

// notify serves rdma_notify, by which a program says that its QP has received a packet before the
// RTU has come.
func (r *request) notify(in *abi.CMNotifyArgs) error {
	if ib.EventType(in.Event) != ib.EventEstablished {
		return cause.Refuse("notify", unix.EINVAL, "only IBV_EVENT_COMM_EST concerns an id")
	}
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	return ctx.Establish()
}
