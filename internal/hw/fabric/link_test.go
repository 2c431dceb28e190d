package fabric

import (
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

func activePair(net *Network, endpoint Endpoint) (a, b *Port) {
	var ports []*Port
	for _, name := range []string{"a", "b"} {
		spec := PortSpec{Rate: ib.Rate{Width: 4, Speed: ib.QDR}, LID: ib.LID(len(ports) + 1)}
		node := net.NewNode(NodeSpec{Name: name, Ports: []PortSpec{spec}})
		node.Endpoint = endpoint
		ports = append(ports, node.Port(1))
	}
	Connect(ports[0], ports[1])
	for _, p := range ports {
		p.setState(ib.PortActive)
	}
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
				p.DLID, p.Transport, p.Op = b.LID(0), wire.UC, wire.SendOnly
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
