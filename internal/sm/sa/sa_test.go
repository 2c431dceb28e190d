package sa_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/mad"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

func client(f *Fabric, place string, receive func(*mad.Message)) *Agent {
	return f.Agent(place, mad.Registration{
		QP:      ib.QP1,
		Class:   wire.ClassSA,
		Version: wire.SAVersion,
		RMPP:    true,
		Methods: mad.MethodsOf(wire.MethodReport),
		Receive: receive,
	})
}

// ask returns the records and the status of a response.
func ask[T any, P interface {
	*T
	wire.Record
}](
	a *Agent, method wire.Method, attr wire.Attribute, template T, mask wire.ComponentMask,
) (records []T, status wire.Status) {
	request := wire.NewQuery(method, attr, P(&template), mask)
	response := Must(a.Ask(a.Fabric.Switches[0].Name, request))
	stride := 8 * int(wire.Unpack[wire.SAHeader](response.Bytes[wire.RMPPEnd:]).Stride)
	status = response.MAD().Status()
	if status != wire.StatusOK || stride == 0 {
		return nil, status
	}
	data := response.Bytes[wire.SAHeaderSize:]
	if method != wire.MethodGetTable {
		data = data[:stride]
	}
	for record := range slices.Chunk(data, stride) {
		records = append(records, wire.Unpack[T, P](record))
	}
	return records, status
}

func TestTablesAreWhole(t *testing.T) {
	a := client(Start(t, Must(topology.FatTree(100, 1)), cluster.Options{}), "node77", nil)
	nodes, _ := ask(a, wire.MethodGetTable, wire.AttrNodeRecord, wire.NodeRecord{}, 0)
	links, _ := ask(a, wire.MethodGetTable, wire.AttrLinkRecord, wire.LinkRecord{}, 0)
	paths, _ := ask(a, wire.MethodGetTable, wire.AttrPathRecord, wire.PathRecord{}, 0)
	n := 100 + len(a.Fabric.Switches)
	if len(nodes) != n || len(links) != 2*(100+6*18) || len(paths) != n*n {
		t.Errorf("there are %d nodes, %d links and %d paths", len(nodes), len(links), len(paths))
	}
	_, status := ask(a, wire.MethodGet, wire.AttrNodeRecord, wire.NodeRecord{}, 0)
	if status != wire.StatusTooManyRecords {
		t.Errorf("a Get of any node has status %#x", status)
	}
	_, status = ask(a, wire.MethodGet, wire.AttrNodeRecord, wire.NodeRecord{LID: 999}, wire.ByLID)
	if status != wire.StatusNoRecords {
		t.Errorf("a Get of an unused LID has status %#x", status)
	}
}

func TestPaths(t *testing.T) {
	const ends = wire.PathSGID | wire.PathDGID
	f := FromYAML(t, Ring)
	a := client(f, "a", nil)
	below2048 := wire.Selected[ib.MTU]{Selector: wire.LessThan, Value: ib.MTU2048}
	above56 := wire.Selected[ib.RateCode]{Selector: wire.MoreThan, Value: ib.RateCodeOf(56)}
	for _, c := range []struct {
		to     string
		want   wire.PathRecord
		mask   wire.ComponentMask
		result string // the MTU and the rate, if there is a path
	}{
		{"b", wire.PathRecord{}, 0, "4096 100"},
		{"c", wire.PathRecord{}, 0, "4096 56"},
		{"b", wire.PathRecord{MTU: below2048}, wire.PathMTUSelector | wire.PathMTU, "1024 100"},
		{"c", wire.PathRecord{Rate: above56}, wire.PathRateSelector | wire.PathRate, ""},
		{"b", wire.PathRecord{PKey: 0x8001}, wire.PathPKey, ""},
	} {
		c.want.SGID = f.Port("a").GID()
		c.want.DGID = f.Port(c.to).GID()
		got := ""
		paths, _ := ask(a, wire.MethodGet, wire.AttrPathRecord, c.want, ends|c.mask)
		if paths != nil && paths[0].DLID == f.Settings(c.to).LID {
			got = fmt.Sprint(paths[0].MTU.Value.Bytes(), paths[0].Rate.Value.Gbps())
		}
		if got != c.result {
			t.Errorf("%+v gave %q, want %q", c, got, c.result)
		}
	}
}

