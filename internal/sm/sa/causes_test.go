package sa_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestRefusalsNameTheirRule(t *testing.T) {
	f := FromYAML(t, Ring)
	f.Change(func() { Must(0, f.AddPartition(cluster.Partition{Name: "p", PKey: 0x10, Full: []string{"a"}})) })
	a, own, far := client(f, "a", nil), f.Port("a").GID(), f.Port("b").GID()
	path := func(want wire.PathRecord, chosen wire.Components) {
		want.SGID = own
		ask(a, wire.MethodGet, wire.AttrPathRecord, want, wire.PathSGID|chosen)
	}
	join := func(want wire.MemberRecord, chosen wire.Components) {
		want.State = wire.FullMember
		ask(a, wire.MethodSet, wire.AttrMemberRecord, want, saclient.ToJoin|chosen)
	}
	path(wire.PathRecord{DGID: far}, wire.PathDGID)
	ask(a, wire.MethodGetTable, wire.AttrServiceRecord, wire.ServiceRecord{}, 0)
	f.WantQuiet()

	path(wire.PathRecord{DLID: 99}, wire.PathDLID)
	f.WantCause("no port that the manager can reach has the LID 99")
	path(wire.PathRecord{DGID: far, PKey: 0x8010}, wire.PathDGID|wire.PathPKey)
	f.WantCause("must both be in partition 0x8010")
	path(wire.PathRecord{DGID: far, MTU: wire.Exact(ib.MTU(9))}, wire.PathDGID|wire.PathMTUSelector<<1)
	f.WantCause("has the MTU, rate and lifetime that are asked for")

	broadcast := ib.BroadcastGID(ib.DefaultPKey)
	join(wire.MemberRecord{MGID: broadcast, PKey: ib.DefaultPKey, PortGID: far}, 0)
	f.WantCause("may join and leave only for itself")
	join(wire.MemberRecord{MGID: broadcast, PKey: ib.DefaultPKey, PortGID: own, QKey: 5}, wire.MemberQKey)
	f.WantCause("a join must agree with the group")
	join(wire.MemberRecord{MGID: ib.GID{0xff, 0x12, 15: 1}, PKey: ib.DefaultPKey, PortGID: own}, 0)
	f.WantCause("making one needs the components Q_Key")

	ask(a, wire.MethodGet, wire.AttrNodeRecord, wire.NodeRecord{}, 0)
	f.WantCause("a Get must match one record, and this matches 6")
	ask(a, wire.MethodSet, wire.AttrNodeRecord, wire.NodeRecord{}, 0)
	f.WantCause("refused SubnAdmSet(NodeRecord)")
}
