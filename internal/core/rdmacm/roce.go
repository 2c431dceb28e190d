package rdmacm

// This file has what takes the place of the subnet administrator on RoCE.

import (
	"syscall"

	"github.com/verbena-ib/verbena/internal/cause"
	"github.com/verbena-ib/verbena/internal/core/ibcm"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/loop"
	"github.com/verbena-ib/verbena/internal/wire"
)

// SourceGID returns the GID that the ID's packets come from. The ID must be tied to a port.
func (id *ID) SourceGID() ib.GID {
	if gid := id.Src.GID(); id.Port.IsEthernet() && id.Port.HasGID(gid) {
		return gid
	}
	return id.Port.GID()
}

// rocePath makes the record of the path from the ID's port to a GID, with Linux's values.
func (id *ID) rocePath(to ib.GID) wire.PathRecord {
	const hopLimit, lifetime = 64, 16
	return wire.PathRecord{
		Service:      id.ServiceOf(id.Dst),
		SGID:         id.SourceGID(),
		DGID:         to,
		Reversible:   true,
		PKey:         ib.DefaultPKey,
		HopLimit:     hopLimit,
		TrafficClass: id.TOS,
		MTU:          wire.Exact(id.Port.Settings().MTU),
		Rate:         wire.Exact(ib.RateCodeOf(id.Port.Rate().Gbps())),
		Lifetime:     wire.Exact(ib.Timeout(lifetime)),
	}
}

// joinOnRoCE is Join where a group is known by its IP address, and switches flood its packets.
func (id *ID) joinOnRoCE(a Addr) (*Membership, error) {
	if !a.GID().IsIPGroup() || a.GID().IsIPv4() != id.SourceGID().IsIPv4() {
		return nil, cause.Refuse("join a group", syscall.EINVAL,
			"on RoCE it takes a multicast address of the family of %v, and not %v", id.SourceGID().Addr(), a.IP)
	}
	m := &Membership{id: id}
	id.groups = append(id.groups, m)
	record := id.rocePath(a.GID())
	path := saclient.AddressOf(&record, id.Port)
	id.host.net.Defer(loop.Func(func() {
		if !m.left {
			params := ibcm.Params{Offer: wire.Offer{QPN: ib.MulticastQPN, QKey: id.QKey()}}
			id.raise(Event{Type: MulticastJoin, Group: m, Path: path, Params: params})
		}
	}))
	return m, nil
}
