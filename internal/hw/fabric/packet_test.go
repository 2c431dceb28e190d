package fabric

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbena-ib/verbena/internal/ib"
	"github.com/verbena-ib/verbena/internal/mem"
	"github.com/verbena-ib/verbena/internal/wire"
)

func TestABurstSplitsIntoThePacketsOfItsMessage(t *testing.T) {
	burst := newPacket(lidB, 2049)
	burst.Op = wire.WriteOnlyImm
	burst.PSN = ib.MaxPSN
	burst.AckRequest, burst.Solicited = true, true
	type summary struct {
		op                    wire.Operation
		psn                   ib.PSN
		size                  int
		ackRequest, solicited bool
	}
	var got []summary
	for p := range burst.Singles() {
		got = append(got, summary{p.Op, p.PSN, p.Payload.Len(), p.AckRequest, p.Solicited})
	}
	want := []summary{
		{wire.WriteFirst, ib.MaxPSN, 1024, false, false},
		{wire.WriteMiddle, 0, 1024, false, false},
		{wire.WriteLastImm, 1, 1, true, true},
	}
	if !slices.Equal(got, want) {
		t.Errorf("the packets are %v, want %v", got, want)
	}
}

func TestABurstCountsAsItsEncodedPackets(t *testing.T) {
	const vcrcSize = 2
	for _, op := range []wire.Operation{wire.SendOnly, wire.WriteOnlyImm, wire.ReadResponseOnly} {
		for _, size := range []int{0, 1, 1024, 1025, 5000} {
			burst := newPacket(lidB, size)
			burst.Transport, burst.Op = wire.RC, op
			var want Traffic
			for p := range burst.Singles() {
				frame := p.Encode(make([]byte, p.Payload.Len()))
				want = want.Plus(Traffic{Packets: 1, Words: uint64(len(frame)-vcrcSize) / 4})
			}
			if got := burst.traffic(); got != want {
				t.Errorf("%v of %d bytes counts as %v, want %v", op, size, got, want)
			}
		}
	}
}

func TestTaps(t *testing.T) {
	r := newRig(t)
	var frames [3][][]byte
	var taps []*Tap
	for i, ports := range []map[*Port]bool{nil, {r.t.Port(3): true, r.b: true}, {r.c: true}} {
		tap := &Tap{Ports: ports, Take: func(_ ib.LinkLayer, frame []byte) { frames[i] = append(frames[i], frame) }}
		taps = append(taps, tap)
		r.net.AddTap(tap)
	}
	r.s.Port(3).Impair(Impairment{Loss: 1e-9, Rand: rand.New(rand.NewPCG(1, 1))})
	r.send(newPacket(lidB, 1500))
	for _, tap := range taps {
		r.net.RemoveTap(tap)
	}
	r.send(newPacket(lidB, 1500))

	got := [...]int{len(frames[0]), len(frames[1]), len(frames[2])}
	if want := [...]int{2, 4, 0}; got != want || r.net.HasTaps() {
		t.Fatalf("the taps saw %v packets, want %v", got, want)
	}
	last := take(r.b)[1]
	headers, payload, err := wire.Decode(frames[0][1])
	if err != nil || headers != last.Headers || !bytes.Equal(payload, last.payload) {
		t.Errorf("the tap saw %+v (%v), and %+v arrived", headers, err, last.Headers)
	}
}

func TestAnUnreadablePayloadIsReportedToItsSenderButNotByATap(t *testing.T) {
	unreadable := func(to ib.LID) *Packet {
		p := newPacket(to, 0)
		p.Payload = new(mem.List).Set(mem.Span{Space: &mem.Buffer{B: make([]byte, 1024)}, Len: 3000})
		return p
	}
	r := newRig(t)
	r.net.AddTap(&Tap{Take: func(ib.LinkLayer, []byte) {}})
	if err := r.send(unreadable(unusedLID)).Payload.ReadErr(); err != nil {
		t.Errorf("only the tap read the payload, and the sender got %v", err)
	}
	r.a.Impair(Impairment{Loss: 1e-9, Rand: rand.New(rand.NewPCG(1, 1))})
	if r.send(unreadable(lidB)).Payload.ReadErr() == nil {
		t.Error("the sender got no error")
	}
	r.wantDelivered(0, 1, 0) // the first packet can be read
}
