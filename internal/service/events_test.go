package service

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
)

func (r *rig) subscribe(place string, kinds ...EventKind) iter.Seq2[Event, error] {
	return must(r.Events(r.t.Context(), EventFilter{Place: place, Kinds: kinds}))
}

// all ends the fabric, and returns every event of a subscription.
func (r *rig) all(events iter.Seq2[Event, error]) (all []Event) {
	r.t.Helper()
	ok(r.t, r.local.Close())
	for e, err := range events {
		if errors.Is(err, ErrClosed) {
			return all
		}
		ok(r.t, err)
		all = append(all, e)
	}
	r.t.Fatal("the events ended without an error")
	return nil
}

func (r *rig) wantEvents(events iter.Seq2[Event, error], want ...string) {
	r.t.Helper()
	var got []string
	for _, e := range r.all(events) {
		got = append(got, e.String())
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got the events\n%q, want\n%q", got, want)
	}
}

func TestPortEventsFollowEachChangeOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		port := must(r.Ports("node2/hca1"))[0]
		events := r.subscribe("node2/hca1", PortEvent)
		r.inject(fault.LinkUp, "node2") // which changes nothing
		r.inject(fault.LinkDown, "node1")
		r.inject(fault.LinkDown, "switch1/4")
		r.inject(fault.LinkUp, "switch1/4")
		ok(t, r.AddPartition(cluster.Partition{Name: "p", PKey: 0x10, Full: []string{"node2"}}))
		for _, delay := range []string{"1ms", "2ms", "2ms"} {
			impair := fault.Settings{"do": "link impair", "place": "switch1/4", "delay": delay}
			ok(t, r.Apply(must(fault.Parse(impair))))
		}
		r.inject(fault.Disable, "node2")

		is := func(state string) string {
			return fmt.Sprintf("node2/hca1/1 is %s, LID %d, %s", state, port.LID, port.Rate)
		}
		r.wantEvents(events,
			is("Down (Polling)"), is("Initializing (LinkUp)"), is("Armed (LinkUp)"), is("Active (LinkUp)"),
			is("Active (LinkUp)")+", new P_Keys",
			is("Active (LinkUp)")+", impaired", is("Active (LinkUp)")+", impaired",
			"node2/hca1/1 is Removed",
		)
	})
}

func TestARouteEventStandsForAWholeUpdate(t *testing.T) {
	onBoth(t, func(_ *testing.T, r *rig) {
		here := r.subscribe("switch1", RouteEvent)
		elsewhere := r.subscribe("node1", RouteEvent)
		r.inject(fault.LinkDown, "node2")
		time.Sleep(time.Second)
		r.inject(fault.LinkUp, "node2")
		r.wantEvents(here, "switch1 has new routes", "switch1 has new routes")
		r.wantEvents(elsewhere)
	})
}

func TestObjectEventsNameProgramsObjects(t *testing.T) {
	onBoth(t, func(_ *testing.T, r *rig) {
		events := r.subscribe("node2", ObjectEvent)
		r.connect()
		objects := must(r.Resources("node2"))[0].Objects
		r.inject(fault.Disable, "node2")
		r.inject(fault.Enable, "node2") // the stack's own objects make no events

		var want []string
		for _, o := range objects {
			want = append(want, o.Name+" was created on node2/hca0")
		}
		for _, o := range slices.Backward(objects) {
			want = append(want, o.Name+" was destroyed on node2/hca0")
		}
		r.wantEvents(events, want...)
	})
}

func TestRepeatsOfACauseAreFolded(t *testing.T) {
	onBoth(t, func(_ *testing.T, r *rig) {
		events := r.subscribe("node1", CauseEvent)
		for range 1000 {
			r.addCause("flood")
		}
		r.addCause("other")
		time.Sleep(foldInterval * 3 / 2)
		r.addCause("flood")
		r.addCause("flood")
		time.Sleep(time.Second)
		r.addCause("flood")
		r.wantEvents(events, "flood", "other", "flood (1000 times)", "flood (1002 times)", "flood (1003 times)")
	})
}

func TestTrafficIsReportedEachSecondUntilItStops(t *testing.T) {
	onBoth(t, func(_ *testing.T, r *rig) {
		write := r.connect()
		write()
		busy := r.subscribe("node1", TrafficEvent)
		idle := r.subscribe("node1/hca1", TrafficEvent)
		time.Sleep(trafficInterval / 2)
		for _, writes := range []int{3, 1, 0, 0} {
			for range writes {
				write()
			}
			time.Sleep(trafficInterval)
		}
		carried := func(n int) string {
			return fmt.Sprintf("node1/hca0/1 sent %d and received %d bytes", n*writeBytes, n*ackBytes)
		}
		r.wantEvents(busy, carried(3), carried(1), "none")
		r.wantEvents(idle)
	})
}

func TestTrafficIsReportedDespiteAResetAndTheEndOfTheFabric(t *testing.T) {
	onBoth(t, func(_ *testing.T, r *rig) {
		write := r.connect()
		events := r.subscribe("node1/hca0", TrafficEvent)
		write()
		r.inject(fault.Disable, "node1") // which clears its counters
		r.wantEvents(events, fmt.Sprintf("node1/hca0/1 sent %d and received %d bytes", writeBytes, ackBytes))
	})
}

func TestASlowReaderLosesEventsAndIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const excess = 10
		r := newRig(t)
		events := r.subscribe("", ObjectEvent)
		d := r.open("node1")
		for range (maxQueuedEvents + excess) / 2 {
			ok(t, must(d.NewPD()).Close())
		}
		all := r.all(events)
		if last := all[len(all)-1]; len(all) != maxQueuedEvents+1 || last.Kind != LostEvent || last.Lost != excess {
			t.Errorf("there are %d events, of which the last is %+v", len(all), last)
		}
	})
}

func TestAFabricStopsObservingWhenItsLastSubscriberLeaves(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		observed := func() (yes bool) {
			synctest.Wait()
			net := r.local.Cluster.Net
			net.Do(func() { yes = net.Observer != nil || net.Causes.OnAdd != nil })
			return yes
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := must(r.Events(ctx, EventFilter{Kinds: []EventKind{PortEvent}}))
		abandoned := r.subscribe("")
		cancel()
		for _, err := range cancelled {
			if !errors.Is(err, context.Canceled) {
				t.Errorf("the events end with %v", err)
			}
		}
		if !observed() {
			t.Error("the first to leave has ended the other's subscription")
		}
		r.addCause("something")
		for range abandoned {
			break
		}
		if observed() {
			t.Error("the fabric is still observed")
		}
	})
}

func TestBadFiltersAreRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		_, err := r.Events(t.Context(), EventFilter{Kinds: []EventKind{"ports"}})
		wantError(t, err, `no kind of event "ports"; the kinds are port, route`)
		_, err = r.Events(t.Context(), EventFilter{Place: "node9"})
		wantError(t, err, "there is no place")
	})
}
