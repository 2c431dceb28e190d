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
	onlyA := cluster.Partition{Name: "p", PKey: 0x10, Full: []string{"a"}}
	f.Change(func() { Must(0, f.AddPartition(onlyA)) })
	a := client(f, "a", nil)
	own := f.Port("a").GID()
	far := f.Port("b").GID()
	path := func(want wire.PathRecord, mask wire.ComponentMask) {
		want.SGID = own
		ask(a, wire.MethodGet, wire.AttrPathRecord, want, wire.PathSGID|mask)
	}
	join := func(want wire.MCMemberRecord, mask wire.ComponentMask) {
		want.State = wire.FullMember
		want.PKey = ib.DefaultPKey
		ask(a, wire.MethodSet, wire.AttrMCMemberRecord, want, saclient.ToJoin|mask)
	}
	path(wire.PathRecord{DGID: far}, wire.PathDGID)
	ask(a, wire.MethodGetTable, wire.AttrServiceRecord, wire.ServiceRecord{}, 0)
	f.WantQuiet()

	path(wire.PathRecord{DLID: 99}, wire.PathDLID)
	f.WantCause("no port that the manager can reach has the LID 99")
	path(wire.PathRecord{DGID: far, PKey: 0x8010}, wire.PathDGID|wire.PathPKey)
	f.WantCause("must both be in partition 0x8010")
	path(wire.PathRecord{DGID: far, MTU: wire.Exact(ib.MTU(9))}, wire.PathDGID|wire.PathMTU)
	f.WantCause("has the MTU, rate and lifetime that are asked for")

	broadcast := ib.BroadcastGID(ib.DefaultPKey)
	byItself := wire.MCMemberRecord{MGID: broadcast, PortGID: far, State: wire.FullMember, PKey: ib.DefaultPKey}
	ask(client(f, "b", nil), wire.MethodSet, wire.AttrMCMemberRecord, byItself, saclient.ToJoin)
	join(wire.MCMemberRecord{MGID: broadcast, PortGID: far}, 0)
	f.WantCause("only if that one has not joined for itself")
	join(wire.MCMemberRecord{MGID: broadcast, PortGID: own, QKey: 5}, wire.MemberQKey)
	f.WantCause("a join must agree with the group")
	join(wire.MCMemberRecord{MGID: ib.GID{0xff, 0x12, 15: 1}, PortGID: own}, 0)
	f.WantCause("making one needs the components Q_Key")

	ask(a, wire.MethodGet, wire.AttrNodeRecord, wire.NodeRecord{}, 0)
	f.WantCause("a Get must match one record, and this matches 6")
	ask(a, wire.MethodSet, wire.AttrNodeRecord, wire.NodeRecord{}, 0)
	f.WantCause("refused SubnAdmSet(NodeRecord)")
}
