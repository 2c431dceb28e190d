package service

import (
	"fmt"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/levels"
	"github.com/verbena-ib/verbena/internal/config/topology"
)

func TestDetailsNameAPlaceHoweverItIsGiven(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		port := must(r.Ports("node2/hca1"))[0]
		manager := must(r.Ports("switch1/0"))[0]
		for given, want := range map[string]string{
			"node2":                   "host node2 2",
			"node2/":                  "host node2 2",
			"node2/hca1":              "adapter node2/hca1 1",
			"node2/hca1/1":            "port node2/hca1/1 1",
			fmt.Sprint(port.LID):      "port node2/hca1/1 1",
			port.PortGUID.String():    "port node2/hca1/1 1",
			"switch1/3":               "port switch1/3 1",
			fmt.Sprint(manager.LID):   "switch switch1 37",
			manager.NodeGUID.String(): "switch switch1 37",
		} {
			d := must(r.Details(given))
			if got := fmt.Sprint(d.Kind, " ", d.Place, " ", len(d.Ports)); got != want {
				t.Errorf("%s is %q, want %q", given, got, want)
			}
		}
		for _, several := range []string{"node[1-2]", "switch1/[1-2]"} {
			_, err := r.Details(several)
			wantError(t, err, "several places")
		}
	})
}

func TestDetailsHaveCountersAndPartitions(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		ok(t, r.AddPartition(cluster.Partition{Name: "blue", PKey: 0x10, Limited: []string{"node1"}}))
		r.inject(fault.LinkDown, "node1/hca0")
		port := must(r.Details("node1/hca0")).Ports[0]
		if !port.Cut || port.Health != Down || !slices.Contains(port.Counters, Counter{"LinkDownedCounter", 1}) {
			t.Errorf("the port is %+v", port)
		}
		want := []cluster.Membership{{PKey: 0xffff, Name: "Default", Full: true}, {PKey: 0x10, Name: "blue"}}
		if !slices.Equal(port.Partitions, want) {
			t.Errorf("its partitions are %+v, want %+v", port.Partitions, want)
		}
	})
}

func TestAMapHasEachHostAndCableOnce(t *testing.T) {
	description := must(topology.FatTree(40, 1))
	local := must(Start(t.Context(), Config{Description: description}))
	defer local.Close()
	m := must(clientOf(local).Map())
	if len(m.Links) != len(description.Cables) || len(m.Nodes) != len(description.Hosts)+len(description.Switches) {
		t.Errorf("the map has %d nodes and %d links", len(m.Nodes), len(m.Links))
	}
	if want := [2]string{"node1/hca0/1", "switch1/1"}; m.Links[0] != want {
		t.Errorf("the first link is %v", m.Links[0])
	}
	for name, level := range map[string]levels.Level{"switch1": 0, "switch4": 1} {
		if !slices.Contains(m.Nodes, MapNode{Name: name, Kind: SwitchPlace, Level: level}) {
			t.Errorf("%s is not on level %d", name, level)
		}
	}
}
