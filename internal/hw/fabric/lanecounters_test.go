package fabric

import (
	"testing"
	"time"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/wire"
)

func (r *rig) wantBySL(p *Port, d Direction, want wire.WordsBySL) {
	r.Helper()
	if got := p.DataBySL(d); got != want {
		r.Errorf("in direction %d, %v has counted %v, want %v", d, p, got, want)
	}
}

func TestEveryHopCountsDataBySLWhateverItsLane(t *testing.T) {
	r := newRig(t)
	r.s.Port(3).SetSLToVL(r.s.Port(1), wire.SLToVLTable{})
	want := wire.WordsBySL{
		3:  r.send(packetOnSL(3, lidB, 3000)).traffic().Words,
		15: r.send(packetOnSL(15, lidB, 8)).traffic().Words,
	}
	smp := packetOnSL(3, lidB, 256)
	smp.VL = wire.ManagementVL
	r.send(smp)
	route, _ := r.trace(lidB)
	for _, out := range route {
		r.wantBySL(out, Sent, want)
		r.wantBySL(out, Received, wire.WordsBySL{})
		r.wantBySL(out.Peer(), Received, want)
	}

	r.s.SetOff(true)
	r.wantBySL(r.s.Port(3), Sent, wire.WordsBySL{})
}

func TestCountersBySLIncludeGrantsUpToAReset(t *testing.T) {
	r := newRig(t)
	g := r.grant()
	g.uncounted = Traffic{Packets: 1, Words: 10}
	r.wantBySL(r.b, Received, wire.WordsBySL{10})
	g.uncounted = Traffic{Packets: 1, Words: 20}
	r.b.ResetDataBySL(Received, 1)
	r.wantBySL(r.b, Received, wire.WordsBySL{})
	r.wantBySL(r.a, Sent, wire.WordsBySL{30})
	if g.revoked != 0 {
		t.Error("the grant was revoked")
	}
}

func TestWhatAFullLinkDiscardsIsNotCountedBySL(t *testing.T) {
	withSlowLink(t, func(r *rig, out *Port) {
		const packets = 2 * int(time.Second/slot)
		r.sendOnLane(4, packets)
		arrived := len(r.arrivals(packets))
		r.wantCount(out, ib.SendDiscards, uint64(packets-arrived))
		r.wantBySL(out, Sent, wire.WordsBySL{4: uint64(arrived * (fullFrame / 4))})
	})
}
