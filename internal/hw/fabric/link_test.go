package fabric

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// sink is an endpoint that counts packets.
type sink struct{ packets uint64 }

func (s *sink) Receive(*Port, *Packet)           { s.packets++ }
func (*sink) PortChanged(*Port, Settings)        {}
func (*sink) Violated(*Port, *Packet, wire.Trap) {}
func (*sink) LinkFailing(*Port, wire.Trap)       {}

func activePair(net *Network, endpoint Endpoint) (a, b *Port) {
	var ports []*Port
	for _, name := range []string{"a", "b"} {
		spec := PortSpec{Rate: ib.Rate{Width: 4, Speed: ib.QDR}, LID: ib.LID(len(ports) + 1)}
		node := net.NewNode(NodeSpec{Name: name, Ports: []PortSpec{spec}})
		node.Endpoint = endpoint
		ports = append(ports, node.Port(1))
	}
	connectActive(ports[0], ports[1])
	return ports[0], ports[1]
}

func TestADelayedLinkHoldsOnlySoMuch(t *testing.T) {
	for _, c := range []struct {
		faults  Impairment
		mtu     ib.MTU
		packets int
		rule    string
	}{
		{Impairment{Delay: time.Minute}, ib.MTU4096, MaxHeldBytes / 4096, "holds at most 128 MiB"},
		{Impairment{Delay: time.Minute}, ib.MTU256, MaxHeldPackets + 9, "holds at most 65536 packets"},
		{Impairment{Delay: time.Minute, BitsPerSecond: 1e6}, ib.MTU256, 1000, "what it can send in a second"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var net Network
			var received sink
			a, b := activePair(&net, &received)
			send := func(packets int) {
				p := Packet{Payload: mem.Bytes(make([]byte, packets*c.mtu.Bytes())), MTU: c.mtu}
				p.DLID = b.LID(0)
				p.BTH = wire.BTH{Transport: wire.UC, Op: wire.SendOnly}
				a.Send(&p)
			}
			net.Do(func() {
				a.Impair(c.faults)
				send(c.packets)
				if causes := net.Causes.Entries(); len(causes) != 1 || !strings.Contains(causes[0].Text, c.rule) {
					t.Errorf("the causes are %v, want %q", causes, c.rule)
				}
				if waits := net.Causes.Waits(); len(waits) != 1 {
					t.Errorf("the waits are %v", waits)
				}
			})
			time.Sleep(time.Hour)
			net.Do(func() { send(1) })
			time.Sleep(time.Hour)
			net.Do(func() {
				sent, discarded := a.Counters()[ib.SentPackets], a.Counters()[ib.SendDiscards]
				if sent != received.packets || discarded == 0 || sent+discarded != uint64(c.packets+1) {
					t.Errorf("of %d packets, %d were sent, %d discarded and %d received",
						c.packets+1, sent, discarded, received.packets)
				}
				if waits := net.Causes.Waits(); len(waits) != 0 || a.backlog.bytes != 0 {
					t.Errorf("afterwards the link holds %d bytes, and the waits are %v", a.backlog.bytes, waits)
				}
			})
		})
	}
}

func TestImpairments(t *testing.T) {
	// with impairs the link from s to t, and runs a test in simulated time.
	with := func(name string, faults Impairment, test func(*rig)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				faults.Rand = rand.New(rand.NewPCG(1, 1))
				r.s.Port(3).Impair(faults)
				test(r)
			})
		})
	}
	elapse := func(r *rig, d time.Duration, arrivals int) {
		r.Helper()
		time.Sleep(d)
		synctest.Wait()
		r.net.Do(func() { r.wantDelivered(0, arrivals, 0) })
	}
	with("loss, in one direction, until it is cleared", Impairment{Loss: 1}, func(r *rig) {
		if p := r.send(newPacket(lidB, 8)); p.DropReason != "the faulty link to t/3 lost it" {
			r.Errorf("the drop reason is %q", p.DropReason)
		}
		r.b.Send(newPacket(lidA, 8))
		r.wantDelivered(1, 0, 0)
		r.s.Port(3).Impair(Impairment{})
		r.send(newPacket(lidB, 8))
		r.wantDelivered(0, 1, 0)
	})
	with("corruption is caught by the CRCs", Impairment{Corrupt: 1}, func(r *rig) {
		r.send(newPacket(lidB, 100*1024))
		r.wantDelivered(0, 0, 0)
		r.wantCount(r.t.Port(3), ib.ReceiveErrors, 100)
	})
	with("duplication", Impairment{Duplicate: 1}, func(r *rig) {
		r.send(newPacket(lidB, 2048))
		r.wantDelivered(0, 4, 0)
	})
	with("delay", Impairment{Delay: time.Second}, func(r *rig) {
		r.send(newPacket(lidB, 8))
		elapse(r, time.Second-1, 0)
		elapse(r, 1, 1)
	})
	const frameBits = 8 * (sendOverhead + 1024 + 2)
	with("a limited rate", Impairment{BitsPerSecond: 4 * frameBits}, func(r *rig) {
		r.send(newPacket(lidB, 3*1024))
		elapse(r, time.Second/4, 1)
		elapse(r, time.Second/2, 2)
	})
	with("reordering loses nothing", Impairment{Reorder: 0.5}, func(r *rig) {
		r.send(newPacket(lidB, 20*1024))
		time.Sleep(time.Second)
		var psns []ib.PSN
		r.net.Do(func() {
			for _, p := range take(r.b) {
				psns = append(psns, p.PSN)
			}
		})
		if slices.IsSorted(psns) || len(slices.Compact(slices.Sorted(slices.Values(psns)))) != 20 {
			r.Errorf("the PSNs came as %v", psns)
		}
	})
}
