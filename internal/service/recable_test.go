package service

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/ib"
)

func (r *rig) recable(action cluster.Action, place string, to ...string) {
	r.t.Helper()
	ok(r.t, r.Recable(cluster.Change{Action: action, Place: place, To: to}))
}

func TestEachChangeOfTheCablingIsAnEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		events := r.subscribe("", TopologyEvent)
		r.recable(cluster.AddSwitch, "s")
		r.recable(cluster.AddCable, "s/9", "switch1/9")
		r.recable(cluster.MoveCable, "switch1/4", "s")
		wantError(t, r.Recable(cluster.Change{Action: cluster.AddHost, Place: "node1"}), "already a host")
		r.recable(cluster.AddHost, "node3", "s")
		r.recable(cluster.RemoveCable, "s/9")
		r.recable(cluster.RemoveHost, "node3")
		r.recable(cluster.RemoveSwitch, "s")
		r.wantEvents(events,
			"switch add s",
			"cable add s/9: s/9 was cabled to switch1/9",
			"cable move switch1/4: node2/hca1/1 was unplugged from switch1/4; node2/hca1/1 was cabled to s/1",
			"host add node3: node3/hca0/1 was cabled to s/2; node3/hca1/1 was cabled to s/3",
			"cable remove s/9: s/9 was unplugged from switch1/9",
			"host remove node3: node3/hca0/1 was unplugged from s/2; node3/hca1/1 was unplugged from s/3",
			"switch remove s: s/1 was unplugged from node2/hca1/1",
		)
	})
}

func TestASubscriptionFollowsItsPlaceToANewHost(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		events := r.subscribe("node2/hca0", TopologyEvent, ObjectEvent, TrafficEvent)
		r.recable(cluster.AddHost, "node3")
		r.recable(cluster.RemoveHost, "node2")
		r.recable(cluster.AddHost, "node2")
		r.connect()()
		time.Sleep(trafficInterval)
		var kinds []EventKind
		for _, e := range r.all(events) {
			kinds = append(kinds, e.Kind)
		}
		if got := fmt.Sprint(kinds[:2], slices.Compact(kinds[2:])[:2]); got != "[topology topology] [object traffic]" {
			t.Errorf("got the events %v", kinds)
		}
	})
}

func TestQueriesKnowTheHostsThatThereAre(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		change := cluster.Change{Action: cluster.AddHost, Place: "new", Rate: ib.Rate{Width: 4, Speed: ib.FDR}}
		ok(t, r.Recable(change))
		r.recable(cluster.RemoveHost, "node1")
		port := must(r.Ports("new"))[0]
		got := fmt.Sprint(must(r.Hosts()), must(r.Status()).Hosts, must(r.FindHost("new")).Index, port.State, port.IPv4)
		if want := "[node2 new] 2 2 Active 127.1.3.1"; got != want || port.Rate != "4xFDR" {
			t.Errorf("got %s and %s, want %s", got, port.Rate, want)
		}
		_, err := r.FindHost("node1")
		wantError(t, err, "the hosts are node2, new")
	})
}
