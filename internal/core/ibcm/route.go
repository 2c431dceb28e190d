package ibcm

// This file converts between path records and the paths that a REQ carries.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/hw/fabric"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

// Route is a path record together with the local port that the path starts at.
type Route struct {
	Port *fabric.Port
	wire.PathRecord
	ackTimeout ib.Timeout // the QP's local ACK timeout on this path
	pkeyIndex  uint16     // where the port's table has the path's P_Key
}

// routeOf finds the port of the adapter that a path starts at.
func (m *manager) routeOf(path wire.PathRecord) (Route, error) {
	for _, port := range m.device.Ports() {
		if !port.HasGID(path.SGID) {
			continue
		}
		index, found := port.PKeyIndex(path.PKey)
		if !found {
			return Route{}, cause.Refuse(opConnect, syscall.ENOENT,
				"%v is not in partition %v", port, path.PKey)
		}
		timeout := ackTimeoutFor(path.Lifetime.Value)
		return Route{Port: port, PathRecord: path, ackTimeout: timeout, pkeyIndex: index}, nil
	}
	return Route{}, cause.Refuse(opConnect, syscall.EINVAL,
		"%v has no port with GID %v", m.device, path.SGID)
}

// ackTimeoutFor returns a timeout that covers a round trip and the responder's ACK delay.
// Timeouts are exponents, so adding 1 doubles one, and twice the larger of two covers their sum.
func ackTimeoutFor(packetLifetime ib.Timeout) ib.Timeout {
	const maxTimeout = 31
	roundTrip := packetLifetime + 1
	return min(max(roundTrip, ackDelay)+1, maxTimeout)
}

// reverseRoute returns the passive side's route for one of a REQ's paths.
func (m *manager) reverseRoute(req *wire.REQ, p *wire.RequestedPath) (Route, error) {
	route, err := m.routeOf(wire.PathRecord{
		Service:      req.Service,
		SGID:         p.DGID,
		DGID:         p.SGID,
		SLID:         p.DLID,
		DLID:         p.SLID,
		Reversible:   true,
		PKey:         req.PKey,
		FlowLabel:    p.FlowLabel,
		HopLimit:     p.HopLimit,
		TrafficClass: p.TrafficClass,
		SL:           p.SL,
		MTU:          wire.Exact(req.MTU),
		Rate:         wire.Exact(p.Rate),
		Lifetime:     wire.Exact(max(p.AckTimeout, 1) - 1), // half of the ACK timeout
	})
	route.ackTimeout = p.AckTimeout
	return route, err
}

// requestedPath returns the route as a REQ carries it. A nil route gives the all-zero path.
func (r *Route) requestedPath() wire.RequestedPath {
	if r == nil {
		return wire.RequestedPath{}
	}
	slid, dlid := r.SLID, r.DLID
	if r.Port.IsEthernet() {
		slid, dlid = ib.PermissiveLID, ib.PermissiveLID
	}
	return wire.RequestedPath{
		SLID:         slid,
		DLID:         dlid,
		SGID:         r.SGID,
		DGID:         r.DGID,
		FlowLabel:    r.FlowLabel,
		Rate:         r.Rate.Value,
		TrafficClass: r.TrafficClass,
		HopLimit:     r.HopLimit,
		SL:           r.SL,
		AckTimeout:   r.ackTimeout,
	}
}

// address returns the route's address vector.
func (r *Route) address() ib.Path { return saclient.AddressOf(&r.PathRecord, r.Port) }

// peer returns the address of the CM at the far end of the route.
func (r *Route) peer() mad.Peer {
	return mad.Peer{Path: r.address(), QPN: ib.QP1, PKeyIndex: r.pkeyIndex}
}
