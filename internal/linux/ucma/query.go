//go:build linux

package ucma

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/rdmacm"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/linux/abi"
	"github.com/verbena-ib/verbena/internal/wire"
)

// deviceIndexSize is the size of ibdev_index and its padding. They end two responses, and older
// programs have no room for them.
const deviceIndexSize = 8

// These are the options of abi.CMQuery: RDMA_USER_CM_QUERY_*.
const (
	queryOptionAddr = iota
	queryOptionPath
	queryOptionGID
)

func userPathRec(p *wire.PathRecord) abi.UserPathRec {
	return abi.UserPathRec{
		DGID:             p.DGID,
		SGID:             p.SGID,
		DLID:             abi.ToBig16(p.DLID),
		SLID:             abi.ToBig16(p.SLID),
		FlowLabel:        abi.ToBig32(p.FlowLabel),
		Reversible:       uint32(abi.Flag(p.Reversible)),
		PKey:             abi.ToBig16(p.PKey),
		HopLimit:         p.HopLimit,
		TrafficClass:     p.TrafficClass,
		Paths:            p.Paths,
		SL:               uint8(p.SL),
		Preference:       p.Preference,
		MTUSelector:      uint8(p.MTU.Selector),
		MTU:              uint32(p.MTU.Value),
		RateSelector:     uint8(p.Rate.Selector),
		Rate:             uint8(p.Rate.Value),
		LifetimeSelector: uint8(p.Lifetime.Selector),
		Lifetime:         uint8(p.Lifetime.Value),
	}
}

func ahAttr(p ib.Path) abi.AHAttr {
	return abi.AHAttr{
		DLID:         p.DLID,
		DGID:         p.DGID,
		SGIDIndex:    p.SGIDIndex,
		HopLimit:     p.HopLimit,
		TrafficClass: p.TrafficClass,
		FlowLabel:    p.FlowLabel,
		LocalRoute:   abi.LocalRouteOf(p),
	}
}

// queryRoute is the older form of query, which returns an id's IP addresses and paths at once.
func (r *request) queryRoute(in *abi.CMQueryArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	out := abi.CMQueryRouteResp{NumPaths: uint32(len(ctx.Paths))}
	copy(out.Src[:], AddrBytes(ctx.Src))
	copy(out.Dst[:], AddrBytes(ctx.Dst))
	if ctx.Device != nil {
		out.Node = ctx.Port.Node.GUID.Bytes()
		out.Device = ctx.Device.ID
		out.Port = ctx.Port.Num
		// Until the route is resolved, the first path holds what is known of it.
		out.Paths[0] = abi.UserPathRec{SGID: ctx.SourceGID(), DGID: ctx.PeerGID, PKey: abi.ToBig16(ctx.PKey)}
	}
	for i := range ctx.Paths {
		out.Paths[i] = userPathRec(&ctx.Paths[i])
	}
	return r.respondWithOptionalTail(in.Response, abi.Encode(out), deviceIndexSize)
}

// query returns an id's addresses, its paths, or its addresses as GIDs.
func (r *request) query(in *abi.CMQueryArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	switch in.Option {
	case queryOptionAddr:
		return r.respondWithAddrs(in.Response, ctx, ctx.Src, ctx.Dst)
	case queryOptionPath:
		return r.respondWithPaths(in.Response, ctx)
	case queryOptionGID:
		var sgid ib.GID
		if ctx.Device != nil {
			sgid = ctx.SourceGID()
		}
		return r.respondWithAddrs(in.Response, ctx, ctx.asIB(ctx.Src, sgid), ctx.asIB(ctx.Dst, ctx.PeerGID))
	}
	return cause.Refuse(opCommand, unix.ENOSYS, "there is no query %d", in.Option)
}

// asIB returns the AF_IB form of one of the id's addresses, given the GID of that end.
func (ctx *context) asIB(a rdmacm.Addr, gid ib.GID) rdmacm.Addr {
	if a.Family == rdmacm.IB {
		return a
	}
	return rdmacm.Addr{Family: rdmacm.IB, IP: netip.AddrFrom16(gid), PKey: ctx.PKey, Service: ctx.ServiceOf(a)}
}

func (r *request) respondWithAddrs(to ib.Addr, ctx *context, src, dst rdmacm.Addr) error {
	var out abi.CMQueryAddrResp
	if ctx.Device != nil {
		out.Node = ctx.Port.Node.GUID.Bytes()
		out.Device = ctx.Device.ID
		out.Port = ctx.Port.Num
		out.PKey = abi.ToBig16(ctx.PKey)
	}
	out.SrcSize = uint16(copy(out.Src[:], AddrBytes(src)))
	out.DstSize = uint16(copy(out.Dst[:], AddrBytes(dst)))
	return r.respondWithOptionalTail(to, abi.Encode(out), deviceIndexSize)
}

// respondWithPaths gives the number of the id's paths, and as many of them as fit.
func (r *request) respondWithPaths(to ib.Addr, ctx *context) error {
	out := abi.Encode(abi.CMQueryPathResp{NumPaths: uint32(len(ctx.Paths))})
	for i := range ctx.Paths {
		data := abi.PathRecData{Flags: abi.PathPrimary}
		wire.Pack(data.Record[:], &ctx.Paths[i])
		if b := abi.Encode(data); len(out)+len(b) <= r.outSize {
			out = append(out, b...)
		}
	}
	return r.respond(to, out)
}

// initQPAttr serves rdma_init_qp_attr. It returns the attributes with which the program is to move
// its QP to a state.
func (r *request) initQPAttr(in *abi.CMInitQPAttrArgs) error {
	ctx, err := r.context(in.ID)
	if err != nil {
		return err
	}
	if in.State > uint32(ib.StateError) {
		return cause.Refuse(opCommand, unix.EINVAL, "there is no QP state %d", in.State)
	}
	a, mask, err := ctx.Attr(ib.QPState(in.State))
	if err != nil {
		return err
	}
	out := abi.FullQPAttr{
		Mask:         uint32(mask),
		State:        uint32(a.State),
		MTU:          uint32(a.MTU),
		Migration:    uint32(a.Migration),
		Access:       uint32(a.Access),
		QKey:         a.QKey,
		RecvPSN:      a.RecvPSN,
		SendPSN:      a.SendPSN,
		DestQP:       a.DestQP,
		PKeyIndex:    a.PKeyIndex,
		Port:         a.Port,
		Path:         ahAttr(a.Path),
		RdAtomic:     a.RdAtomic,
		DestRdAtomic: a.DestRdAtomic,
		RNRTimer:     uint8(a.RNRTimer),
		Timeout:      uint8(a.Timeout),
		Retries:      a.Retries,
		RNRRetries:   a.RNRRetries,
		AltPath:      ahAttr(a.Alt.Path),
		AltPKeyIndex: a.Alt.PKeyIndex,
		AltPort:      a.Alt.Port,
		AltTimeout:   uint8(a.Alt.Timeout),
	}
	return r.respond(in.Response, abi.Encode(out))
}
