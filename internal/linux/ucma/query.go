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

// deviceIndexSize is the end of a response that older programs have no room for.
const deviceIndexSize = 8

func userPath(p *wire.PathRecord) abi.UserPathRec {
	return abi.UserPathRec{
		DGID: p.DGID, SGID: p.SGID, DLID: abi.ToBig16(p.DLID), SLID: abi.ToBig16(p.SLID), FlowLabel: abi.ToBig32(p.FlowLabel),
		Reversible: uint32(abi.Flag(p.Reversible)), PKey: abi.ToBig16(p.PKey), HopLimit: p.HopLimit, TrafficClass: p.TrafficClass,
		Paths: p.Paths, SL: uint8(p.SL), Preference: p.Preference, MTUSelector: uint8(p.MTU.Selector), MTU: uint32(p.MTU.Value),
		RateSelector: uint8(p.Rate.Selector), Rate: uint8(p.Rate.Value), LifetimeSelector: uint8(p.Lifetime.Selector), Lifetime: uint8(p.Lifetime.Value),
	}
}

func ahAttr(p ib.Path) abi.AHAttr {
	return abi.AHAttr{
		DLID: p.DLID, DGID: p.DGID, HopLimit: p.HopLimit, TrafficClass: p.TrafficClass, FlowLabel: p.FlowLabel,
		LocalRoute: abi.LocalRoute{Port: p.Port, SL: p.SL, PathBits: p.PathBits, StaticRate: p.StaticRate, Global: abi.Flag(p.Global)},
	}
}

func (r *request) queryRoute(in *abi.CMAsk) error {
	return r.withContext(in.ID, func(e *context) error {
		out := abi.CMQueryRouteResp{NumPaths: uint32(len(e.Paths))}
		copy(out.Src[:], AddrBytes(e.Src))
		if copy(out.Dst[:], AddrBytes(e.Dst)); e.Device != nil {
			out.Node, out.Device, out.Port = e.Port.Node.GUID.Bytes(), e.Device.ID, e.Port.Num
			out.Paths[0] = abi.UserPathRec{SGID: e.Port.GID(), DGID: e.PeerGID, PKey: abi.ToBig16(e.PKey)}
		}
		for i := range e.Paths {
			out.Paths[i] = userPath(&e.Paths[i])
		}
		return r.respond(in.Response, abi.Encode(out), deviceIndexSize)
	})
}

func (r *request) query(in *abi.CMAsk) error {
	const addresses, paths, gids = 0, 1, 2
	return r.withContext(in.ID, func(e *context) error {
		var out abi.CMQueryAddrResp
		var own ib.GID
		if e.Device != nil {
			out.Node, out.Device, out.Port, out.PKey = e.Port.Node.GUID.Bytes(), e.Device.ID, e.Port.Num, abi.ToBig16(e.PKey)
			own = e.Port.GID()
		}
		src, dst := e.Src, e.Dst
		switch in.Arg {
		case addresses:
		case paths:
			return r.queryPaths(in.Response, e)
		case gids:
			src, dst = e.asIB(src, own), e.asIB(dst, e.PeerGID)
		default:
			return cause.Refuse(opCommand, unix.ENOSYS, "there is no query %d", in.Arg)
		}
		out.SrcSize, out.DstSize = uint16(copy(out.Src[:], AddrBytes(src))), uint16(copy(out.Dst[:], AddrBytes(dst)))
		return r.respond(in.Response, abi.Encode(out), deviceIndexSize)
	})
}

func (e *context) asIB(a rdmacm.Addr, gid ib.GID) rdmacm.Addr {
	if a.Family == rdmacm.IB {
		return a
	}
	return rdmacm.Addr{Family: rdmacm.IB, IP: netip.AddrFrom16(gid), PKey: e.PKey, Service: e.ServiceOf(a)}
}

func (r *request) queryPaths(to ib.Addr, e *context) error {
	out := abi.Encode([2]uint32{uint32(len(e.Paths))})
	for i := range e.Paths {
		data := abi.PathRecData{Flags: abi.PathPrimary}
		wire.Pack(data.Record[:], &e.Paths[i])
		if b := abi.Encode(data); len(out)+len(b) <= r.outSize {
			out = append(out, b...)
		}
	}
	return r.respond(to, out, 0)
}

func (r *request) initQPAttr(in *abi.CMAsk) error {
	return r.withContext(in.ID, func(e *context) error {
		if in.Arg > uint32(ib.StateError) {
			return cause.Refuse(opCommand, unix.EINVAL, "there is no QP state %d", in.Arg)
		}
		a, mask, err := e.Attr(ib.QPState(in.Arg))
		if err != nil {
			return err
		}
		return r.respond(in.Response, abi.Encode(abi.FullQPAttr{
			Mask: uint32(mask), State: uint32(a.State), MTU: uint32(a.MTU), Migration: uint32(a.Migration), Access: uint32(a.Access),
			QKey: a.QKey, RecvPSN: a.RecvPSN, SendPSN: a.SendPSN, DestQP: a.DestQP, PKeyIndex: a.PKeyIndex, Port: a.Port,
			Path: ahAttr(a.Path), RdAtomic: a.RdAtomic, DestRdAtomic: a.DestRdAtomic, RNRTimer: uint8(a.RNRTimer),
			Timeout: uint8(a.Timeout), Retries: a.Retries, RNRRetries: a.RNRRetries,
			AltPath: ahAttr(a.Alt.Path), AltPKeyIndex: a.Alt.PKeyIndex, AltPort: a.Alt.Port, AltTimeout: uint8(a.Alt.Timeout),
		}), 0)
	})
}