func TestGroupsGetTreesAndEndWithTheirMembers(t *testing.T) {
	f := FromYAML(t, Ring)
	gid := ib.GID{0xff, 0x12, 15: 9}
	const basic = wire.MemberMGID | wire.MemberPortGID | wire.MemberState
	const creation = wire.MemberQKey | wire.MemberPKey | wire.MemberSL | wire.MemberFlowLabel |
		wire.MemberTrafficClass
	clients := map[string]*Agent{}
	for _, place := range []string{"a", "b", "c"} {
		clients[place] = client(f, place, nil)
	}
	const lid = ib.FirstMulticastLID + 1
	for _, step := range []struct {
		place  string
		method wire.Method
		state  wire.JoinState
		more   wire.ComponentMask
		status wire.Status
		tree   string
	}{
		{"b", wire.MethodSet, wire.FullMember, 0, wire.StatusTooFewComponents, "[]"},
		{"b", wire.MethodSet, wire.FullMember, creation, 0, "[s/4 u/1]"},
		{"c", wire.MethodSet, wire.SendOnlyNonMember, 0, 0, "[s/4 t/2 u/1]"},
		{"a", wire.MethodSet, wire.NonMember, 0, 0, "[s/1 s/4 t/2 u/1 u/4]"},
		{"a", wire.MethodDelete, wire.FullMember, 0, wire.StatusInvalidRequest, "[s/1 s/4 t/2 u/1 u/4]"},
		{"b", wire.MethodDelete, wire.FullMember, 0, 0, "[]"},
	} {
		member := wire.MCMemberRecord{
			MGID: gid, QKey: 5, PKey: ib.DefaultPKey,
			PortGID: f.Port(step.place).GID(), State: step.state,
		}
		mask := basic | step.more
		_, status := ask(clients[step.place], step.method, wire.AttrMCMemberRecord, member, mask)
		var tree []string
		f.Net.Do(func() {
			for _, s := range f.Switches {
				for _, p := range s.Ports() {
					if set := s.Switch.Group(lid); set.Has(p.Num) {
						tree = append(tree, p.String())
					}
				}
			}
		})
		if status != step.status || fmt.Sprint(tree) != step.tree {
			t.Fatalf("%+v gave status %#x and the tree %v", step, status, tree)
		}
	}
	a := clients["a"]
	groups, _ := ask(a, wire.MethodGetTable, wire.AttrMCMemberRecord, wire.MCMemberRecord{}, 0)
	if len(groups) != 1 || groups[0].MGID != ib.BroadcastGID(ib.DefaultPKey) {
		t.Errorf("the groups are %+v", groups)
	}
}

func TestServicesLastForTheirLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const attr = wire.AttrServiceRecord
		f := FromYAML(t, Ring)
		a, b := client(f, "a", nil), client(f, "b", nil)
		service := wire.ServiceRecord{
			ID: 7, GID: f.Port("a").GID(), Lease: 10, Key: [16]byte{1}, Name: wire.Block{'x'},
		}
		ask(a, wire.MethodSet, attr, service, wire.ServiceID|wire.ServiceGID|wire.ServiceLease)

		time.Sleep(4 * time.Second)
		found, _ := ask(b, wire.MethodGet, attr, wire.ServiceRecord{ID: 7}, wire.ServiceID)
		if len(found) != 1 {
			t.Fatalf("found %+v", found)
		}
		if r := found[0]; r.Lease != 6 || r.Name != service.Name || r.Key == service.Key {
			t.Fatalf("found %+v", r)
		}
		_, status := ask(b, wire.MethodDelete, attr, found[0], wire.ServiceID|wire.ServiceGID)
		if status != wire.StatusDenied {
			t.Errorf("deleting without the key has status %#x", status)
		}

		time.Sleep(6 * time.Second)
		_, status = ask(b, wire.MethodGet, attr, service, wire.ServiceID)
		if status != wire.StatusNoRecords {
			t.Errorf("after its lease, the service has status %#x", status)
		}
	})
}

func TestSubscribersGetReports(t *testing.T) {
	f := FromYAML(t, Ring)
	var a *Agent
	var traps []wire.Trap
	a = client(f, "a", func(m *mad.Message) {
		traps = append(traps, wire.Unpack[wire.Report](m.Bytes[wire.SAHeaderSize:]).Trap)
		a.Reply(m, wire.StatusOK)
	})
	info := wire.InformInfo{
		FirstLID: ib.PermissiveLID, Generic: 1, Subscribe: 1,
		Type: wire.AnyNoticeType, Trap: wire.AnyTrap, Producer: wire.AnyProducer,
	}
	ask(a, wire.MethodSet, wire.AttrInformInfo, info, 0)
	b := f.Port("b")
	f.Change(func() { b.SetCut(true) })
	f.Change(func() { b.SetCut(false) })
	info.Subscribe = 0
	ask(a, wire.MethodSet, wire.AttrInformInfo, info, 0)
	f.Change(b.Retrain)
	want := []wire.Trap{
		wire.TrapLinkChanged, wire.TrapPortVanished, wire.TrapLinkChanged, wire.TrapPortAppeared,
	}
	if !slices.Equal(traps, want) {
		t.Errorf("the reports were %v", traps)
	}
}
