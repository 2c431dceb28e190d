package fabric

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

// delivery is a packet as an endpoint got it.
type delivery struct {
	wire.Headers
	payload []byte
}

// recorder is an endpoint that keeps what it is told.
type recorder struct {
	packets []delivery
	states  []ib.PortState
	traps   []wire.Trap
}

func (r *recorder) Receive(_ *Port, p *Packet) {
	payload := make([]byte, p.Payload.Len())
	if p.Payload.Read(payload) == nil {
		r.packets = append(r.packets, delivery{Headers: p.Headers, payload: payload})
	}
}

func (r *recorder) PortChanged(p *Port, old Settings) {
	if p.settings.State != old.State {
		r.states = append(r.states, p.settings.State)
	}
}

func (r *recorder) Violated(_ *Port, _ *Packet, trap wire.Trap) { r.traps = append(r.traps, trap) }

func (r *recorder) LinkFailing(_ *Port, trap wire.Trap) { r.traps = append(r.traps, trap) }

func recorderOf(p *Port) *recorder { return p.Node.Endpoint.(*recorder) }

// take returns the packets that the port's node has got since the last call.
func take(p *Port) []delivery {
	r := recorderOf(p)
	packets := r.packets
	r.packets = nil
	return packets
}

func rate(width ib.Width, speed ib.Speed) ib.Rate { return ib.Rate{Width: width, Speed: speed} }

// newAdapter returns the only port of a new adapter.
func newAdapter(net *Network, name string, spec PortSpec) *Port {
	node := net.NewNode(NodeSpec{Name: name, Ports: []PortSpec{spec}})
	node.Endpoint = new(recorder)
	return node.Port(1)
}

func newSwitch(net *Network, name string, lid ib.LID) *Node {
	spec := NodeSpec{Name: name, Port0: PortSpec{LID: lid}}
	spec.Type = ib.NodeSwitch
	spec.Ports = slices.Repeat([]PortSpec{{Rate: rate(4, ib.QDR)}}, 4)
	node := net.NewNode(spec)
	node.Endpoint = new(recorder)
	return node
}

func connectActive(a, b *Port) {
	Connect(a, b)
	a.setState(ib.PortActive)
	b.setState(ib.PortActive)
}

func configure(p *Port, change func(*Settings)) {
	s := p.Settings()
	change(&s)
	p.Configure(s)
}

const (
	lidA ib.LID = 1 + iota
	lidB
	lidC
	lidS
	lidT
	unusedLID
)

// rig is an active, routed fabric of three adapters and two switches, which two cables join.
// No route uses the second cable.
//
//	a ─1┐   ┌3───3┐
//	    ├ s ┤     ├ t 1─ b
//	c ─2┘   └4───4┘
type rig struct {
	*testing.T
	net     *Network
	a, b, c *Port
	s, t    *Node
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, net: new(Network)}
	r.a = newAdapter(r.net, "a", PortSpec{Rate: rate(4, ib.QDR), LID: lidA})
	r.b = newAdapter(r.net, "b", PortSpec{Rate: rate(4, ib.QDR), LID: lidB})
	r.c = newAdapter(r.net, "c", PortSpec{Rate: rate(4, ib.QDR), LID: lidC})
	r.s = newSwitch(r.net, "s", lidS)
	r.t = newSwitch(r.net, "t", lidT)
	connectActive(r.a, r.s.Port(1))
	connectActive(r.c, r.s.Port(2))
	connectActive(r.b, r.t.Port(1))
	connectActive(r.s.Port(3), r.t.Port(3))
	connectActive(r.s.Port(4), r.t.Port(4))
	r.s.Switch.SetRoutes(lidA, []ib.PortNum{1, 3, 2, 0, 3})
	r.t.Switch.SetRoutes(lidA, []ib.PortNum{3, 1, 3, 3, 0})
	r.s.Switch.SetTop(unusedLID)
	r.t.Switch.SetTop(unusedLID)
	return r
}

// sendOverhead is the bytes of the LRH, the BTH and the ICRC.
const sendOverhead = 8 + 12 + 4

// newPacket returns a UC send from adapter a, with an MTU of 1024.
func newPacket(to ib.LID, size int) *Packet {
	payload := make([]byte, size)
	for i := range payload {
		payload[i] = byte(i % 251)
	}
	p := &Packet{Payload: mem.Bytes(payload), MTU: ib.MTU1024}
	p.LRH = wire.LRH{SLID: lidA, DLID: to}
	p.BTH = wire.BTH{Transport: wire.UC, Op: wire.SendOnly, PKey: ib.DefaultPKey}
	return p
}

// send sends a packet from adapter a.
func (r *rig) send(p *Packet) *Packet {
	r.net.Do(func() { r.a.Send(p) })
	return p
}

// wantDelivered checks how many packets or bursts the adapters have got since the last check.
func (r *rig) wantDelivered(a, b, c int) {
	r.Helper()
	got := [...]int{len(take(r.a)), len(take(r.b)), len(take(r.c))}
	if want := [...]int{a, b, c}; got != want {
		r.Errorf("the adapters got %v packets, want %v; the causes are %v", got, want, r.net.Causes.Entries())
	}
}

// wantDropped checks that a packet reached no adapter, and that a port dropped it for a reason.
func (r *rig) wantDropped(p *Packet, at *Port, reason string) {
	r.Helper()
	r.wantDelivered(0, 0, 0)
	if !strings.HasPrefix(p.DropReason, at.String()+" dropped it") || !strings.Contains(p.DropReason, reason) {
		r.Errorf("the drop reason is %q, want %q at %v", p.DropReason, reason, at)
	}
	if causes := fmt.Sprint(r.net.Causes.Entries()); !strings.Contains(causes, reason) {
		r.Errorf("no cause says %q: %s", reason, causes)
	}
}

func (r *rig) wantCount(p *Port, counter ib.Counter, want uint64) {
	r.Helper()
	var got uint64
	r.net.Do(func() { got = p.Counters()[counter] })
	if got != want {
		r.Errorf("counter %v of %v is %d, want %d", counter, p, got, want)
	}
}
