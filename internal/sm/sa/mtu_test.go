package sa_test

import (
	"testing"

	"github.com/verbena-ib/verbena/internal/core/saclient"
	"github.com/verbena-ib/verbena/internal/ib"
	. "github.com/verbena-ib/verbena/internal/testing/fabrictest"
	"github.com/verbena-ib/verbena/internal/wire"
)

// mixedMTUs has links of these MTUs, and a port 0 of 512 on t:
//
//	a ─4096─ s ─2048─ t ─4096─ c
//	b ─1024─┘└─256─ d
const mixedMTUs = `
hosts:
  - {name: a, adapters: [{name: x}]}
  - {name: b, adapters: [{name: x, mtu: 1024}]}
  - {name: c, adapters: [{name: x}]}
  - {name: d, adapters: [{name: x}]}
switches:
  - {name: s, ports: [{}, {}, {mtu: 256}, {}]}
  - {name: t, mtu: 512, ports: [{mtu: 4096}, {mtu: 2048}]}
cables: [[a/x, s/1], [b/x, s/2], [d/x, s/3], [s/4, t/2], [c/x, t/1]]`

func TestALinkHasTheLowerMTUOfItsEnds(t *testing.T) {
	f := FromYAML(t, mixedMTUs)
	check := func(when string) {
		for place, want := range map[string]int{
			"a": 4096, "s/1": 4096, "b": 1024, "s/2": 1024, "d": 256, "s/3": 256,
			"s/4": 2048, "t/2": 2048,
		} {
			if s := f.Settings(place); s.MTU.Bytes() != want || s.State != ib.PortActive {
				t.Errorf("%s, %s is %v with an MTU of %d, want %d",
					when, place, s.State, s.MTU.Bytes(), want)
			}
		}
	}
	check("at first")
	for _, place := range []string{"d", "t/1"} {
		node := f.Port(place).Node
		f.Change(func() { node.SetOff(true) })
		f.Change(func() { node.SetOff(false) })
	}
	check("after a loss of power")
}

func TestAPathHasTheSmallestMTUOnItsWay(t *testing.T) {
	f := FromYAML(t, mixedMTUs)
	a := client(f, "a", nil)
	for _, c := range []struct {
		from, to string
		want     int
	}{
		{"a", "b", 1024},
		{"b", "a", 1024},
		{"a", "c", 2048},
		{"c", "d", 256},
		{"a", "s/1", 4096},
		{"c", "t/1", 512},
		{"t/1", "c", 512},
		{"d", "d", 4096},
	} {
		ends := wire.PathRecord{SGID: f.Port(c.from).End().GID(), DGID: f.Port(c.to).End().GID()}
		paths, _ := ask(a, wire.MethodGet, wire.AttrPathRecord, ends, wire.PathSGID|wire.PathDGID)
		if len(paths) != 1 || paths[0].MTU.Value.Bytes() != c.want {
			t.Errorf("from %s to %s: %+v, want an MTU of %d", c.from, c.to, paths, c.want)
		}
	}
}

func TestAJoinNeedsTheGroupsMTU(t *testing.T) {
	f := FromYAML(t, mixedMTUs)
	for place, want := range map[string]wire.Status{
		"a": wire.StatusOK,
		"b": wire.StatusInvalidRequest,
		"d": wire.StatusInvalidRequest,
	} {
		member := wire.MCMemberRecord{
			MGID: ib.BroadcastGID(ib.DefaultPKey), PortGID: f.Port(place).GID(),
			PKey: ib.DefaultPKey, State: wire.FullMember,
		}
		agent := client(f, place, nil)
		_, status := ask(agent, wire.MethodSet, wire.AttrMCMemberRecord, member, saclient.ToJoin)
		if status != want {
			t.Errorf("the join of %s has the status %#x, want %#x", place, status, want)
		}
	}
	f.WantCause("the port needs an MTU of 2048, and its link has 256")
}
