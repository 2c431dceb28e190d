package service

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/verbena-ib/verbena/internal/cluster"
	"github.com/verbena-ib/verbena/internal/config/fault"
	"github.com/verbena-ib/verbena/internal/config/render"
	"github.com/verbena-ib/verbena/internal/config/topology"
	"github.com/verbena-ib/verbena/internal/core/ipoib"
	"github.com/verbena-ib/verbena/internal/ib"
)

func TestHostsAreFoundByNameOrGUID(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		if names := must(r.Hosts()); !slices.Equal(names, []string{"node1", "node2"}) {
			t.Errorf("the hosts are %q", names)
		}
		guid := must(r.Ports("node2/hca1"))[0].PortGUID
		for _, name := range []string{"node2", guid.String()} {
			if host := must(r.FindHost(name)); host.Index != 1 {
				t.Errorf("%s is host %d", name, host.Index)
			}
		}
		_, err := r.FindHost("node3")
		wantError(t, err, "the hosts are node1, node2")
	})
}

func TestPortsShowAChangeAsSoonAsItReturns(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		for _, step := range []struct {
			action fault.Action
			want   string
		}{
			{fault.LinkDown, "Down"}, {fault.LinkUp, "Active"}, {fault.Disable, "Removed"}, {fault.Enable, "Active"},
		} {
			r.inject(step.action, "node2/hca1")
			p := must(r.Ports("node2"))[1]
			if p.Condition() != step.want || p.Peer != "switch1/4" || p.IPv4 != netip.MustParseAddr("127.1.2.2") {
				t.Errorf("after %s the port is %+v", step.action, p)
			}
		}
		_, err := r.Ports("node2/hca9")
		wantError(t, err, "the choices are node2/hca0, node2/hca1")
	})
}

func TestPortsCountTheTrafficOfAGrantThatIsInForce(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		write := r.connect()
		before := must(r.Ports("node1/hca0"))[0]
		for n := uint64(1); n <= 5; n++ {
			write()
			p := must(r.Ports("node1/hca0"))[0]
			if p.Sent-before.Sent != n*writeBytes || p.Received-before.Received != n*ackBytes {
				t.Errorf("%d writes have sent %d and received %d", n, p.Sent-before.Sent, p.Received-before.Received)
			}
		}
	})
}

func TestResourcesAndStatusCountProgramsObjects(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.connect()
		if status := must(r.Status()); status != (Status{Hosts: 2, Objects: 6}) {
			t.Errorf("the status is %+v", status)
		}
		all := must(r.Resources("node2"))
		if len(all) != 1 || all[0].Adapter != "node2/hca0" || len(all[0].Objects) != 3 {
			t.Fatalf("node2 has %+v", all)
		}
		if qp := all[0].Objects[2]; !strings.HasPrefix(qp.Detail, "RC, RTS, to QP") || len(qp.Uses) != 2 {
			t.Errorf("its QP is %+v", qp)
		}
	})
}

func TestWhyGivesTheCausesAfterATime(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.addCause("first")
		time.Sleep(time.Second)
		r.addCause("second")
		all := must(r.Why(time.Time{})).Causes
		later := must(r.Why(all[0].Time)).Causes
		if len(all) != 2 || len(later) != 1 || later[0].Text != "second" {
			t.Errorf("got %v, and then %v", all, later)
		}
	})
}

func TestTheTopologyLoadsAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.inject(fault.LinkDown, "node1/hca1")
		if again := must(topology.Parse("again", must(r.Topology(render.YAML)))); len(again.Cables) != 3 {
			t.Errorf("it has %d cables, want 3", len(again.Cables))
		}
		_, err := r.Topology("png")
		wantError(t, err, `there is no format "png"`)
	})
}

func TestPartitionsAreAddedAndRemoved(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		ok(t, r.AddPartition(cluster.Partition{Name: "p", PKey: 0x10, Full: []string{"node1"}}))
		ok(t, r.RemovePartition("p", []string{"node1/hca0"}))
		if p := must(r.Partitions())[1]; p.PKey != 0x10 || !slices.Equal(p.Full, []string{"node1/hca1/1"}) {
			t.Errorf("the partition is %+v", p)
		}
		ok(t, r.RemovePartition("0x10", nil))
		wantError(t, r.RemovePartition("p", nil), "the partitions are Default")
	})
}

func TestInterfacesNeedIPoIB(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		_, err := r.Interfaces("")
		wantError(t, err, "--netns")
		wantError(t, r.AddInterface("node1/hca0", ipoib.Config{PKey: ib.DefaultPKey}), "--netns")
		wantError(t, r.RemoveInterface("node1/hca0", ib.DefaultPKey), "--netns")
	})
}

func countPackets(t *testing.T, stream io.Reader) (n int) {
	reader := must(pcapgo.NewNgReader(bytes.NewReader(must(io.ReadAll(stream))), pcapgo.DefaultNgReaderOptions))
	for ; ; n++ {
		_, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return n
		}
		ok(t, err)
	}
}

func TestACaptureRunsUntilItIsStoppedOrTheFabricEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		write := r.connect()
		stopped := must(r.Capture("node2"))
		defer stopped.Close()
		running := must(r.Capture(""))
		defer running.Close()
		write()
		stopped.Stop()
		synctest.Wait()
		write()
		ok(t, r.local.Close())
		if a, b := countPackets(t, stopped), countPackets(t, running); a != 2 || b != 4 {
			t.Errorf("the captures have %d and %d packets, want 2 and 4", a, b)
		}
	})
}

func TestACaptureThatIsClosedLeavesNoTap(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		ok(t, must(r.Capture("")).Close())
		time.Sleep(time.Second)
		r.local.Cluster.Net.Do(func() {
			if r.local.Cluster.Net.HasTaps() {
				t.Error("the fabric is still tapped")
			}
		})
		_, err := r.Capture("nowhere")
		wantError(t, err, "there is no place")
	})
}

func TestAFabricThatHasEndedSaysSo(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.addCause("last words")
		ok(t, r.local.Close(), r.local.Close())
		_, err := r.Ports("")
		wantError(t, err, ErrClosed.Error())
		_, err = r.Events(t.Context(), EventFilter{})
		wantError(t, err, ErrClosed.Error())
		why := must(r.Why(time.Time{}))
		if len(why.Causes) != 1 || why.Causes[0].Text != "last words" || len(why.Waits) != 0 {
			t.Errorf("why gives %v", why)
		}
	})
}
